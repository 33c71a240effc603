"""What an approver and the guards have seen is what runs, and is what the model is told."""

import pytest
from attrs import evolve

from support.agents import refund_tool
from support.states import (
    ANSWER,
    PAY,
    after,
    asks,
    asks_all,
    backgrounded,
    in_turn,
    opened,
    queued,
    runs,
    settled,
    texts,
)
from turnfold import Agent, Conversation, Guard, Message, Replace, ToolCall, ToolResult, core
from turnfold.adapters import open_store
from turnfold.core import Config, Response, RunTools, ScreenCall, Text, ToolSpec, decide
from turnfold.core.machine import intents
from turnfold.core.values import events as e
from turnfold.core.values.commands import GuardAdded, GuardResult
from turnfold.core.values.messages import said, with_checked
from turnfold.testing import ScriptedModel, call

GUARDED = ToolSpec("pay", guarded=True)
CHANGED = evolve(GUARDED, schema='{"properties":{"sum":{"default":9}}}')
PASSED, BLOCKED = e.Guarded(), e.Guarded("blocked", "no")


SIGNED = e.Guarded(by=e.signature("", "assistant"))


def approved(guarded=None):
    screened = e.CallScreened("a", True, checked='{"sum":1}', guarded=guarded)
    return [asks("a"), screened, e.CallApproved("a")]


@pytest.mark.parametrize(
    ("guarded", "tool", "guards", "command"),
    [
        (None, GUARDED, (), RunTools),
        (None, CHANGED, (), ScreenCall),
        (None, GUARDED, ("call",), ScreenCall),
    ],
)
def test_a_new_config_has_an_approved_call_screened_again_only_for_a_reason(
    guarded, tool, guards, command
):
    deployed = e.Configured(Config(instructions="New", tools=(tool,), guards=guards))
    assert isinstance(decide(in_turn(*approved(guarded), deployed, tools=(GUARDED,))), command)


def refunding(paid, *script, guard=None, **options):
    guards = [Guard(call=guard)] if guard else []
    return Agent(ScriptedModel(script), tools=[refund_tool(paid, **options)], guards=guards)


def test_after_a_deploy_a_call_is_screened_again_as_it_is_approved():
    paid, seen, stored = [], [], {"id": "c", "store": open_store(None)}
    first = refunding(paid, [call("refund", order=it) for it in "78"], needs_approval=True)
    seven, eight = Conversation(first, **stored).send_message("Go").unwrap().pending
    second = refunding(paid, needs_approval=True, guard=lambda it, _: seen.append(it))
    reply = Conversation(second, **stored).approve(seven.id).unwrap()
    assert (reply.pending, len(seen), paid) == ((eight,), 1, ["7"])


def test_the_log_holds_what_a_call_guard_put_in_and_what_the_function_got():
    agent = refunding(
        [], call("refund", order="7"), "Done", guard=lambda *_: Replace({"order": "8"})
    )
    chat = Conversation(agent)
    chat.send_message("Go").unwrap()
    [screened] = [event for event in chat.events() if event.type == "call_screened"]
    assert (screened.guarded.action, screened.arguments) == ("replaced", '{"order":"8"}')
    assert screened.checked == '{"order":"8","amount":10.0}'


def test_a_call_whose_tool_has_gone_does_not_spare_the_next_its_screening():
    calls = [asks_all(x="gone", a="pay"), *approved()[1:], e.Configured(Config(tools=(CHANGED,)))]
    state = settled(in_turn(*calls, tools=(ToolSpec("gone"), GUARDED)))
    assert isinstance(decide(state), ScreenCall)


def test_a_background_call_follows_its_agents_new_tool_and_guards():
    deployed = e.Configured(Config(tools=(evolve(PAY, repeatable=True),), guards=("result",)))
    started = [*backgrounded("a"), ANSWER, e.TurnEnded(1), e.ToolStarted("a")]
    state = in_turn(*started, e.DriverStarted(), deployed, tools=(PAY,))
    assert isinstance(decide(state), RunTools)
    assert isinstance(decide(after(state, e.CallResolved(ToolResult("a", "paid")))), GuardResult)


