"""A conversation and its children. A *path* names one of them, from the top: `()` is the root."""

from collections.abc import Iterable, Iterator

from ..values.events import ChildStep, Event, RetryDue, ValueSet
from .state import WAITING, Call, State

Path = tuple[str, ...]


def nest(path: Path, events: Iterable[Event]) -> list[Event]:
    """The events of the child at `path`, as the root's log holds them. Values are the root's."""
    nested = list(events)
    for child in reversed(path):
        nested = [it if isinstance(it, ValueSet) else ChildStep(child, it) for it in nested]
    return nested


def unnest(event: Event) -> tuple[Path, Event]:
    path: Path = ()
    while isinstance(event, ChildStep):
        path, event = (*path, event.child), event.event
    return path, event


def at_path(state: State, path: Path) -> State | None:
    for name in path:
        if (child := state.child(name)) is None:
            return None
        state = child.state
    return state


def walk(state: State, path: Path = ()) -> Iterator[tuple[Path, State]]:
    """Each parent comes before its children."""
    yield path, state
    for name, child in state.each_child():
        yield from walk(child.state, (*path, name))


def own_call(state: State, id: str) -> Call | None:
    """The call with this id, or the one whose approval is now asked under it."""
    asked = (call for call in state.own_calls() if call.approval and call.approval.id == id)
    return state.call(id) or next(asked, None)


def find_call(state: State, id: str) -> tuple[Path, Call] | None:
    found = ((path, own_call(each, id)) for path, each in walk(state))
    return next(((path, call) for path, call in found if call), None)


def is_waiting(state: State) -> bool:
    """Whether its provider is down, or it has calls that wait and none that is at work."""
    if state.turn is None:
        return False
    is_any_waiting = state.turn.step.outage is not None or any(
        is_waiting(job.state) for _, job in state.jobs.children
    )
    for call in state.turn.calls.each():
        if call.status in WAITING or (call.child and is_waiting(call.child.state)):
            is_any_waiting = True
        elif call.status == "running":
            return False
    return is_any_waiting


def retries(state: State) -> list[Event]:
    """The events that have every postponed turn, at any depth, try again at once."""
    postponed = walk(state) if state.waits.is_postponed else ()
    paths = (path for path, each in postponed if each.turn and each.turn.retry_at is not None)
    return [event for path in paths for event in nest(path, [RetryDue()])]
