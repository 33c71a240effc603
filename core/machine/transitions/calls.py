"""A call's way from `new` to `finished`, in its turn or in the background."""

from collections.abc import Callable

from attrs import evolve

from ...context.history import History
from ...values import events as e
from ...values import results
from ...values.exchange import NO_BILL
from ...values.frozen import EMPTY, copy_with
from ...values.jsontext import is_object
from ...values.messages import (
    ToolCall,
    ToolResult,
    digest,
    digest_of_result,
    from_tool,
    said,
    with_checked,
)
from .. import tree
from ..state import WAITING, Approval, Background, Call, Child, Setup, State, Turn
from . import Impossible
from .turns import add_to_bill, add_to_totals


def advance(state: State, event: e.CallEvent) -> State | Impossible:
    match event:
        case e.ToolStarted():
            return _start(state, event)
        case e.ToolFinished():
            return _finish(state, event)
        case e.CallScreened():
            return _screen(state, event)
        case e.CallApproved() | e.CallDenied():
            return judge(state, event)
        case e.CallBackgrounded():
            return _send_to_background(state, event)
        case e.CallDeferred():
            return _defer(state, event)
        case e.CallResolved():
            return _resolve(state, event)
        case _:
            return Impossible("it is no event of a call")


def put(state: State, call: Call) -> State:
    """The state with this version of one of its calls."""
    if call.background is not None or (turn := state.turn) is None:
        return copy_with(state, background=state.background | {call.request.id: call})
    calls, has_waits = turn.calls | {call.request.id: call}, call.status in WAITING
    return copy_with(
        state, turn=copy_with(turn, calls=calls, has_waits=turn.has_waits or has_waits)
    )


def _screen(state: State, event: e.CallScreened) -> State | Impossible:
    call = state.call(event.call_id)
    if call is None or not (call.status == "new" or call.needs_recheck):
        return Impossible(f"call {event.call_id!r} is not new")
    if not all(text is None or is_object(text) for text in (event.arguments, event.checked)):
        return Impossible("arguments are a JSON object")
    request = with_checked(_with_arguments(call.request, event.arguments), event.checked)
    approval, due_at = call.approval, call.due_at
    if approval is not None:
        approval = copy_with(approval, id=event.new_id or approval.id, needs_recheck=False)
    if event.needs_approval and (approval is None or event.new_id):
        approval = approval or Approval(request.id)
        tool = state.tool_of(call)
        timeout = tool.approval_timeout if tool else None
        due_at = None if timeout is None else state.at + round(timeout * 1000)
    is_approved = call.status == "cleared" and not event.new_id  # its id cannot be approved twice
    status = "awaiting" if event.needs_approval and not is_approved else "cleared"
    call = copy_with(call, is_guarded=call.is_guarded or event.guarded is not None)
    return put(
        state, copy_with(call, request=request, status=status, approval=approval, due_at=due_at)
    )


def _with_arguments(request: ToolCall, arguments: str | None) -> ToolCall:
    return request if arguments is None else evolve(request, arguments=arguments, checked_json=None)


def judge(state: State, event: e.CallApproved | e.CallDenied) -> State | Impossible:
    call = tree.own_call(state, event.call_id)
    approval = call.approval if call and call.status == "awaiting" else None
    if call is None or approval is None or approval.id != event.call_id:
        return Impossible(f"call {event.call_id!r} is not awaiting approval")
    request, status = call.request, "cleared"
    if isinstance(event, e.CallDenied):
        approval, status = copy_with(approval, denial=event.reason), "denied"
    elif event.arguments is not None:
        if not is_object(event.arguments):
            return Impossible("arguments are a JSON object")
        request = _with_arguments(request, event.arguments)
        approval = copy_with(approval, is_edited=True, needs_recheck=True)
        call = copy_with(call, is_guarded=False)
    return put(
        state, copy_with(call, request=request, status=status, approval=approval, due_at=None)
    )


def _start(state: State, event: e.ToolStarted) -> State | Impossible:
    call = state.call(event.call_id)
    if call is None or call.status not in ("new", "cleared", "interrupted"):
        return Impossible(f"call {event.call_id!r} is not ready to start")
    return put(state, copy_with(call, status="running", attempts=call.attempts + 1))


def _defer(state: State, event: e.CallDeferred) -> State | Impossible:
    call = state.call(event.call_id)
    if call is None or not state.is_running_tool(call):
        return Impossible(f"call {event.call_id!r} is not running")
    due_at = None if event.timeout_ms is None else state.at + event.timeout_ms
    return put(state, copy_with(call, status="deferred", due_at=due_at))


def _resolve(state: State, event: e.CallResolved) -> State | Impossible:
    call = state.call(event.result.call_id)
    if call is None or not state.can_resolve(call):
        return Impossible(f"call {event.result.call_id!r} is not waiting for a result")
    return put(state, copy_with(call, resolution=event))


