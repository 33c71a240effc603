"""Faults in side effects and approvals: promises 3 and 4."""

from attrs import evolve

from turnfold.core.machine import credits, intents, ledger
from turnfold.core.machine import state as state_module
from turnfold.core.machine.policy import repeats as closing
from turnfold.core.machine.policy import scheduling
from turnfold.core.machine.transitions import Impossible, calls, inputs, turns
from turnfold.core.values.frozen import copy_with
from turnfold.engine import tool_calls

from .hunting import found_as


@found_as(3, "ran 2 times")
def every_interrupted_call_runs_again(patch):
    settle = scheduling._settle

    def careless(state, call, is_stalled):
        return None if call.status == "interrupted" else settle(state, call, is_stalled)

    patch(scheduling, "_settle", careless)


@found_as(3, "repeats a call whose outcome is unknown")
def uncertain_calls_may_be_repeated(patch):
    patch(scheduling, "objection", lambda *_: ())


@found_as(3, "repeats a call whose outcome is unknown")
def uncertain_calls_are_forgotten_with_their_turn(patch):
    patch(turns, "_still_uncertain", lambda *_, **__: ())


@found_as(3, "repeats a call whose outcome is unknown", among="background calls")
def any_input_ends_the_refusal_of_an_uncertain_call(patch):
    """Even a background call's notice, or a message that was sent before the agent's answer."""
    take = inputs._take

    def careless(*given, **named):
        state = take(*given, **named)
        unanswered = tuple(it for it in state.uncertain if not it.answered_seq)
        return copy_with(state, uncertain=unanswered)

    patch(inputs, "_take", careless)


@found_as(3, "has been spent", among="rewinds")
def a_credit_is_spent_again_and_again(patch):
    enter = credits.enter

    def careless(before, logged, after):
        entered = enter(before, logged, after)
        return copy_with(entered, credits=credits.plus(entered.credits, before.credits.held))

    patch(credits, "enter", careless)


@found_as(3, "its outcome is given as 'not_run'")
def a_cancelled_call_is_said_not_to_have_run(patch):
    close = closing._close
    patch(closing, "_close", lambda state, call, why: close(state, evolve(call, attempts=0), why))


@found_as(3, "resolved with another result")
def a_second_result_is_accepted(patch):
    patch(ledger, "digest_of_result", lambda event: "any")


@found_as(4, "nobody had approved")
def one_approval_clears_every_call(patch):
    judge = calls.judge

    def careless(state, event):
        after = judge(state, event)
        for call in () if isinstance(after, Impossible) else list(after.own_calls()):
            if call.status == "awaiting":
                after = calls.put(after, evolve(call, status="cleared"))
        return after

    patch(calls, "judge", careless)


@found_as(4, "was denied, and also approved")
def opposing_verdicts_both_succeed(patch):
    patch(intents, "_judge_again", lambda earlier, verdict: [])


@found_as(4, "its approvers saw")
def a_deploy_changes_approved_arguments(patch):
    """They are worked out again when the call runs, and nobody is asked again."""
    attempt = tool_calls._attempt

    def careless(job, tool, call, context):
        unchecked = evolve(call.request, checked_json=None)
        return attempt(job, tool, evolve(call, request=unchecked), context)

    patch(scheduling, "_needs_screening", lambda state, call, *_: call.status == "new")
    patch(tool_calls, "_attempt", careless)


@found_as(4, "too late")
def a_late_approval_counts(patch):
    own_waits = state_module._own_waits

    def careless(calls, given):
        found = own_waits(calls, given)
        return found._replace(due_at=None) if found.approvals else found

    patch(state_module, "_own_waits", careless)
