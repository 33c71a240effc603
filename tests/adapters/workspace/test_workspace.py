import asyncio
import shutil
import subprocess
import sys

import pytest

from support.tool_calls import answer, answers, names
from turnfold import (
    Agent,
    Conversation,
    ExecutionContext,
    ToolCall,
    ToolContext,
    memory_tools,
    tool,
    workspace_tools,
)
from turnfold.adapters import CommandResult, LocalExecutor, SandboxExecutor
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.testing import ScriptedModel, call

FOUR = ["view", "bash_tool", "create_file", "str_replace"]
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture(params=[LocalExecutor, pytest.param(SandboxExecutor, marks=needs_bubblewrap)])
def executor(request):
    return request.param()


@pytest.fixture
def tools(work):
    return workspace_tools(ExecutionContext(working_directory=work))


def test_results_are_the_same_in_any_folder(tmp_path):
    calls = [
        call("create_file", path="src/a.py", file_text="x = 1\n"),
        call("str_replace", path="./src/../src/a.py", old_str="1", new_str="2"),
        call("view", path="."),
        call("view", path="src"),
        call("create_file", path="src", file_text=""),
        call("view", path="../elsewhere"),
        call("bash_tool", command="cat src/a.py"),
    ]
    for folder in ("one", "two"):
        tools = workspace_tools(ExecutionContext(working_directory=tmp_path / folder))
        assert [result.content for result in answers(tools, calls)] == [
            "Wrote src/a.py",
            "Edited src/a.py",
            "./\nsrc/\nsrc/a.py",
            "src/\na.py",
            "src is a folder",
            "../elsewhere is outside the allowed folders: .",
            "x = 2\n",
        ]


def test_the_prompt_names_the_working_directory(work):
    model = ScriptedModel(["Done."])
    agent = Agent(model, tools=workspace_tools(), context=ExecutionContext(working_directory=work))
    with Conversation(agent) as chat:
        chat.send_message("Hi").unwrap()
    assert f"Your working directory is {work}" in repr(model.requests[0])


@pytest.mark.slow
def test_a_killed_command_gives_its_output_and_may_run_again(tools, executor, work):
    script = "print('begun'); open('runs', 'a').write('x'); import time; time.sleep(99)"
    slow = call("bash_tool", command=f'python3 -c "{script}"', timeout=1)
    for result in answers(tools, [slow, slow], executor=executor):
        assert (result.content, result.is_error) == (
            "begun\n[cut off: it timed out after 1 s]",
            True,
        )
    assert (work / "runs").read_text() == "xx"


def test_a_command_cannot_ask_for_more_time_than_the_context_gives(work):
    tools = workspace_tools(ExecutionContext(working_directory=work, timeout=0.2))
    assert (
        "after 0.2 s" in answer(tools, "bash_tool", {"command": "sleep 9", "timeout": 60}).content
    )
    assert "Invalid" in answer(tools, "bash_tool", {"command": "true", "timeout": 0}).content


@pytest.mark.parametrize(
    ("command", "told"),
    [
        ("sleep 99 & echo up", True),
        ("(setsid sleep 99 >/dev/null 2>&1 &); echo up; exit 2", True),
        ("sleep 0.01 & wait; echo up | cat", False),
        ("echo up; kill -9 $$", False),
    ],
)
def test_the_model_is_told_of_processes_that_were_ended(tools, executor, command, told):
    result = answer(tools, "bash_tool", {"command": command}, executor=executor)
    first, *notes = result.content.splitlines()
    assert first == "up" and all(note.startswith("[") for note in notes)
    assert ("left running were ended" in result.content) == told


def test_output_shows_while_the_command_runs_even_through_a_wrapper(tools, executor, work):
    class Wrapper(type(executor)):
        async def run(self, command, context, skills):
            return await super().run(command, context, skills)

    def show(text):
        shown.append(text)
        (work / "seen").touch()

    shown = []
    command = r"printf 'caf\303'; until [ -e seen ]; do sleep 0.01; done; printf '\251'"
    bash = Toolbox(tools, executor=Wrapper()).tools["bash_tool"]
    asked = ToolCall("1", "bash_tool", {"command": command})
    result = asyncio.run(bash.run(asked, ToolContext(show=show)))
    assert (shown, result.content) == (["caf", "é"], "café")


def test_a_users_own_executor_gets_the_commands_timeout(tools):
    class Remote:
        def check(self, context): ...
        async def cleanup(self): ...
        async def run(self, command, context, skills):
            return CommandResult(f"{command} stopped at {context.timeout:g}", None)

    result = answer(tools, "bash_tool", {"command": "make", "timeout": 5}, executor=Remote())
    assert (result.content, result.is_error) == ("make stopped at 5", True)


def test_skills_and_a_workspace_share_one_set_of_tools(skills, tools):
    assert names([skills, tools]) == FOUR
    assert names(tools[:1]) == ["view"]
    refused = answer([tools, skills], "create_file", {"path": "skills/demo/a", "file_text": ""})
    assert "read-only" in refused.content
    with pytest.raises(ValueError, match="two ExecutionContexts"):
        Toolbox(tools, context=ExecutionContext(needs_approval=True))
    with pytest.raises(TypeError, match="working_directory="):
        workspace_tools("work")


def test_writes_and_commands_are_exclusive_and_guarded_on_request(skills, work):
    context = ExecutionContext(working_directory=work, needs_approval=True)
    for entries in (skills, workspace_tools()):
        specs = Toolbox(entries, context=context).specs
        assert [spec.name for spec in specs if spec.exclusive and spec.guarded] == FOUR[1:]


def test_only_specs_that_we_wrote_are_builtin(tools):
    remember, recall, *_ = memory_tools()
    toolbox = Toolbox([tools, remember, tool(recall, description="Mine.")])
    assert toolbox.builtin_names == {*FOUR, "remember_fact"}
    assert toolbox.refreshed() is toolbox


def test_the_file_tools_work_without_what_windows_lacks(work):
    program = """
import os, sys
from turnfold import ToolCall, execute_tool_calls, workspace_tools
sys.modules["fcntl"] = None
del os.O_DIRECTORY, os.O_NOFOLLOW, os.O_NONBLOCK, os.fchmod
for name, arguments in [
    ("create_file", {"path": "a/b", "file_text": "one"}),
    ("str_replace", {"path": "a/b", "old_str": "one", "new_str": "two"}),
    ("view", {"path": "a/b"}),
    ("view", {"path": "a"}),
]:
    print(execute_tool_calls([ToolCall("1", name, arguments)], workspace_tools())[0].content)
"""
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=work, text=True)
    assert shown == "Wrote a/b\nEdited a/b\n1\ttwo\na/\nb\n"