def _send_to_background(state: State, event: e.CallBackgrounded) -> State | Impossible:
    id, turn = event.result.call_id, state.turn
    call = turn.calls.get(id) if turn else None
    tool = state.tool_of(call) if call and call.status in ("awaiting", "cleared") else None
    if turn is None or call is None or tool is None:
        return Impossible(f"call {id!r} has not been screened in this turn")
    state = put(
        state, copy_with(call, background=Background(state.config.name, tool, state.config.guards))
    )
    return _answer(state, turn, call, event.result)


def _finish(state: State, event: e.ToolFinished) -> State | Impossible:
    id = event.result.call_id
    call = state.call(id)
    if call is None or call.status == "finished":
        return Impossible(f"call {id!r} is not open")
    if event.outcome == "ran" and call.status != "running" and call.resolution is None:
        return Impossible(f"call {id!r} is not running")
    if state.children and (child := state.children.get(e.child_of(id))):
        if child.state.turn is not None:
            return Impossible(f"the subagent of call {id!r} has not ended")
        others = {name: it for name, it in state.children.items() if it is not child}
        state = copy_with(state, children=others)
    elif event.usage.total_tokens:  # of a subagent that ran outside this log
        state = add_to_bill(state, event.usage)
    result = event.result
    if call.approval and call.approval.is_edited and not _is_answer(state, call.request, result):
        result = results.after_edit(result, call.request)
    if event.outcome == "unknown":
        state = note_uncertain(state, call, call.request)
        call = state.call(id) or call
    if call.background is not None or state.turn is None:
        background = copy_with(call.background, result=result)
        return put(state, copy_with(call, status="finished", due_at=None, background=background))
    return _answer(state, state.turn, call, result)


def _is_answer(state: State, request: ToolCall, result: ToolResult) -> bool:
    tool = state.config.tool(request.name)
    return tool is not None and tool.final and not result.is_error


def note_uncertain(state: State, call: Call, uncertain: ToolCall) -> State:
    """`uncertain`, which is `call` or one that its subagent made, has an unknown outcome."""
    if (background := call.background) is not None:
        background = copy_with(background, uncertain=(*background.uncertain, uncertain))
        return put(state, copy_with(call, background=background))
    assert state.turn is not None
    turn = copy_with(state.turn, uncertain=(*state.turn.uncertain, uncertain))
    return copy_with(state, turn=turn)


def _answer(state: State, turn: Turn, call: Call, result: ToolResult) -> State:
    """The model has its result for this call. With the last of them, all join the history."""
    if len(turn.calls) > 1:
        calls = turn.calls.copy()
        del calls[call.request.id]
        turn = copy_with(turn, calls=calls, results=turn.results.extend(((call.number, result),)))
        return copy_with(state, turn=turn)
    in_order = sorted([*turn.results, (call.number, result)])  # no two have one number
    if state.config.max_repeats:
        turn = _count_repeats(turn, [each for _, each in in_order])
    history = state.history.append(*[from_tool(each) for _, each in in_order])
    if history.held:  # they would come between a final tool's result and the answer that it is
        made = zip(turn.made[len(turn.made) - len(in_order) :], in_order, strict=True)
        is_over = any(_is_answer(state, request, each) for request, (_, each) in made)
        history = history if is_over else history.release_held()
    return copy_with(
        state, history=history, turn=copy_with(turn, calls={}, results=EMPTY, has_waits=False)
    )


def _count_repeats(turn: Turn, answers: list[ToolResult]) -> Turn:
    repeated, repeats = turn.counters.repeated, turn.counters.repeats
    for call, result in zip(turn.made[len(turn.made) - len(answers) :], answers, strict=True):
        arguments = call.arguments_json if call.arguments_error else call.arguments
        made = digest([call.name, arguments, digest_of_result(result)])
        repeated, repeats = made, repeats + 1 if made == repeated else 1
    return copy_with(turn, counters=copy_with(turn.counters, repeated=repeated, repeats=repeats))


def take_over(state: State, now: int) -> State:
    """The tools that were running, at any depth, went with their driver. Subagents go on."""
    for call in list(state.own_calls()):
        if state.is_running_tool(call):
            state = put(state, copy_with(call, status="interrupted"))
    children = {
        name: copy_with(child, state=take_over(child.state, now), since=now)
        for name, child in state.children.items()
    }
    return copy_with(state, children=children)


# A child's start, and each of its steps as its parent sees it.


# A child has one turn and no inbox, and shares its root's driver.
_ROOT_ONLY = (
    *(e.InputQueued, e.InputScheduled, e.MessageAdded, e.CallBackgrounded, e.ReplyDiscarded),
    *(e.DriverStarted, e.Paused, e.Resumed, e.ClientToolsSet, e.Redacted),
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


def advance_child(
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
