"""The strategies, as a user's tests would use them."""

from hypothesis import given
from hypothesis import strategies as st

from support.walks import quick
from turnfold import Agent, Conversation
from turnfold.core import InputQueued, State, reduce
from turnfold.testing import ScriptedModel, assert_promises, event_logs, responses, user_messages


@quick(30)
@given(user_messages())
def test_every_message_can_be_sent(message):
    assert reduce(State(), InputQueued(message)).unwrap().inbox[0].message == message


@quick(20)
@given(user_messages(), st.lists(responses(), max_size=3))
def test_a_conversation_survives_any_replies(message, replies):
    def lookup(order: int) -> str:
        return "sent"

    with Conversation(Agent(ScriptedModel([*replies, "Done"]), tools=[lookup])) as chat:
        failure = chat.send_message(message.parts).swap().value_or(None)
        assert failure is None or failure.kind in ("truncated", "refused")
        assert_promises(chat.events())


def test_logs_are_valid_and_varied():
    reached = set()

    @quick(30)
    @given(event_logs())
    def check(log):
        assert_promises(log)
        reached.update(event.type for event in log)

    check()
    assert len(reached) >= 14, reached
