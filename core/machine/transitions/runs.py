"""The turn of an agent whose model is a program: its steps, their outcomes, and its failure.

A program may reply while calls are open. So each of its calls joins the history only as it ends,
together with its result, and the history is paired at every moment.
"""

from collections.abc import Sequence

from ...values import events as e
from ...values.frozen import copy_with
from ...values.messages import Message, ToolCall, ToolResult, from_tool, is_blank
from ...values.programs import WAITS, Inner, Outcome, Run, Status, Struck, signature
from ..state import Call, State, Step, Turn
from . import Impossible


def fitted(state: State, seed: str) -> State:
    """With a run if the turn's agent is a program. Open calls end as they began."""
    turn = state.turn
    if turn is None or turn.calls.count or (turn.run is None) == (state.config.program is None):
        return state
    if turn.run is not None:
        return copy_with(state, turn=copy_with(turn, run=None, halted=None))
    history = state.history  # the message is before the turn, if that carries on an import
    said = (history.items[at] for at in reversed(range(len(history.items))))
    argument = next((it.text for it in said if it.role == "user" and it.source != "loop"), "")
    return copy_with(state, turn=copy_with(turn, step=Step(), run=Run(argument, state.at, seed)))


def take_step(state: State, turn: Turn, run: Run, event: e.ModelReplied) -> State | Impossible:
    """The program's new calls, or its answer."""
    message, requests, guarded = event.message, event.message.tool_calls, event.guarded
    if message.role != ("tool_call" if requests else "assistant") or event.stop != "complete":
        return Impossible("a program's reply is its calls, or its whole answer")
    if impossible := _cannot_step(turn, run, event.seen):
        return impossible
    run, calls = _having_seen(run, event.seen), []
    for number, request in enumerate(requests, len(turn.made) - turn.counters.calls_before + 1):
        run, key = _with_call(run, request)
        calls.append(Call(request, key or f"{event.id}-{number}", number))
    if calls:
        made = turn.made.extend(requests)
        turn = copy_with(turn, run=run, calls=turn.calls.plus(calls), made=made)
        return copy_with(state, turn=turn)
    blocked = guarded.reason if guarded and guarded.action == "blocked" else None
    bill = turn.bill.plus(event.usage, event.cost)
    turn = copy_with(turn, run=run, step=Step(answer=message, blocked=blocked), bill=bill)
    return answered(copy_with(state, turn=turn), turn)


def answered(state: State, turn: Turn) -> State:
    """The answer joins the history last, once no call is open."""
    answer = turn.step.answer
    if answer is None or turn.calls.count or is_blank(answer):
        return state
    return copy_with(state, history=state.history.append(answer))


def _cannot_step(turn: Turn, run: Run, seen: int) -> Impossible | None:
    if turn.is_winding_down:
        return Impossible("the program has ended")
    return None if 0 <= seen <= len(run.outcomes) else Impossible(f"it has no outcome {seen}")


def _having_seen(run: Run, seen: int) -> Run:
    return copy_with(run, seen=seen, is_replayed=True, is_resumed=False, may_overlap=False)


def _with_call(run: Run, request: ToolCall) -> tuple[Run, str | None]:
    """One that is made afresh takes the place and the key of the one that was struck out."""
    for struck in run.struck:
        if signature(run.calls[struck.index]) == signature(request):
            others = tuple(it for it in run.struck if it is not struck)
            calls = run.calls.set(struck.index, request)
            return copy_with(run, calls=calls, struck=others), struck.key
    called = run.called if request.name in (*run.called, *WAITS) else (*run.called, request.name)
    return copy_with(run, calls=run.calls.extend((request,)), called=called), None


def note_step(state: State, turn: Turn, run: Run, event: e.ProgramRan) -> State | Impossible:
    if impossible := _cannot_step(turn, run, event.seen):
        return impossible
    calls, unasked = turn.calls, set(event.unasked)
    if event.unasked != run.unasked:
        calls = calls.changed(lambda it: _marked(it, it.request.id in unasked))
    run = copy_with(
        _having_seen(run, event.seen),
        readings=run.readings.extend(event.readings),
        unasked=event.unasked,
        returned_json=event.returned_json,
        undelivered=(*run.undelivered, *event.undelivered),
        unseen=(*run.unseen, *(id for id in event.unasked if id not in calls)),
    )
    return copy_with(state, turn=copy_with(turn, run=run, calls=calls))


