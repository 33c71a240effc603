"""Promise 1: every request is valid."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from turnfold.core.machine import tree
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message

from .steps import Breach, Step


def unpaired(messages: Iterable[Message]) -> Iterator[str]:
    """Every way in which the calls of a request lack exactly one result, in call order."""
    waiting: list[str] = []
    seen: set[str] = set()
    for message in messages:
        if (result := message.tool_result) is not None:
            if waiting[:1] != [result.call_id]:
                yield f"the result of {result.call_id!r} is out of place"
            waiting = [id for id in waiting if id != result.call_id]
            continue
        yield from (f"call {id!r} has no result straight after it" for id in waiting)
        waiting = [call.id for call in message.tool_calls]
        for id in waiting:
            if id in seen:
                yield f"the call id {id!r} is used twice"
            seen.add(id)
    yield from (f"call {id!r} has no result" for id in waiting)


def requests_are_paired(steps: Iterable[Step]) -> Iterator[Breach]:
    return ((step.logged, how) for step in steps for how in unpaired(step.sent))


def calls_are_answered(events: Iterable[e.Event]) -> Iterator[Breach]:
    open_calls: dict[tree.Path, list[str]] = defaultdict(list)
    in_background: list[str] = []
    makers: dict[str, tree.Path] = {}
    for logged in events:
        path, event = tree.unnest(logged)
        match event:
            case e.ToolFinished(result) | e.CallBackgrounded(result):
                id = result.call_id
                holder = in_background if id in in_background and not path else open_calls[path]
                if id not in holder:
                    yield logged, f"{id!r} is no open call"
                    continue
                holder.remove(id)
                if isinstance(event, e.CallBackgrounded):
                    in_background.append(id)
                if left := open_calls.pop((*path, e.child_of(id)), None):
                    yield logged, f"its subagent's calls {left} have no result"
            case e.ModelCalled() | e.TurnEnded() | e.Steered() | e.Nudged() | e.Answered():
                if open_calls[path]:
                    yield logged, f"the calls {open_calls[path]} have no result"
                calls = event.message.tool_calls if isinstance(event, e.ModelReplied) else ()
                open_calls[path] = [call.id for call in calls]
                for id in open_calls[path]:
                    if makers.setdefault(id, path) != path:
                        yield logged, f"another agent of this log has used the call id {id!r}"
            case e.ChildStarted(child):
                open_calls.pop((*path, child), None)
            case e.Reset() | e.Ended() | e.Forked() if in_background:
                yield logged, f"the background calls {in_background} have no result"
                in_background = []
