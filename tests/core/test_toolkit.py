"""What a shell of one's own asks of the core: the events for each thing that a user does."""

from returns.result import Success

from turnfold import Agent, Conversation, Deferred, core, tool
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


def test_a_denial_answers_the_call_with_its_reason():
    state, id = waiting()
    assert "Too much" in last_result(after(state, core.deny(state, id, "Too much"))).content


def test_a_deferred_call_takes_its_result():
    state, id = waiting(approved=True)
    assert last_result(after(state, core.resolve(state, id, "Paid"))).content == "Paid"


def test_a_cancel_ends_the_turn_and_then_has_nothing_to_do():
    state, _ = waiting()
    cancelled = after(state, core.cancel(state))
    assert core.decide(cancelled) == core.AwaitUser()
    assert core.cancel(cancelled).unwrap() == []