def _marked(call: Call, is_unasked: bool) -> Call:
    return call if call.is_unasked == is_unasked else copy_with(call, is_unasked=is_unasked)


def take_outcome(
    state: State, turn: Turn, run: Run, call: Call, event: e.ToolFinished, told: ToolResult
) -> State:
    """`told` is the result as a model would be given it."""
    status = status_of(call, event)
    key = call.key if _may_be_made_afresh(state, call, event, status) else None
    edit = call.request.arguments_json if call.before_edit else None
    outcome = Outcome(status, event.result, state.at, event.ran_at, edit, key)
    turn = copy_with(
        turn,
        calls=turn.calls.without(call.request.id),
        run=copy_with(run, outcomes=run.outcomes.extend((outcome,))),
    )
    history = state.history.append(Message("tool_call", (call.as_asked,)), from_tool(told))
    return answered(copy_with(state, history=history, turn=turn), turn)


def note_inner(state: State, within: str, calls: Sequence[ToolCall]) -> State:
    """These were asked for inside the call with this id. The program may have to look at them."""
    if state.turn is None or (run := state.turn.run) is None:
        return state
    inner = run.inner.extend(tuple([Inner(within, call) for call in calls]))
    may_overlap = run.may_overlap or any(call.name in run.called for call in calls)
    run = copy_with(run, inner=inner, may_overlap=may_overlap)
    return copy_with(state, turn=copy_with(state.turn, run=run))


def status_of(call: Call, event: e.ToolFinished) -> Status:
    if call.status == "denied":
        return "denied"
    if not event.result.is_error:
        return "done"
    if event.outcome == "unknown" or event.result.is_lost:
        return "unknown"
    return "failed" if event.outcome == "ran" else "not_run"


def _may_be_made_afresh(state: State, call: Call, event: e.ToolFinished, status: Status) -> bool:
    """If it had no effect, or may have one twice. A denial and a wait's timeout are answers."""
    if call.request.name in WAITS:
        return status in ("not_run", "unknown")
    tool = state.tool_of(call)
    return status in ("failed", "not_run") or (
        status != "denied" and bool(tool and tool.repeatable)
    )


def halt(state: State, turn: Turn, event: e.ProgramFailed) -> State | Impossible:
    if turn.is_winding_down:
        return Impossible("the turn has its answer, or has failed already")
    run = turn.run
    if run is not None and (id := event.call_id) is not None:
        cause = [it for it in run.outcomes if it.result.call_id == id and it.retry_key is not None]
        abandoned = dict.fromkeys((*run.abandoned, *(event.handled_by if cause else ())))
        run = copy_with(_struck_out(run, cause), abandoned=tuple(abandoned))
        if id in run.undelivered:  # mended code may read it after all
            undelivered = tuple(it for it in run.undelivered if it != id)
            run = copy_with(run, undelivered=undelivered, unseen=(*run.unseen, id))
    return copy_with(state, turn=copy_with(turn, run=run, halted=event.problem))


def resumed(run: Run) -> Run:
    return copy_with(run, is_resumed=True)


def reopened(run: Run) -> Run:
    """The calls that were closed with its turn never reached the program, and are made afresh."""
    closed = [it for it in run.outcomes[max(run.seen, 0) :] if it.status == "not_run"]
    return resumed(_struck_out(run, closed))


def _struck_out(run: Run, outcomes: list[Outcome]) -> Run:
    keys = {it.result.call_id: it.retry_key for it in outcomes if it.retry_key is not None}
    new = {Struck(at, keys[call.id]) for at, call in enumerate(run.calls) if call.id in keys}
    return copy_with(run, struck=tuple(sorted({*run.struck, *new}, key=lambda it: it.index)))
