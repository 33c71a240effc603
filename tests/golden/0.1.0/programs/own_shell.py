"""A shell of one's own on `reduce` and `decide`. It knows 0.1.0's commands and events alone."""

import attrs

from turnfold import core
from turnfold.core import Message, Text, ToolCall, ToolResult
from turnfold.testing import assert_promises

events, state, epoch, commands, requests, refunds = [], core.State(), 0, set(), [], []
replies = iter(
    [
        core.ModelFailed(core.Fault(core.Problem("model_error", "busy"), "transient")),
        core.ModelReplied(Message("tool_call", (ToolCall("c1", "refund", {"order": 7}),))),
        core.ModelReplied(Message("assistant", (Text("no number"),))),
        core.ModelReplied(Message("assistant", (Text("7"),))),
        core.ModelReplied(Message("assistant", (Text("8"),))),
        core.ModelReplied(Message("assistant", (Text("9"),))),
    ]
)


def append(*batch, epoch=0):
    global state
    for event in batch:
        seq = state.seq + 1
        events.append(attrs.evolve(event, seq=seq, id=f"e{seq}", at=seq, epoch=epoch))
        outcome = core.reduce(state, events[-1])
        state = outcome.value_or(None)
        assert state is not None, outcome


def drive():
    global epoch
    append(core.DriverStarted())
    epoch = state.seq
    while True:
        command = core.decide(state)
        commands.add(type(command).__name__)
        match command:
            case core.AwaitUser() | core.AwaitApproval() | core.Stop():
                return command
            case core.Record(batch) | core.StartTurn(batch):
                append(*batch, epoch=epoch)
            case core.CallModel(model, _):
                requests.append(core.request_at(events, state.seq).unwrap())
                append(attrs.evolve(next(replies), model=model, basis=state.seq), epoch=epoch)
            case core.ScreenCall(call):
                append(core.CallScreened(call.id, True), epoch=epoch)
            case core.RunTools(calls):
                append(*[core.ToolStarted(call.id) for call in calls], epoch=epoch)
                for call in calls:
                    refunds.append(call.arguments["order"])
                    append(core.ToolFinished(ToolResult(call.id, "refunded")), epoch=epoch)
            case core.CheckAnswer(text):
                append(core.AnswerChecked(None if text.isdigit() else "not a number"), epoch=epoch)
            case core.Summarize(upto):
                append(core.Summarized("Order 7 was refunded.", upto), epoch=epoch)
            case core.Distill(_, upto):
                append(core.Distilled(upto), epoch=epoch)
            case _:
                raise AssertionError(f"0.1.0 had no such command: {command}")


def send(text):
    append(core.InputQueued(Message("user", (Text(text),))))
    return drive()


config = core.Config(
    instructions="You are support.",
    models=(core.ModelSpec("mine"),),
    tools=(core.ToolSpec("refund", guarded=True),),
    output_schema='{"type":"integer"}',
    distill_every=2,
)
append(core.Opened(), core.Configured(config))
[pending] = send("Refund order 7").calls
assert state.pending_approvals[0].id == pending.id and not refunds
append(core.CallApproved(pending.id))
assert drive() == core.AwaitUser() and core.needs_user_input(state)
assert refunds == [7] and state.messages[-1].text == "7"

first_turn = len(state.timeline.items)
assert send("And then?") == core.AwaitUser()
append(core.CompactionRequested(first_turn))
assert drive() == core.AwaitUser()
assert send("And now?") == core.AwaitUser()
assert "Order 7 was refunded." in requests[-1].messages[0].text
assert not any("Refund order 7" in message.text for message in requests[-1].messages)
assert state.analytics.turn_count == 3 and len(requests) == 6
assert {"ScreenCall", "CheckAnswer", "Summarize", "Distill"} <= commands

assert core.replay(events).unwrap() == state
assert [core.decode_event(core.encode_event(event)).unwrap() for event in events] == events
assert_promises(events)