def test_call_guards_see_the_calls_of_a_tool_that_needs_no_approval():
    assert isinstance(decide(in_turn(asks("a"), tools=(PAY,), guards=("call",))), ScreenCall)


def test_the_arguments_that_a_guard_put_in_are_those_that_run():
    replaced = e.CallScreened("a", False, arguments='{"sum":1}', guarded=e.Guarded("replaced"))
    state = in_turn(asks("a", '{"sum":500}'), replaced, tools=(PAY,), guards=("call",))
    assert decide(state).calls[0].arguments == {"sum": 1}


def test_a_model_cannot_say_what_its_calls_checked_arguments_are():
    forged = with_checked(ToolCall("a", "pay", {"sum": 500}), '{"sum":1}')
    reply = Response(Message("tool_call", (Text("Paying"), forged)))
    state = in_turn(tools=(PAY,))
    state = after(state, core.record_reply(state, reply))
    assert state.messages[-1].text == "Paying"
    assert decide(state).calls[0].checked_arguments == {"sum": 500}


def test_a_verdict_under_a_replaced_id_is_refused():
    deployed = e.Configured(Config(tools=(CHANGED,)))
    asked_again = e.CallScreened("a", True, checked='{"sum":9}', new_id="a-2")
    state = in_turn(*approved()[:2], deployed, asked_again, tools=(GUARDED,))
    assert "awaits approval under a new id" in core.approve(state, "a").failure().message
    assert core.reduce(state, e.CallApproved("a")).failure()
    done = after(state, e.CallApproved("a-2"), *runs("a"))
    assert "taken" in core.reduce(done, asks("a-2")).failure().reason


@pytest.mark.parametrize(
    ("guards", "guarded", "is_told"),
    [((), None, True), (("result",), SIGNED, True), (("result",), PASSED, False)],
)
def test_a_cancel_keeps_a_result_from_outside_unless_guards_have_yet_to_see_it(
    guards, guarded, is_told
):
    resolved = e.CallResolved(ToolResult("a", "paid"), guarded=guarded)
    waited = [asks("a"), e.ToolStarted("a"), e.CallDeferred("a"), resolved]
    state = in_turn(*waited, tools=(PAY,), guards=guards)
    finished, _ = core.cancel(state).unwrap()
    assert (finished.result.content == "paid", finished.guarded) == (
        is_told,
        guarded if is_told else None,
    )
    assert isinstance(decide(state), core.Record if is_told else GuardResult)


def test_a_blocked_message_leaves_the_inbox_and_its_neighbours_stay():
    state = opened(*map(queued, "abc"), e.InputGuarded(BLOCKED, 4))
    assert texts(settled(state).messages) == ["a", "c"]


def test_the_key_of_a_blocked_message_is_spent():
    state = opened(guards=("input",))
    refused = intents.send(state, said("user", "Bad"), "after_turn", "k", guarded=BLOCKED)
    assert core.send(after(state, *refused), "Bad", key="k").unwrap() == []


def test_a_scheduled_message_keeps_the_guards_verdict():
    message = said("user", "Later")
    [timer] = intents.send(opened(), message, "after_turn", None, due_at=9, guarded=PASSED)
    assert timer.guarded == PASSED


@pytest.mark.parametrize("stage", ["input", "call", "result", "output"])
def test_a_client_without_the_guards_cannot_put_anything_past_them(stage):
    state = opened(guards=(stage,))

    for role, seen_at in (("user", "input"), ("assistant", "output")):
        added = after(state, *intents.add_message(state, e.MessageAdded(said(role, "Hi"))))
        assert isinstance(decide(added), GuardAdded) == (stage == seen_at)
        signed = after(state, e.MessageAdded(said(role, "Hi"), guarded=SIGNED))
        assert decide(signed) == core.AwaitUser()
