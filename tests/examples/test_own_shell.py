import asyncio
import runpy
import subprocess
import sys
from pathlib import Path

from turnfold import ToolCall, core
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
