"""A child's start, and each of its steps as its parent sees it."""

from collections.abc import Callable

from turnfold.core.context.history import History
from turnfold.core.values import events as e
from turnfold.core.values.copying import copy_with
from turnfold.core.values.exchange import NO_BILL
from turnfold.core.values.messages import said

from .. import tree
from ..state import Child, Setup, State, Turn
from . import Impossible
from .calls import note_uncertain
from .turns import add_to_bill, add_to_totals

# A child has one turn and no inbox, and shares its root's driver.
_ROOT_ONLY = (
    *(e.InputQueued, e.InputScheduled, e.MessageAdded, e.CallBackgrounded, e.ReplyDiscarded),
    *(e.DriverStarted, e.Paused, e.Resumed, e.ClientToolsSet),
)


def start(state: State, event: e.ChildStarted) -> State | Impossible:
    name, chunk, earlier = event.child, event.chunk, state.children.get(event.child)
    if (call_id := e.served_call(name)) is not None:
        call = state.call(call_id)
        if call is None or call.status != "running" or earlier or chunk:
            return Impossible(f"call {call_id!r} is not waiting for a subagent")
    elif name not in (e.SUMMARY, e.DISTILLER) or chunk is None:
        return Impossible(f"{name!r} names no child, or it has no chunk to read")
    if not event.config.models:
        return Impossible("an agent needs a model")
    begun = State(
        seq=1,
        at=state.at,
        setup=Setup(config=event.config, agent=event.config.name, restarted_seq=state.seq),
        turn=Turn(1, 0, state.at),
        turns_begun=1,
        history=History().append(said("user", event.prompt)),
    )
    child = Child(begun, chunk, earlier.bill if earlier else NO_BILL, since=state.at)
    return copy_with(state, children=state.children | {name: child})


def advance(
    state: State, wrapper: e.ChildStep, apply: Callable[[State, e.Event], State | Impossible]
) -> State | Impossible:
    child = state.children.get(wrapper.child)
    if child is None or child.state.turn is None:
        return Impossible(f"no child named {wrapper.child!r} is running")
    if isinstance(wrapper.event, _ROOT_ONLY):
        return Impossible("it cannot happen in a child")
    after = apply(child.state, copy_with(wrapper.event, id=wrapper.id, at=wrapper.at))
    if isinstance(after, Impossible):
        return after
    worked_ms = 0 if tree.is_waiting(child.state) else max(state.at - child.since, 0)
    child = copy_with(child, state=after, worked_ms=child.worked_ms + worked_ms, since=state.at)

    # What the parent shares in, however deep it happened.
    call = state.call(e.served_call(wrapper.child) or "")
    path, event = tree.unnest(wrapper)
    if isinstance(event, e.ModelReplied | e.ModelFailed):
        child = copy_with(child, bill=child.bill.plus(event.billed, event.cost))
        add = add_to_totals if call and call.background else add_to_bill
        state = add(state, event.billed, event.cost)
    elif call and isinstance(event, e.ToolFinished) and event.outcome == "unknown":
        maker = tree.at_path(state, path)
        lost = maker.call(event.result.call_id) if maker else None
        assert lost is not None  # or the event would have been rejected
        state = note_uncertain(state, call, lost.request)
    return copy_with(state, children=state.children | {wrapper.child: child})


def restart_clocks(state: State, now: int) -> State:
    """The time that has passed since their last events was not the children's own work."""
    children = {
        name: copy_with(child, state=restart_clocks(child.state, now), since=now)
        for name, child in state.children.items()
    }
    return copy_with(state, children=children)
