"""Promise 5: sending is safe in every state, and leaving harms nobody else."""

from turnfold import LoopError

from ..agents import TAG
from .notes import of_type

# The failures that each kind of call may give, and the faults that excuse others.
TURN_FAILURES = {"cancelled", "model_error", "truncated", "refused", "max_iterations"}
_OF_A_VERDICT = {*TURN_FAILURES, "conflict", "invalid_input"}
MAY_FAIL_WITH = {
    "send": TURN_FAILURES,
    "resume": TURN_FAILURES,
    "speak": TURN_FAILURES,
    "approve": _OF_A_VERDICT,
    "deny": _OF_A_VERDICT,
    "resolve": _OF_A_VERDICT,
    "compact": {"busy", "model_error", "truncated", "refused", "max_iterations"},
    "import": {"busy"},
    "rewind": {"busy", "invalid_input"},
    "submit": {"conflict"},  # a timer, whose key a second send has taken first
    "fork": {"invalid_input"},  # past the end of the log
    "transfer": {"invalid_input"},  # from a remote client, before any agent has answered
}
EXCUSES = {
    "lock_lost": {"lost lock", "late append"},
    "store_error": {
        *("long outage", "brief outage", "lost acknowledgement", "late append", "deleted log")
    },
}
_LONGEST_APPEND = 1  # seconds after which one that its sender gave up on has landed


def no_surprise(cluster, application):
    yield from (f"a task raised {error!r}" for error in cluster.loop.errors)
    for error in cluster.logged:
        # A group has no `on_error`, so it logs an automatic summary that failed.
        is_summarys = "group" in cluster.features and getattr(error, "kind", "") in TURN_FAILURES
        if not (is_summarys or "crashed" in str(error)):
            yield f"{error!r} was logged"
    excused = {kind for kind, faults in EXCUSES.items() if cluster.struck.keys() & faults}
    excused |= {"ended"} if any(act.kind == "end" for act in application.acts) else set()
    excused |= {"blocked"} if "guards" in cluster.features else set()
    excused |= {"budget_exceeded"} if "budgets" in cluster.features else set()
    for act in application.acts:
        if act.task.cancelled() and act.caller.process.is_alive and not act.was_cancelled:
            yield f"{act.kind} {act.subject} raised CancelledError, though nobody cancelled it"
        elif act.was_heard:
            error = act.task.exception() or act.task.result().swap().value_or(None)
            may_raise = act.kind in ("watch", "serve") and isinstance(error, LoopError)
            if act.task.exception() and not may_raise:
                yield f"{act.kind} {act.subject} raised {error!r}"
            elif error and error.kind not in excused | MAY_FAIL_WITH.get(act.kind, set()):
                yield f"{act.kind} {act.subject} failed with {error}"
    for caller in application.callers:
        for error in caller.errors if caller.process.is_alive else ():
            if error.kind not in excused | TURN_FAILURES:
                yield f"on_error was told {error}"


def leaving_cancels_no_other_turn(cluster, application):
    for life in cluster.disk.lives:
        for event in of_type(life.events, "turn_ended"):
            if event.problem and event.problem.kind == "cancelled":
                process, time = life.writers[event.seq - 1]
                acts = [it for it in application.acts if it.caller.process is process]
                acts = [it for it in acts if it.began_at <= time]
                if not _was_asked_for(acts, time):
                    yield from _others_in(life, event, acts)


def _was_asked_for(acts, time):
    """By a call that is meant to cancel, or by leaving a turn that one has oneself resumed."""
    current = [act for act in acts if time <= act.ended_at + _LONGEST_APPEND]
    return any(
        act.kind in ("cancel", "reset", "end")
        or act.detail == "now"
        or (act.kind == "resume" and act.was_cancelled)
        for act in current
    ) or any(at <= time for act in acts for at in act.caller.cancels)


def _others_in(life, ended, acts):
    (process, time), inputs = life.writers[ended.seq - 1], life.states[ended.seq].last_turn.inputs
    if not any(act.cancelled_at <= time for act in acts):
        yield f"event {ended.seq} cancels a turn, and nobody in its process had asked or left"
    for seq in inputs:
        text, (writer, _) = life.events[seq - 1].message.text, life.writers[seq - 1]
        senders = [act for act in acts if act.subject in TAG.findall(text)]
        is_awaited = senders and all(min(it.ended_at, it.cancelled_at) > time for it in senders)
        if is_awaited or not (senders or writer is process):
            yield f"a caller left, and event {ended.seq} cancels another's turn, that of {text!r}"
