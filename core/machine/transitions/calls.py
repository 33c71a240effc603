"""A call's way from `new` to `finished`, in its turn or in the background, and a child's steps."""

from collections.abc import Callable
from typing import cast

from attrs import evolve

from ...context.history import History
from ...values import events as e
from ...values import results
from ...values.exchange import NO_BILL
from ...values.frozen import EMPTY, copy_with
from ...values.jsontext import is_object
from ...values.messages import (
    Message,
    Text,
    ToolCall,
    ToolResult,
    digest,
    digest_of_result,
    from_tool,
    with_checked,
)
from .. import tree
from ..policy.repeats import forms_of, is_provider_down
from ..state import (
    NO_CALLS,
    WAITING,
    Approval,
    Background,
    Call,
    Child,
    Counters,
    Setup,
    State,
    Turn,
)
from . import Impossible, runs
from .turns import add_to_bill, add_to_totals, reopen_turn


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
        return copy_with(state, background=state.background.put(call))
    has_waits = turn.has_waits or call.status in WAITING or call.child is not None
    return copy_with(state, turn=copy_with(turn, calls=turn.calls.put(call), has_waits=has_waits))


def with_each(state: State, change: Callable[[Call], Call]) -> State:
    """The state with `change` applied to each of its own calls."""
    if (turn := state.turn) is not None and turn.calls:
        state = copy_with(state, turn=copy_with(turn, calls=turn.calls.changed(change)))
    if state.background:
        state = copy_with(state, background=state.background.changed(change))
    return state


def _screen(state: State, event: e.CallScreened) -> State | Impossible:
    call = state.call(event.call_id)
    if call is None or call.status not in ("new", "awaiting", "cleared"):
        return Impossible(f"call {event.call_id!r} is not waiting to start")
    if call.status == "awaiting" and not event.needs_approval:
        return Impossible(f"call {event.call_id!r} awaits a verdict")
    if not all(
        it is None or is_object(it) for it in (event.arguments, event.checked, event.proposed)
    ):
        return Impossible("arguments are a JSON object")
    request = with_checked(_with_arguments(call.request, event.arguments), event.checked)
    proposed = call.proposed or (None if event.arguments is None else call.request)
    if proposed is not None and event.proposed is not None:
        proposed = with_checked(proposed, event.proposed)
    approval, due_at = call.approval, call.due_at
    # An id cannot be approved twice.
    is_approved = approval is not None and call.status == "cleared" and not event.new_id
    if approval is not None:
        approval = copy_with(approval, id=event.new_id or approval.id, needs_recheck=False)
    if event.needs_approval and (approval is None or event.new_id):
        approval = copy_with(approval or Approval(request.id), warned_of=event.repeats)
        tool = state.tool_of(call)
        timeout = tool.approval_timeout if tool else None
        due_at = None if timeout is None else state.at + round(timeout * 1000)
    if (background := call.background) is not None:
        background = copy_with(background, forms=forms_of(request, background.tool))
    screened = copy_with(
        call,
        request=request,
        proposed=proposed,
        status="awaiting" if event.needs_approval and not is_approved else "cleared",
        approval=approval,
        screened_in=state.epoch,
        repeats=event.repeats,
        due_at=due_at,
        background=background,
    )
    return put(state, screened)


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
        call = copy_with(call, before_edit=call.as_asked, proposed=None, repeats=())
    call = copy_with(call, request=request, status=status, approval=approval)
    return put(state, copy_with(call, screened_in=0, due_at=None))


def _start(state: State, event: e.ToolStarted) -> State | Impossible:
    call = state.call(event.call_id)
    if call is None or call.status not in ("new", "cleared", "interrupted"):
        return Impossible(f"call {event.call_id!r} is not ready to start")
    return put(state, copy_with(call, status="running", attempts=call.attempts + 1))


def _defer(state: State, event: e.CallDeferred) -> State | Impossible:
    call = state.call(event.call_id)
    if call is None or not call.is_running_tool:
        return Impossible(f"call {event.call_id!r} is not running")
    due_at = None if event.timeout_ms is None else state.at + event.timeout_ms
    return put(state, copy_with(call, status="deferred", due_at=due_at))


