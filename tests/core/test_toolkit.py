"""What a shell of one's own asks of the core: the events for each thing that a user does."""

import pytest
from returns.result import Success

from support.states import PROBLEM, asks, in_turn
from turnfold import Agent, Conversation, Deferred, ToolResult, core, tool
from turnfold.testing import ScriptedModel, call


@tool(needs_approval=True)
def refund(amount: int) -> Deferred:
    return Deferred()


def after(state, events):
    for event in events.unwrap():
        state = core.reduce(state, event).unwrap()
    return state


def waiting(approved=False):
    """A state whose one call waits, for its approval or else for its result, and the call's id."""
    chat = Conversation(Agent(ScriptedModel([call("refund", amount=9)]), tools=[refund]))
    (pending,) = chat.send_message("Refund me").unwrap().pending
    if approved:
        chat.approve(pending.id).unwrap()
    return core.replay(chat.events()).unwrap(), pending.id


def last_result(state):
    while isinstance(command := core.decide(state), core.Record):
        state = after(state, Success(command.events))
    return core.build_request(state).messages[-1].tool_result


def test_a_send_is_queued_once_for_its_key():
    state, _ = waiting()
    (queued,) = (sent := core.send(state, "Well?", key="k")).unwrap()
    assert queued.message.text == "Well?"
    assert core.send(after(state, sent), "Well?", key="k").unwrap() == []


def test_an_approval_is_spent_once_and_carries_its_edit():
    state, id = waiting()
    (event,) = (approved := core.approve(state, id, by="desk", arguments={"amount": 5})).unwrap()
    assert (event.by, event.arguments) == ("desk", '{"amount":5}')
    assert core.deny(after(state, approved), id).failure().kind == "conflict"


def test_an_edited_call_runs_though_its_screening_still_says_that_it_needs_approval():
    state, id = waiting()
    state = after(state, core.approve(state, id, arguments={"amount": 5}))
    assert isinstance(core.decide(state), core.ScreenCall)
    state = after(state, Success([core.CallScreened(id, needs_approval=True)]))
    assert core.decide(state) == core.RunTools((core.ToolCall(id, "refund", {"amount": 5}),))


def test_a_denial_answers_the_call_with_its_reason():
    state, id = waiting()
    assert "Too much" in last_result(after(state, core.deny(state, id, "Too much"))).content


def test_a_deferred_call_takes_its_result():
    state, id = waiting(approved=True)
    assert [each.id for each in core.decide(state).calls] == [id]
    assert isinstance(core.decide(state), core.AwaitResults)
    resolved = after(state, core.resolve(state, id, {"score": 7}))
    assert core.decide(resolved) == core.Record((core.ToolFinished(ToolResult(id, '{"score":7}')),))
    assert last_result(resolved).content == '{"score":7}'
    assert core.cancel(state).unwrap()[-1].problem.kind == "cancelled"


def test_a_cancel_ends_the_turn_and_then_has_nothing_to_do():
    state, _ = waiting()
    cancelled = after(state, core.cancel(state))
    assert core.decide(cancelled) == core.AwaitUser()
    assert core.cancel(cancelled).unwrap() == []


def test_what_cannot_happen_is_a_problem():
    state, _ = waiting()
    assert core.send(state, " ").failure().message == "the message is empty"
    assert core.approve(state, "other", arguments={}).failure().kind == "invalid_input"
    ended = core.replay([core.Opened(), core.Ended()]).unwrap()
    assert core.send(ended, "hi").failure().kind == "ended"


@pytest.mark.parametrize("options", [{"when": "soon"}, {"key": 7}])
def test_a_wrong_option_of_a_send_raises(options):
    with pytest.raises((TypeError, ValueError), match=f"{next(iter(options))} must be"):
        core.send(core.State(), "hi", **options)


@pytest.mark.parametrize(
    "reply", [core.Response(core.Message("assistant", ()), "bored"), core.Fault(None, "odd"), "hi"]
)
def test_a_reply_that_is_not_recognised_is_a_failure(reply):
    assert core.record_reply(core.State(), reply).fault.problem.kind == "invalid_response"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Hi", "str, and not a Response"),
        (core.Fault(PROBLEM, "odd"), "a Fault of no known kind"),
        (core.Response("Hi"), "no assistant's Message"),
        (core.Response(core.Message("user", (core.Text("Hi"),))), "no assistant's Message"),
        (core.Response(core.Message("assistant", ("Hi",))), "str as a part"),
    ],
)
def test_a_reply_that_is_not_recognised_fails_with_its_cause(reply, cause):
    problem = core.record_reply(in_turn(), reply).fault.problem
    assert problem.kind == "invalid_response" and cause in problem.message


@pytest.mark.parametrize("stop", ["truncated", "refused"])
def test_the_calls_of_an_unfinished_reply_are_dropped(stop):
    assert not core.record_reply(in_turn(), core.Response(asks("a").message, stop)).message.parts


def test_a_record_has_what_rebuilds_its_request():
    state = in_turn(
        core.Nudged("Go on"),
        core.TurnEnded(1, PROBLEM),
        core.HistoryModeSet(core.HistoryMode("none")),
        core.TurnStarted(),
    )
    replied = core.record_reply(state, core.Response(asks("a").message, context_tokens=7), 1)
    assert (replied.window, replied.context_tokens) == (2, 7)
    failed = core.record_reply(state, core.Fault(PROBLEM), 1, jitter=0.5)
    assert failed.jitter == 0.5
    for event in (replied, failed):
        assert (event.model, event.basis, event.streamed) == (1, state.seq, False)
