import asyncio
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from turnfold import ToolCall, ToolResult, core
from turnfold.testing import ScriptedModel, assert_promises, call

EXAMPLE = Path(__file__).parents[2] / "examples/own_shell.py"
chat = runpy.run_path(EXAMPLE)["chat"]


def test_it_retries_asks_and_runs_the_tool():
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True).split()
    assert printed[4:] == [
        *("model_failed", "model_replied", "call_screened", "call_approved"),
        *("tool_started", "tool_finished", "model_replied", "turn_ended"),
    ]


def test_it_keeps_the_promises_with_denials_errors_and_reused_ids():
    ran = []
    calls = [ToolCall("same", "pay", {"n": 1}), ToolCall("same", "pay", {"n": 2}), call("fail")]
    tools = {"pay": lambda n: ran.append(n), "fail": lambda: 1 / 0}
    model = ScriptedModel([calls, calls[0], "Done."])
    log = asyncio.run(chat(model, tools, "go", lambda it: it.arguments["n"] == 1, ["pay"]))
    assert_promises(log)
    state = core.replay(log).unwrap()
    errors = [each.tool_result.is_error for each in state.messages if each.tool_result]
    assert (ran, errors, state.messages[-1].text) == ([1, 1], [False, True, True, False], "Done.")


def after(*events):
    config = core.Config(tools=(core.ToolSpec("check"),))
    return core.replay([core.Opened(), core.Configured(config), *events]).unwrap()


def test_the_intents_give_events_or_a_problem():
    sent = core.send(after(), "hi", key="k").unwrap()
    assert core.send(after(*sent), "hi", key="k").unwrap() == []
    assert core.cancel(after()).unwrap() == []
    assert core.send(after(), " ").failure().message == "the message is empty"
    assert core.send(after(core.Ended()), "hi").failure().kind == "ended"
    assert core.approve(after(), "c", arguments={}).failure().kind == "invalid_input"

    reply = core.ModelReplied(core.Message("tool_call", (ToolCall("c", "check"),)))
    log = [*sent, core.TurnStarted(), reply, core.ToolStarted("c"), core.CallDeferred("c")]
    assert core.decide(after(*log)) == core.AwaitResults((ToolCall("c", "check"),))
    resolved = core.resolve(after(*log), "c", {"score": 7}).unwrap()
    finished = core.ToolFinished(ToolResult("c", '{"score":7}'))
    assert core.decide(after(*log, *resolved)) == core.Record((finished,))
    assert core.cancel(after(*log)).unwrap()[-1].problem.kind == "cancelled"


@pytest.mark.parametrize(
    "reply", [core.Response(core.Message("assistant", ()), "bored"), core.Fault(None, "odd"), "hi"]
)
def test_a_reply_that_is_not_recognised_is_a_failure(reply):
    assert core.record_reply(after(), reply).fault.problem.kind == "invalid_response"