def _resolve(state: State, event: e.CallResolved) -> State | Impossible:
    call = state.call(event.result.call_id)
    if call is None or not call.can_resolve:
        return Impossible(f"call {event.result.call_id!r} is not waiting for a result")
    return put(state, copy_with(call, resolution=copy_with(event, seq=state.seq)))


def _send_to_background(state: State, event: e.CallBackgrounded) -> State | Impossible:
    id, turn = event.result.call_id, state.turn
    call = turn.calls.find(id) if turn else None
    tool = state.tool_of(call) if call and call.status in ("awaiting", "cleared") else None
    if turn is None or turn.run or call is None or tool is None:
        return Impossible(f"call {id!r} has not been screened in this turn")
    config = state.config
    background = Background(config.name, tool, config.guards, forms_of(call.request, tool))
    state = copy_with(
        state, background=state.background.plus([copy_with(call, background=background)])
    )
    return _answer(state, turn, call, event.result)


def _finish(state: State, event: e.ToolFinished) -> State | Impossible:
    id = event.result.call_id
    call = state.call(id)
    if call is None or call.status == "finished":
        return Impossible(f"call {id!r} is not open")
    if event.outcome == "ran" and call.status != "running" and call.resolution is None:
        return Impossible(f"call {id!r} is not running")
    if call.child is not None:
        if call.child.state.turn is not None:
            return Impossible(f"the subagent of call {id!r} has not ended")
    elif event.usage.total_tokens:  # of a subagent that ran outside this log
        state = add_to_bill(state, event.usage)
    result = event.result
    if call.approval and call.approval.is_edited and not _is_answer(state, call.request, result):
        result = results.after_edit(result, call.request)
    if event.outcome == "unknown":
        state = note_uncertain(state, call, call.request)
        call = state.call(id) or call
    if call.background is not None or state.turn is None:
        background = copy_with(call.background, result=result, outcome=event.outcome)
        ended = copy_with(call, status="finished", due_at=None, background=background, child=None)
        return put(state, ended)
    turn = state.turn
    if turn.run is not None:
        state = runs.take_outcome(state, turn, turn.run, call, event, result)
    else:
        state = _answer(state, turn, call, result)
    return runs.fitted(state, event.id)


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
    if turn.calls.count > 1:
        calls = turn.calls.without(call.request.id)
        turn = copy_with(turn, calls=calls, results=turn.results.extend(((call.number, result),)))
        return copy_with(state, turn=turn)
    in_order = [result]
    if turn.results is not EMPTY:  # no two have one number
        in_order = [each for _, each in sorted([*turn.results, (call.number, result)])]
    if state.setup.config.max_repeats:
        turn = _count_repeats(turn, in_order)
    history = state.history.append(*map(from_tool, in_order))
    if history.held:  # they would come between a final tool's result and the answer that it is
        made = zip(turn.made[len(turn.made) - len(in_order) :], in_order, strict=True)
        is_over = any(_is_answer(state, request, each) for request, each in made)
        history = history if is_over else history.release_held()
    return copy_with(
        state, history=history, turn=copy_with(turn, calls=NO_CALLS, results=EMPTY, has_waits=False)
    )


def _count_repeats(turn: Turn, answers: list[ToolResult]) -> Turn:
    repeated, repeats = turn.counters.repeated, turn.counters.repeats
    for call, result in zip(turn.made[len(turn.made) - len(answers) :], answers, strict=True):
        arguments = call.arguments_json if call.arguments_error else call.arguments
        made = digest([call.name, arguments, digest_of_result(result)])
        repeated, repeats = made, repeats + 1 if made == repeated else 1
    return copy_with(turn, counters=copy_with(turn.counters, repeated=repeated, repeats=repeats))


def take_over(state: State, epoch: int, token: str, now: int) -> State:
    """The tools that were running, at any depth, went with their driver. Children go on."""

    def taken(child: Child) -> Child:
        return copy_with(child, state=take_over(child.state, epoch, token, now), since=now)

    def interrupted(call: Call) -> Call:
        return copy_with(call, status="interrupted") if call.is_running_tool else call

    state = _with_children(with_each(state, interrupted), taken)
    if (turn := state.turn) is not None and turn.run is not None:
        state = copy_with(state, turn=copy_with(turn, run=copy_with(turn.run, is_replayed=False)))
    return copy_with(state, epoch=epoch, token=token)


