import asyncio
import subprocess
import sys
import threading

import pytest
from attrs import evolve

from support.agents import add, refund_tool, results
from turnfold import Agent, Block, Conversation, Guard, Replace, tool
from turnfold.adapters import guards
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call


def run(script, *given, tools=(add,), **options):
    agent = Agent(ScriptedModel(script), tools=tools, guards=given, **options)
    with Conversation(agent) as chat:
        return chat.send_message("Go"), chat.get_messages(), chat.events()


def test_they_run_in_order_each_on_what_the_last_left_and_a_block_ends_it():
    async def second(text, context):
        return Replace(f"{text} b")

    first = Guard(input=lambda text, context: Replace(f"{text} a"))
    _, messages, _ = run(["ok"], first, Guard(input=second))
    assert messages[0].text == "Go a b"
    asked = []
    stop, last = Guard(input=lambda *_: Block("no")), Guard(input=lambda *it: asked.append(it))
    result, messages, _ = run(["ok"], stop, last)
    assert (result.failure().kind, list(messages), asked) == ("blocked", [], [])


def test_a_guard_is_told_whose_conversation_it_is():
    seen = set()

    def note(value, context):
        seen.add((context.conversation_id, context.user_id, context.deps, context.state["plan"]))

    guard = Guard(input=note, call=note, result=note, output=note)
    agent = Agent(ScriptedModel([call("add", a=1, b=2), "3"]), tools=[add], guards=[guard])
    with Conversation(agent, id="c", user_id="ada", deps=7) as chat:
        chat.update_state("plan", "pro").unwrap()
        chat.send_message("Go").unwrap()
    assert seen == {("c", "ada", 7, "pro")}


def test_no_call_starts_before_its_guards_have_passed():
    passed, ledger = set(), []

    async def slowly(asked, context):
        await asyncio.sleep(0.002)
        if int(asked.arguments["order"]) % 3 == 0:
            return Block("not that one")
        return passed.add(asked.arguments["order"])

    def refund(order: str) -> str:
        ledger.append((order, order in passed))
        return "done"

    script = [[call("refund", order=str(it)) for it in range(30)], "ok"]
    _, messages, events = run(script, Guard(call=slowly), tools=[refund])
    assert sorted(ledger) == sorted((str(it), True) for it in range(30) if it % 3)
    assert "blocked: not that one" in results(messages)[0].content
    assert_promises(events)


def test_the_approver_sees_what_the_guard_left_and_an_edit_is_guarded_again():
    def cap(asked, context):
        if asked.arguments["amount"] > 1000:
            return Block("too much")
        return Replace(asked.arguments | {"amount": 50}) if asked.arguments["amount"] > 50 else None

    ledger = []
    script = [call("refund", order="7", amount=90), "ok"]
    agent = Agent(
        ScriptedModel(script),
        tools=[refund_tool(ledger, needs_approval=True)],
        guards=[Guard(call=cap)],
    )
    with Conversation(agent) as chat:
        (pending,) = chat.send_message("Go").unwrap().pending
        assert pending.checked_arguments == {"order": "7", "amount": 50}
        chat.approve(pending.id, arguments={"order": "7", "amount": 5000}).unwrap()
        assert ledger == [] and "too much" in results(chat.get_messages())[0].content
        assert_replays(chat.events(), agent)


def test_a_call_guard_judges_what_the_function_would_get_and_its_replacement_is_validated():
    seen, ledger = [], []

    def spoil(asked, context):
        seen.append(asked.arguments)
        return Replace({"order": "7", "amount": "lots"})

    _, messages, _ = run(
        [call("refund", order="7"), "ok"], Guard(call=spoil), tools=[refund_tool(ledger)]
    )
    assert (seen, ledger) == ([{"order": "7", "amount": 10.0}], [])
    assert "Invalid arguments" in results(messages)[0].content


class Fatal(BaseException):
    pass


def raising(error):
    async def guard(value, context):
        raise error

    return guard


async def hangs(value, context):
    await asyncio.sleep(60)


async def gives_up(value, context):
    raise asyncio.CancelledError


