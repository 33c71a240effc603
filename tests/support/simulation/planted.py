"""Faults that a careless change could bring in, to show that the simulation would notice.

Each takes `patch(owner, name, value)`, and names the symptom by which it should be found.
"""

from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from attrs import evolve

from turnfold.adapters import guards
from turnfold.adapters.stores import Batch
from turnfold.api import driver_pool
from turnfold.core.context import request
from turnfold.core.formats import snapshots
from turnfold.core.machine import decider, intents, ledger, outcomes, waits
from turnfold.core.machine.policy import answers, closing, scheduling
from turnfold.core.machine.transitions import (
    Impossible,
    calls,
    children,
    history,
    inputs,
    setup,
    turns,
)
from turnfold.core.values import events as e
from turnfold.core.values.copying import copy_with
from turnfold.core.views import standing
from turnfold.engine import feed, log, tool_calls

from .run import Failed, simulate


class Planted(NamedTuple):
    plant: Callable
    promise: str
    symptom: str


PLANTED: dict[str, Planted] = {}


def found_as(promise, symptom):
    def register(plant):
        name = promise if isinstance(promise, str) else f"promise {promise}"
        PLANTED[plant.__name__] = Planted(plant, name, symptom)
        return plant

    return register


def hunt(name, seeds):
    """The first of these seeds that shows the fault's own symptom, or None."""
    plant, promise, symptom = PLANTED[name]
    try:
        plant(lambda *target: mock.patch.object(*target).start())
        for seed in seeds:
            try:
                simulate(seed)
            except Failed as failure:
                if any(it.startswith(promise) and symptom in it for it in failure.problems):
                    return seed
        return None
    finally:
        mock.patch.stopall()


# The three that release 0.1.0 had.


@found_as(3, "repeats a call whose outcome is unknown")
def a_subagents_refund_is_repeated_after_a_crash(patch):
    """Only the subagent knows of its uncertain call, so its parent or the next one makes it."""
    patch(children, "note_uncertain", lambda state, call, uncertain: state)


@found_as(5, "cancels another's turn")
def a_leaving_caller_cancels_any_turn(patch):
    patch(intents, "leave", lambda state, own_inputs: intents.cancel(state))


@found_as(6, "cannot be replayed")
def a_deleted_logs_reply_lands_in_a_reused_id(patch):
    """An append names only the length of the log."""

    def by_length(events, *, follows, standing):
        return list(events) if follows else Batch(events, follows=follows, standing=standing)

    patch(log, "Batch", by_length)


# Requests.


@found_as(1, "is out of place")
def the_window_cuts_anywhere(patch):
    def window_start(state):
        mode, history = state.setup.history_mode, state.history
        return max(0 if mode.mode == "full" else history.length - mode.limit, history.evicted)

    patch(request, "window_start", window_start)


@found_as(1, "background calls")
def a_reset_leaves_background_calls_open(patch):
    patch(intents, "close_background", lambda state, problem: [])


# Messages.


@found_as(2, "the model was not sent")
def a_cut_inside_a_turn_drops_its_request(patch):
    patch(history, "_pinned", lambda state, upto: ())


@found_as(2, "is not in the log")
def a_lost_race_counts_as_stored(patch):
    append = log.Log._append

    async def careless(self, draft):
        return await append(self, draft) or draft.changes[-1][1].type == "input_queued"

    patch(log.Log, "_append", careless)


@found_as(2, "was stored 2 times")
def a_lost_acknowledgement_is_sent_again(patch):
    append = log.Log._append

    async def careless(self, draft):
        is_stored, is_input = await append(self, draft), draft.changes[-1][1].type == "input_queued"
        return is_stored and (self.state is draft.state or not is_input)

    patch(log.Log, "_append", careless)


@found_as(2, "early")
def timers_fire_early(patch):
    overdue = waits.overdue
    patch(waits, "overdue", lambda state, now, **how: overdue(state, now + 1000, **how))


@found_as(2, "lacks the added message")
def a_message_added_in_a_turn_is_dropped(patch):
    add = inputs.add_message
    patch(inputs, "add_message", lambda state, event: state if state.turn else add(state, event))


@found_as(2, "what a guard refuses")
def results_skip_the_guards(patch):
    async def unguarded(given, result, context):
        return result, e.Guarded()

    patch(guards, "on_result", unguarded)


# Side effects.


@found_as(3, "ran 2 times")
def every_interrupted_call_runs_again(patch):
    settle = scheduling._settle

    def careless(state, call, *others):
        return None if call.status == "interrupted" else settle(state, call, *others)

    patch(scheduling, "_settle", careless)


