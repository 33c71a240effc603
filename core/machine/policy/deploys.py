"""Whether today's code may go on with a run that other code began.

There are no version markers, so a change shows only in how a replay differs from the log. Most
changes are harmless. One that could repeat an effect, cut a wait short or undo what was done is
the problem `diverged`, which closes nothing.
"""

from collections.abc import Iterable, Sequence

from ...values.messages import ToolCall
from ...values.problem import Problem
from ...values.programs import SLEEP, WAITS, Run, Tools, signature
from ...values.results import written


def repeated_call(
    run: Run,
    new: Sequence[ToolCall],
    under_way: Iterable[ToolCall],
    unmatched: Iterable[ToolCall],
    tools: Tools,
) -> Problem | None:
    """Whether the program may be about to make a logged call that its code now writes otherwise.

    A new call may be an unmatched one of the same tool, or of a tool that has gone and so may be
    renamed. A step may also have moved into an agent, even one that is `under_way`, or out of one.
    """
    own = {it.id: it for it in unmatched if it.id not in run.abandoned}
    if not own:
        return None
    inner = [it for it in run.inner if it.call.name not in WAITS]
    # By tool, the first call of it that is left over, and the program's own call that led to that.
    left = {it.call.name: (it.call, own[it.within]) for it in reversed(inner) if it.within in own}
    left |= {it.name: (it, it) for it in reversed(own.values())}
    gone = next((it for it in own.values() if it.name not in tools and it.name not in WAITS), None)
    names = {call.name for call in new}
    made_inside = {signature(it.call): it.call for it in inner if it.call.name in names}

    def moved_into(agent: ToolCall) -> ToolCall | None:
        found = (left[name] for name in sorted(tools.get(agent.name, ())) if name in left)
        return next((logged for logged, outer in found if outer.name != agent.name), None)

    for call in new:
        same = left[call.name][0] if call.name in left else made_inside.get(signature(call))
        if logged := same or gone or moved_into(call):
            return _instead_of(logged, call, run)
    for call in under_way:
        if logged := moved_into(call):
            return _instead_of(logged, call, run)
    return None


def _instead_of(logged: ToolCall, call: ToolCall, run: Run) -> Problem:
    if any(it.call is logged for it in run.inner):
        other = f"one of its agents has already made {written(logged)}"
    else:
        other = f"has not asked for {written(logged)}, which is in its log"
    return Problem("diverged", f"the program asks for {written(call)}, and {other}")


# Sleeps are matched by place, so once one is removed, the next takes its outcome. There are three
# signs of that. Any one alone may come of a harmless change, such as a step that was added.


def signs_of_another_sleep(asked: ToolCall, logged: ToolCall, *, had_ended: bool) -> int:
    """Their lengths differ; or the logged one `had_ended` before the step that this follows."""
    return had_ended + (asked.arguments != logged.arguments) if asked.name == SLEEP else 0


def skipped_sleep(signs: int, unasked: Iterable[ToolCall]) -> Problem | None:
    """The third sign is an open sleep that the program has not asked for."""
    if signs + any(it.name == SLEEP for it in unasked) < 2:
        return None
    return Problem(
        "diverged",
        "the program would take an earlier sleep in its log for a later one, and so go on too "
        "soon. Put flow.sleep(0) in the place of the one that was removed",
    )


def unreadable(run: Run, call_id: str, position: int, cause: str) -> Problem | None:
    """A value that the program has acted on must not turn into a failure, which it might undo."""
    if position >= run.seen or call_id in run.unseen or call_id in run.undelivered:
        return None
    return Problem("diverged", f"{cause}. The program has acted on it, under its earlier type")