@pytest.mark.parametrize("stage", ["input", "call", "result", "output"])
@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (raising(ValueError("a secret")), "raised ValueError"),
        (raising(Fatal("a secret")), "raised Fatal"),
        (raising(SystemExit("a secret")), "raised SystemExit"),
        (lambda value: None, "raised TypeError"),
        (gives_up, "was cancelled"),
        (hangs, "took over 0.2 s"),
        (lambda *_: threading.Event().wait(0.6), "took over 0.2 s"),
        (lambda *_: True, "gave bool, not None, Replace or Block"),
        (lambda *_: "a secret", "gave str, not None, Replace or Block"),
        (lambda *_: Replace(5), "gave int as its replacement"),
    ],
)
def test_one_that_fails_blocks_and_says_so(stage, function, cause, monkeypatch, caplog):
    if "took over" in cause:
        monkeypatch.setattr(guards, "TIMEOUT", 0.2)
    ledger, script = [], [call("refund", order="7"), "ok"]
    result, messages, events = run(script, Guard(**{stage: function}), tools=[refund_tool(ledger)])
    if stage in ("input", "output"):
        assert result.failure().kind == "blocked"
        said = result.failure().message
    else:
        said = results(messages)[0].content
    assert f"the {stage} guard {cause}" in said
    assert ledger == ([] if stage in ("input", "call") else ["7"])
    assert "a secret" not in repr(events) + caplog.text


CRASHES = """
import os, signal, sys
from turnfold import *
from turnfold.testing import ScriptedModel, call

def note(stage):
    return lambda value, context: print(stage, flush=True)

def die(*_):
    if sys.argv[1] == "first":
        os.kill(os.getpid(), signal.SIGKILL)
    return "Done."

pay = tool(die, name="pay", schema={"type": "object"}, repeatable=True)
guard = Guard(**{stage: note(stage) for stage in ("input", "call", "result", "output")})
model = ScriptedModel(lambda it: "Paid." if it.messages[-1].tool_result else ["Wait.", call("pay")])
with Conversation(Agent(model, tools=[pay], guards=[guard]), id="c", store="store.db") as chat:
    print(chat.send_message("Pay", key="once").unwrap().content)
"""


def test_after_a_kill_a_logged_verdict_is_not_asked_again(tmp_path):
    def attempt(name):
        command = [sys.executable, "-c", CRASHES, name]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    first = attempt("first")
    assert (first.returncode, first.stdout.split()) == (-9, ["input", "output", "call"])
    assert attempt("second").stdout.split() == ["result", "output", "Paid."]


def test_an_agent_without_policy_writes_the_events_that_it_always_did():
    _, _, events = run([call("add", a=1, b=2), "3"], instructions="Add.")
    assert [it.type for it in events] == [
        *("opened", "configured", "input_queued", "driver_started", "turn_started"),
        *("model_replied", "tool_started", "tool_finished", "model_replied", "turn_ended"),
    ]
    assert not any(getattr(it, "guarded", None) or getattr(it, "cost", None) for it in events)


@pytest.mark.parametrize("given", [[print], "input", 5, [Guard(), None]])
def test_what_is_no_guard_is_refused_at_once(given):
    with pytest.raises(TypeError, match=r"Guard\(input=f\)"):
        Agent(ScriptedModel([]), guards=given)


def test_guards_from_a_generator_outlast_a_copy_of_the_agent():
    agent = Agent(ScriptedModel([]), guards=(it for it in [Guard(input=lambda *_: Block("no"))]))
    with Conversation(evolve(agent, name="copy")) as chat:
        assert chat.send_message("Go").failure().kind == "blocked"


def test_a_call_to_a_subagent_and_its_own_calls_are_guarded():
    seen = []
    clerk = Agent(ScriptedModel([call("add", a=1, b=2), "3"]), name="clerk", tools=[add])
    guard = Guard(call=lambda asked, context: seen.append(asked.name))
    run([call("clerk", task="Add"), "3"], guard, tools=[clerk.as_tool()])
    assert seen == ["clerk", "add"]


def test_a_final_tools_answer_has_passed_the_result_guards():
    finish = tool(lambda: "secret", name="finish", final=True)
    result, _, events = run(
        [call("finish")], Guard(result=lambda *_: Replace("safe")), tools=[finish]
    )
    assert result.unwrap().content == "safe" and "secret" not in repr(events)
