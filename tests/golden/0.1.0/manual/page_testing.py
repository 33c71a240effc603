from turnfold import Agent, Conversation, tool
from turnfold.testing import ScriptedModel, call


@tool(needs_approval=lambda call: call.arguments["amount"] >= 100)
def refund(order: int, amount: int) -> str:
    """Refund an order."""
    return "refunded"


model = ScriptedModel([call("refund", order=7, amount=250), "Order 7 is refunded."])
support = Agent(model, instructions="You are support.", tools=[refund])

with Conversation(support) as chat:
    reply = chat.send_message("Refund order 7").unwrap()
    assert reply.status == "awaiting_approval"
    assert chat.approve(reply.pending[0].id).unwrap().content == "Order 7 is refunded."
    log = chat.events()

assert model.requests[-1].messages[-1].tool_result.content == "refunded"

from turnfold.testing import assert_promises

assert_promises(log)

from hypothesis import given, settings

from turnfold.core import replay
from turnfold.testing import event_logs


@settings(max_examples=10, deadline=None)
@given(event_logs())
def test_no_approval_is_pending_in_an_ended_conversation(events):
    state = replay(events).unwrap()
    assert state.analytics.is_active or not state.pending_approvals


test_no_approval_is_pending_in_an_ended_conversation()

from hypothesis import strategies as st
from hypothesis.stateful import invariant, run_state_machine_as_test

from turnfold.testing import AgentMachine


class SupportMachine(AgentMachine):
    agent = support

    def arguments(self, tool, schema):  # optional: aim at the values that matter
        return st.fixed_dictionaries({"order": st.just(7), "amount": st.integers(99, 101)})

    @invariant()
    def large_refunds_are_approved(self):
        for run in self.tool_runs:
            assert run.arguments["amount"] < 100 or run in self.approved


TestSupport = SupportMachine.TestCase  # for pytest or unittest; or run it yourself:
run_state_machine_as_test(SupportMachine, settings=settings(max_examples=5, deadline=None))
