"""What a watcher is told of the things that happen beside the reply."""

from turnfold import Agent, Compaction, Conversation
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, call


def notes(progress):
    return [(each.message, each.metadata) for each in progress if each.type == "info"]


def test_a_retry_and_its_cause():
    progress, busy = [], Fault(Problem("model_error", "busy"), "transient", 0)
    chat = Conversation(Agent(ScriptedModel([busy, "ok"])), on_progress=progress.append)
    chat.send_message("Hi").unwrap()
    details = {"kind": "model_error", "delay_ms": 0}
    assert notes(progress) == [("Trying scripted in 0.0 s, after: busy", details)]


def test_a_transfer():
    progress, billing = [], Agent(ScriptedModel(["Paid."]), name="billing")
    desk = Agent(ScriptedModel([call("transfer_to_billing")]), transfers=[billing])
    Conversation(desk, on_progress=progress.append).send_message("Pay.").unwrap()
    assert notes(progress) == [("Transferred to billing", {"agent": "billing"})]


def test_a_summary_that_fails():
    progress, down = [], ScriptedModel([Fault(Problem("model_error", "down"))])
    policy = Compaction(max_tokens=100_000, keep_recent=0, model=down)
    chat = Conversation(
        Agent(ScriptedModel(["ok"])), compaction=policy, on_progress=progress.append
    )
    chat.send_message("Hi").unwrap()
    assert chat.compact().failure().message == "down"
    assert notes(progress) == [("The summary failed: down", {})]
