import asyncio
import fcntl
import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from support.polling import wait_until
from support.tool_calls import QUESTION, answer
from turnfold import (
    Agent,
    AsyncConversation,
    ExecutionContext,
    arun_loop,
    load_skills,
    run_loop,
    skills_prompt,
)
from turnfold.adapters import CommandResult, LocalExecutor, SandboxExecutor
from turnfold.testing import ScriptedModel, call

EXAMPLES = Path(__file__).parents[3] / "examples"
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
needs_flock = pytest.mark.skipif(not shutil.which("flock"), reason="needs util-linux")

# Two children, one a daemon in a session of its own. `lock` is held for as long as either lives.
CHILDREN = "exec 9>lock; flock 9; sleep 100 & (setsid sleep 100 >/dev/null 2>&1 &); touch started"


@pytest.fixture(params=[LocalExecutor, pytest.param(SandboxExecutor, marks=needs_bubblewrap)])
def executor(request):
    return request.param()


@pytest.fixture
def run(skills, work):
    def run(executor, command, **settings):
        context = ExecutionContext(working_directory=work, **settings)
        return answer(skills, "bash_tool", {"command": command}, executor=executor, context=context)

    return run


def children_are_gone(work):
    with (work / "lock").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_a_model_reads_a_skill_runs_its_script_and_answers(executor, work):
    (work / "sales.csv").write_text("item,price\ntea,2.50\ncake,4.25\n")
    skills = load_skills(EXAMPLES / "skills").unwrap()
    location = Path(re.search("<location>(.*)</location>", skills_prompt(skills))[1])

    def use(name, **arguments):
        block = {"type": "tool_use", "id": f"id_{name}", "name": name, "input": arguments}
        return {"role": "assistant", "content": [block], "stop_reason": "tool_use"}

    def claude(messages):
        """Takes each step from what the last one showed."""
        if len(messages) == 1:
            return use("view", path=str(location))
        seen = str(messages[-1]["content"][0]["content"])
        if script := re.search(r"python3 (\S+)", seen):
            return use("bash_tool", command=f"python3 '{location.parent / script[1]}' sales.csv")
        text = {"type": "text", "text": re.search(r"total [\d.]+", seen)[0]}
        return {"role": "assistant", "content": [text], "stop_reason": "end_turn"}

    context = ExecutionContext(working_directory=work)
    result = run_loop(
        QUESTION, skills, claude, max_iterations=10, executor=executor, context=context
    )
    assert result.unwrap()[-1]["content"][0]["text"] == "total 6.75"


def test_an_agent_gets_the_prompt_without_asking(skills):
    model = ScriptedModel(["Done."])
    asyncio.run(AsyncConversation(Agent(model, tools=skills)).send_message("Hi")).unwrap()
    assert "<name>demo</name>" in repr(model.requests[0])


def test_output_and_exit_code_reach_the_model(run, executor, work):
    result = run(executor, r"pwd; cat; yes | head -1; printf '\xff' >&2; exit 3")
    assert (result.content, result.is_error) == (f"{work}\ny\n\ufffd\n[exit code 3]", True)


def test_no_key_is_inherited(run, executor, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-a-real-key")
    shown = run(executor, "env", environment={"REGION": "north"}).content
    assert "REGION=north" in shown
    assert "not-a-real-key" not in shown
    assert "north" not in repr(ExecutionContext(environment={"REGION": "north"}))


@pytest.mark.slow
def test_endless_output_is_cut_off_in_bounded_memory(run, executor):
    run(executor, "true")  # so that imports are not counted
    tracemalloc.start()
    result = run(executor, "echo first; yes")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.is_error and "first" in result.content and "printed more than" in result.content
    assert peak < 5_000_000


@needs_flock
def test_children_end_with_their_command(run, executor, work):
    assert run(executor, f"{CHILDREN}; echo done").content == "done\n"
    assert children_are_gone(work)


@needs_flock
def test_a_timeout_ends_everything_and_keeps_the_output(run, executor, work):
    result = run(executor, f"trap '' TERM; echo begun; {CHILDREN}; wait", timeout=1.5)
    assert result.is_error and "begun" in result.content and "timed out" in result.content
    assert children_are_gone(work)


@needs_flock
def test_cancelling_ends_everything(skills, executor, work):
    async def main():
        model = ScriptedModel([call("bash_tool", command=f"{CHILDREN}; wait")])
        context = ExecutionContext(working_directory=work)
        task = asyncio.create_task(
            arun_loop(QUESTION, skills, model, executor=executor, context=context)
        )
        await asyncio.to_thread(wait_until, (work / "started").exists)
        assert not children_are_gone(work)
        task.cancel()
        await asyncio.wait([task])
        await asyncio.to_thread(wait_until, lambda: children_are_gone(work))

    asyncio.run(main())


@needs_flock
def test_killing_the_program_ends_its_commands(skills, work):
    program = f"""
from turnfold import ToolCall, execute_tool_calls, load_skills
call = ToolCall("1", "bash_tool", {{"command": "{CHILDREN}; wait"}})
execute_tool_calls([call], load_skills("skills").unwrap())
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=work) as process:
        wait_until((work / "started").exists)
        assert not children_are_gone(work)
        process.kill()
    wait_until(lambda: children_are_gone(work))


class Recorder:
    def __init__(self):
        self.log, self.release = [], asyncio.Event()

    def check(self, context): ...

    async def run(self, command, context, skills):
        self.log.append("started")
        await self.release.wait()
        self.log.append("finished")
        return CommandResult("", 0)

    async def cleanup(self):
        self.log.append("cleaned")


def test_cleanup_runs_after_a_failed_run(skills):
    run_loop(QUESTION, skills, lambda messages: 1 / 0, executor=(recorder := Recorder())).failure()
    assert recorder.log == ["cleaned"]


def test_one_conversations_cleanup_waits_for_anothers_command(skills):
    async def main():
        model = ScriptedModel([call("bash_tool", command="work"), "Hello.", "Done."])
        agent = Agent(model, tools=skills, executor=recorder)
        async with AsyncConversation(agent) as busy:
            turn = asyncio.create_task(busy.send_message("Go on."))
            await asyncio.to_thread(wait_until, lambda: recorder.log)
            async with AsyncConversation(agent) as other:
                (await other.send_message("Hi")).unwrap()
            recorder.release.set()
            (await turn).unwrap()

    recorder = Recorder()
    asyncio.run(main())
    assert recorder.log[:3] == ["started", "finished", "cleaned"]


def test_the_local_executor_does_not_pretend_to_block_the_network(run):
    with pytest.raises(ValueError, match="network_access=False"):
        run(LocalExecutor(), "true", network_access=False)


def test_the_example():
    shown = subprocess.check_output([sys.executable, EXAMPLES / "skill_agent.py"], text=True)
    assert "price: total 10.50, mean 3.50" in shown