def _with_children(state: State, change: Callable[[Child], Child]) -> State:
    for name, child in list(state.each_child()) if state.may_wait else ():
        state = _with_child(state, name, change(child))
    return state


def _with_child(state: State, name: str, child: Child) -> State:
    if (call := state.call(e.served_call(name) or "")) is not None:
        return put(state, copy_with(call, child=child))
    children = dict(state.jobs.children) | {name: child}
    return copy_with(state, jobs=copy_with(state.jobs, children=tuple(sorted(children.items()))))


# A child has one turn and no inbox, and shares its root's driver.
_ROOT_ONLY = (
    *(e.InputQueued, e.InputScheduled, e.MessageAdded, e.CallBackgrounded, e.ReplyDiscarded),
    *(e.DriverStarted, e.Paused, e.Resumed, e.ClientToolsSet, e.Redacted, e.Signalled),
)


def start(state: State, event: e.ChildStarted) -> State | Impossible:
    name, chunk, earlier = event.child, event.chunk, state.child(event.child)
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
        epoch=state.epoch,
        token=state.token,
        setup=Setup(config=event.config, agent=event.config.name, restarted_seq=state.seq),
        turn=Turn(1, 0, state.at),
        turns_begun=1,
        history=History().append(Message("user", (Text(event.prompt), *event.attachments))),
    )
    child = Child(
        runs.fitted(begun, event.id), chunk, earlier.bill if earlier else NO_BILL, since=state.at
    )
    return _with_child(state, name, child)


def advance_child(
    state: State, wrapper: e.ChildStep, apply: Callable[[State, e.Event], State | Impossible]
) -> State | Impossible:
    child = state.child(wrapper.child)
    if child is None or child.state.turn is None:
        return Impossible(f"no child named {wrapper.child!r} is running")
    if isinstance(wrapper.event, _ROOT_ONLY):
        return Impossible("it cannot happen in a child")
    after = apply(child.state, copy_with(wrapper.event, id=wrapper.id, at=wrapper.at))
    if isinstance(after, Impossible):
        return after
    path, event = tree.unnest(wrapper)
    # The attempt with which an outage begins is no work of its own either.
    has_waited = tree.is_waiting(after if isinstance(event, e.ModelFailed) else child.state)
    worked_ms = 0 if has_waited else max(state.at - child.since, 0)
    child = copy_with(child, state=after, worked_ms=child.worked_ms + worked_ms, since=state.at)

    # What the parent shares in, however deep it happened.
    call = state.call(e.served_call(wrapper.child) or "")
    if isinstance(event, e.ModelReplied | e.ModelFailed):
        child = copy_with(child, bill=child.bill.plus(event.billed, event.cost))
        add = add_to_totals if call and call.background else add_to_bill
        state = add(state, event.billed, event.cost)
    elif call and isinstance(event, e.ToolFinished) and event.outcome == "unknown":
        maker = tree.at_path(state, path)
        lost = maker.call(event.result.call_id) if maker else None
        assert lost is not None  # or the event would have been rejected
        state = note_uncertain(state, call, lost.request)
    if call and isinstance(event, e.ModelReplied):
        state = runs.note_inner(state, call.request.id, event.message.tool_calls)
    return _with_child(state, wrapper.child, child)


def resume(state: State, now: int) -> State:
    """At any depth: a halted turn goes on, and the wait was none of the children's own work."""
    turn = state.turn
    is_halted = turn is not None and turn.halted is not None

    def resumed(child: Child) -> Child:
        below = child.state
        if is_halted and is_provider_down(below):
            below = cast(State, reopen_turn(below))
        return copy_with(child, state=resume(below, now), since=now)

    if turn is not None and (turn.run or is_halted):
        if not turn.calls:
            turn = copy_with(turn, counters=Counters(len(turn.made), turn.bill))
        run = turn.run and runs.resumed(turn.run)
        state = copy_with(state, turn=copy_with(turn, run=run, halted=None))
    return _with_children(state, resumed)
