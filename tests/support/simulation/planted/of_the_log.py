"""Faults in liveness and in the log: promises 5 and 6."""

from attrs import evolve

from turnfold import worker as driver_pool
from turnfold.core.log import snapshots
from turnfold.core.machine import intents, ledger, outcomes
from turnfold.core.machine.policy import scheduling
from turnfold.core.machine.transitions import calls
from turnfold.core.values import events as e
from turnfold.core.values.frozen import copy_with
from turnfold.core.views import status
from turnfold.engine import observer as feed

from .hunting import found_as


@found_as("liveness", "hang")
def a_driver_does_not_take_over_running_calls(patch):
    patch(calls, "take_over", lambda state, epoch, *_: copy_with(state, epoch=epoch))


@found_as("liveness", "stranded")
def workers_are_not_told_of_deadlines(patch):
    patch(status, "next_deadline", lambda state: None)


@found_as("liveness", "never ends")
def a_background_call_ends_without_a_notice(patch):
    patch(scheduling, "_announce", lambda *_: None)


@found_as(5, "cancels another's turn")
def stopping_a_worker_cancels_its_turn(patch):
    async def careless(self, handle, is_wanted=None):
        return await handle.runner.drive(lambda state: True, intents.cancel)

    patch(driver_pool.DriverPool, "drive", careless)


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

    def careless(state, blobs):
        return encode(copy_with(state, totals=empty.totals), blobs)

    patch(snapshots, "encode", careless)


@found_as(6, "has been used")
def a_lazy_log_forgets_old_keys(patch):
    patch(ledger.KEYS, "get", ledger.KEYS.peek)


@found_as(6, "watched other events")
def a_watcher_skips_events_that_came_together(patch):
    read = feed.Feed._read

    async def careless(self):
        return (await read(self))[-1:]

    patch(feed.Feed, "_read", careless)
