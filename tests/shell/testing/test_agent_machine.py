"""`AgentMachine`: what it reaches, what it finds, and what of the user's it runs."""

import socket
from dataclasses import dataclass

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.stateful import invariant, run_state_machine_as_test

from support.walks import quick
from turnfold import Agent, Guard, Replace, ToolContext, tool, tool_definitions
from turnfold.core.machine.policy import scheduling
from turnfold.core.machine.tree import unnest
from turnfold.testing import AgentMachine, ScriptedModel


def run(machine, examples):
    """A run that is meant to raise gets many examples, and stops at the first that does."""
    run_state_machine_as_test(machine, settings=quick(examples, steps=30))


class AllReached(Exception):
    pass


@dataclass
class Verdict:
    refunded: bool


@pytest.mark.slow
def test_by_default_no_model_and_no_tool_is_touched(monkeypatch):
    touched = []
    unmet = {"call_approved", "call_denied", "transferred", "model_failed", "cancelled", "steered"}
    unmet |= {"ran", "unknown", "not_run", "answer_checked"}
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: touched.append(address))

    @tool(needs_approval=True)
    def refund(order: int, note: str = ""):
        touched.append(order)

    model = ScriptedModel(touched.append)
    helper = Agent(model, name="helper", tools=[refund])
    billing = Agent(model, name="billing", tools=[refund], transfers=["front"], output_type=Verdict)

    class Machine(AgentMachine):
        agent = Agent(model, name="front", tools=[refund, helper.as_tool()], transfers=[billing])

        def teardown(self):
            super().teardown()
            for event in self.chat.events():
                problem = getattr(event, "problem", None)
                unmet.difference_update(
                    [event.type, getattr(event, "outcome", None), problem and problem.kind]
                )
            if not unmet:
                raise AllReached

    with pytest.raises(AllReached):
        run(Machine, examples=2000)
    assert touched == []


def test_subagents_run_as_children_and_deferred_calls_are_resolved():
    unmet = {"call_approved in a child", "tool_started in a child", "call_resolved", "prepared"}

    @tool(needs_approval=True)
    def refund(order: int):
        raise AssertionError("it is not real")

    def look_up(order: int):  # so that a call can be deferred without first being approved
        raise AssertionError("it is not real")

    def instructions(context):
        return f"Help {context.deps}."

    helper = Agent(ScriptedModel([]), name="helper", tools=[refund], instructions=instructions)
    guard = Guard(input=lambda text, context: Replace("hello"))
    tools = [helper.as_tool(approvals="ask"), look_up]

    class Machine(AgentMachine):
        agent = Agent(ScriptedModel([]), tools=tools, guards=[guard])
        deps = "Ada"

        def arguments(self, tool, schema):
            return st.fixed_dictionaries(
                {"order": st.integers(0, 999)}
                if tool != "helper"
                else {"task": st.integers().map(str)}
            )

        @invariant()
        def refunds_are_approved_and_input_is_guarded(self):
            assert all(it in self.approved for it in self.tool_runs if it.name == "refund")
            assert all(it.text == "hello" or it.source for it in self.chat.get_messages()[:1])

        def teardown(self):
            super().teardown()
            for path, event in map(unnest, self.chat.events()):
                unmet.difference_update([event.type, path and f"{event.type} in a child"])
            if not unmet:
                raise AllReached

    with pytest.raises(AllReached):
        run(Machine, examples=2000)


def test_a_users_invariant_finds_a_hole_in_their_approval_rule():
    def machine_for(rule):
        @tool(needs_approval=rule)
        def refund(amount: int): ...

        class Machine(AgentMachine):
            agent = Agent(ScriptedModel([]), tools=[refund])

            def arguments(self, tool, schema):
                return st.fixed_dictionaries({"amount": st.sampled_from([100, 99, 101])})

            @invariant()
            def large_refunds_are_approved(self):
                for call in self.tool_runs:
                    assert call.arguments["amount"] < 100 or call in self.approved, "unapproved"

        return Machine

    run(machine_for(lambda call: call.arguments["amount"] >= 100), examples=8)
    with pytest.raises(AssertionError, match="unapproved"):
        run(machine_for(lambda call: call.arguments["amount"] > 100), examples=2000)


def test_a_real_tool_runs_and_is_tried_by_crashes():
    def machine_for(is_idempotent):
        @tool(repeatable=True)
        def charge(context: ToolContext):
            if not (is_idempotent and context.idempotency_key in context.deps):
                context.deps.append(context.idempotency_key)

        def email():
            raise AssertionError("it was not named")

        class Machine(AgentMachine):
            agent = Agent(ScriptedModel([]), tools=[charge, email])
            real_tools = ("charge",)

            def __init__(self):
                self.deps = []
                super().__init__()

            @invariant()
            def each_call_charges_once(self):
                asked = {call.id for call in self.tool_runs if call.name == "charge"}
                assert len(self.deps) == len(asked), "charged twice"
                assert not any("not named" in it.content for it in self.chat.get_messages())

        return Machine

    run(machine_for(is_idempotent=True), examples=8)
    with pytest.raises(AssertionError, match="charged twice"):
        run(machine_for(is_idempotent=False), examples=2000)


def test_it_notices_a_loop_that_repeats_a_side_effect(monkeypatch):
    monkeypatch.setattr(scheduling, "objection", lambda *_: ())

    def charge(): ...

    class Machine(AgentMachine):
        agent = Agent(ScriptedModel([]), tools=[charge])

    with pytest.raises(AssertionError, match="promise 3"):
        run(Machine, examples=2000)


def test_a_mistake_in_setting_it_up_is_named():
    class Machine(AgentMachine):
        pass

    with pytest.raises(TypeError, match=r"set Machine\.agent"):
        Machine()
    Machine.agent = Agent(ScriptedModel([]), tools=[Agent(ScriptedModel([])).as_tool()])
    for name, cause in [("typo", "no such tool"), ("assistant", "would call a real model")]:
        Machine.real_tools = [name]
        with pytest.raises(ValueError, match=cause):
            Machine()


@dataclass
class Category:
    name: str
    children: "list[Category]"


def file_under(category: Category, weight: float | None = None): ...


@pytest.mark.parametrize(
    "schema",
    [
        tool_definitions([file_under])[0]["input_schema"],
        {"type": "object", "properties": {"next": {"$ref": "#"}}, "additionalProperties": False},
        {"anyOf": [{"type": "integer", "minimum": 7}, {"enum": ["many"]}]},
    ],
)
def test_generated_arguments_fit_the_schema_even_if_it_is_recursive(schema):
    @quick(5)
    @given(AgentMachine.arguments(None, "any", schema))
    def check(arguments):
        jsonschema.validate(arguments, schema)

    check()
