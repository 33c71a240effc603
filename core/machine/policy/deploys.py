"""Whether today's code may go on with a run that other code began.

There are no version markers, so a change shows only in how a replay differs from the log. Most
changes are harmless. One that could repeat an effect, cut a wait short or undo what was done is
the problem `diverged`, which closes nothing.
"""

from collections.abc import Iterable, Iterator, Mapping

from ...values.messages import ToolCall
from ...values.problem import Problem
from ...values.programs import SLEEP, WAITS, Run, Tools, signature
from ...values.results import written
from .. import tree
from ..state import UNSTARTED, Call, Calls


def may_be_made(
    run: Run, new: list[ToolCall], unmatched: Iterable[ToolCall], open_calls: Calls, tools: Tools
) -> list[ToolCall] | Problem:
    """Those of the new calls that are no logged ones which the code now writes otherwise.

    A new call may be an unmatched one of the same tool, or of a tool that has gone and so may be
    renamed. It may also have moved.
    """
    if not (own := {it.id: it for it in unmatched if it.id not in run.abandoned}):
        return new
    left = {it.name: it for it in reversed(own.values())}
    gone = next((it for it in own.values() if it.name not in tools and it.name not in WAITS), None)
    for call in new:
        if logged := left.get(call.name, gone):
            return _diverged(call, f"has not asked for {written(logged)}, which is in its log")
    return _unless_moved(run, new, own, open_calls, tools)


def _unless_moved(
    run: Run, new: list[ToolCall], own: Mapping[str, ToolCall], open_calls: Calls, tools: Tools
) -> list[ToolCall] | Problem:
    """A step may have moved into or out of an agent, as the program's `own` calls are unmatched.

    That is less sure, so a new call only waits, for as long as a tool is at work after which they
    may yet be asked for.
    """
    under_way = [it for it in open_calls.each() if it.request.id not in own]
    equal = {signature(it): it for it in own.values() if it.name not in WAITS}
    moved = [(call, _moved(call, run, own, tools)) for call in new]
    clear = [call for call, logged in moved if not logged]
    at_work = (*clear, *(it.request for it in under_way))
    may_yet_ask = any(it.name not in WAITS and not tools.get(it.name) for it in at_work)
    inner = [(call, equal.get(signature(call))) for call in _unstarted_inside(under_way)]
    suspects = inner if may_yet_ask else [*moved, *inner]
    for call, logged in suspects:
        if logged:
            return _diverged(call, f"that may repeat {written(logged)}, which is in its log")
    return clear


def _unstarted_inside(calls: Iterable[Call]) -> Iterator[ToolCall]:
    for child in (call.child for call in calls if call.child):
        for _, state in tree.walk(child.state):
            yield from (it.as_asked for it in state.own_calls() if it.status in UNSTARTED)


def _moved(call: ToolCall, run: Run, own: Mapping[str, ToolCall], tools: Tools) -> ToolCall | None:
    """A logged call, at another depth, that this one is or may come to."""
    inside = tools.get(call.name, ())
    for it in run.inner:
        if it.call.name in WAITS:
            continue
        if (outer := own.get(it.within)) and outer.name != call.name:
            if it.call.name == call.name or it.call.name in inside:
                return it.call
        elif it.call.name == call.name and signature(it.call) == signature(call):
            return it.call
    return next((it for it in own.values() if it.name in inside), None)


def _diverged(call: ToolCall, clash: str) -> Problem:
    return Problem("diverged", f"the program asks for {written(call)}, and {clash}")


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
