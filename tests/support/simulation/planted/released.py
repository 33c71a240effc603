"""The three faults that release 0.1.0 had."""

from turnfold.adapters.stores import Batch
from turnfold.core.machine import intents
from turnfold.core.machine.transitions import calls as children
from turnfold.engine import log

from .hunting import found_as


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

    def by_length(events, *, follows, status):
        return list(events) if follows else Batch(events, follows=follows, status=status)

    patch(log, "Batch", by_length)