@found_as(3, "repeats a call whose outcome is unknown")
def uncertain_calls_may_be_repeated(patch):
    patch(scheduling, "refusal_to_repeat", lambda *_: None)
    patch(tool_calls, "refusal_to_repeat", lambda *_: None)


@found_as(3, "its outcome is given as 'not_run'")
def a_cancelled_call_is_said_not_to_have_run(patch):
    close = closing._close
    patch(closing, "_close", lambda state, call, why: close(state, evolve(call, attempts=0), why))


@found_as(3, "resolved with another result")
def a_second_result_is_accepted(patch):
    patch(ledger, "digest_of_result", lambda event: "any")


# Approvals.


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

    patch(setup, "_follow_tools", lambda state, config: state)
    patch(tool_calls, "_attempt", careless)


@found_as(4, "too late")
def a_late_approval_counts(patch):
    deadlines = waits._deadlines

    def careless(root, driving):
        return (it for it in deadlines(root, driving) if not isinstance(it[1][0], e.CallDenied))

    patch(waits, "_deadlines", careless)


# Liveness.


@found_as("liveness", "hang")
def a_driver_does_not_take_over_running_calls(patch):
    patch(calls, "take_over", lambda state, now: state)


@found_as("liveness", "stranded")
def workers_are_not_told_of_deadlines(patch):
    patch(standing, "next_deadline", lambda state: None)


@found_as("liveness", "never ends")
def a_background_call_ends_without_a_notice(patch):
    patch(scheduling, "_announce", lambda *_: None)


@found_as(5, "cancels another's turn")
def stopping_a_worker_cancels_its_turn(patch):
    async def careless(self, handle, is_wanted=None):
        return await handle.runner.drive(lambda state: True, intents.cancel)

    patch(driver_pool.DriverPool, "drive", careless)


# The log.


@found_as(6, "is not rebuilt as it was sent")
def replies_forget_their_basis(patch):
    to_record = outcomes.to_record

    def careless(task, events, root):
        facts = to_record(task, events, root)
        return [evolve(it, basis=root.seq) if isinstance(it, e.ModelCalled) else it for it in facts]

    patch(outcomes, "to_record", careless)


@found_as(6, "is not the replay of the log")
def a_snapshot_leaves_out_the_totals(patch):
    encode, empty = snapshots.encode, snapshots.State()
    patch(snapshots, "encode", lambda state: encode(copy_with(state, totals=empty.totals)))


@found_as(6, "has been used")
def a_lazy_log_forgets_old_keys(patch):
    patch(ledger.KEYS, "get", ledger.KEYS.peek)


@found_as(6, "watched other events")
def a_watcher_skips_events_that_came_together(patch):
    read = feed.Feed._read

    async def careless(self):
        return (await read(self))[-1:]

    patch(feed.Feed, "_read", careless)


# The rules of some features.


@found_as("final tools", "asked the model again")
def a_final_result_goes_back_to_the_model(patch):
    patch(answers, "final_answer", lambda state, turn: None)


@found_as("exclusive tools", "had a result")
def a_call_passes_one_that_awaits_approval(patch):
    next_for = scheduling.next_for

    def careless(state, calls, *others):
        return next_for(state, sorted(calls, key=lambda it: it.status == "awaiting"), *others)

    patch(scheduling, "next_for", careless)


@found_as("searchable tools", "found: True")
def a_snapshot_leaves_out_the_found_tools(patch):
    encode = snapshots.encode

    def careless(state):
        return encode(copy_with(state, setup=copy_with(state.setup, found_tools=())))

    patch(snapshots, "encode", careless)


@found_as("budgets", "asked a model after")
def subagents_ignore_their_parents_budget(patch):
    of_child = decider.of_child
    patch(decider, "of_child", lambda *given: of_child(*given)._replace(over_budget=None))


@found_as("budgets", "past the turn's budget")
def calls_are_counted_for_each_reply(patch):
    take_reply = turns.take_reply

    def careless(state, turn, event):
        allowance = copy_with(turn.allowance, calls_before=len(turn.made))
        return take_reply(state, copy_with(turn, allowance=allowance), event)

    patch(turns, "take_reply", careless)


@found_as("imports", "from before an import")
def an_import_keeps_the_old_history(patch):
    restore = history.restore

    def careless(state, event):
        return restore(state, evolve(event, messages=(*event.messages, *state.timeline.items)))

    patch(history, "restore", careless)


@found_as("forks", "work that its parent may still do")
def a_fork_keeps_its_parents_queue(patch):
    patch(inputs, "leave_parent", lambda state: state)
