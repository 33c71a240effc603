"""The transitions that reshape the history, or how it is sent."""

from collections.abc import Iterable

from attrs import evolve

from turnfold.core.context import shortening
from turnfold.core.context.history import History, Prefix
from turnfold.core.context.pairing import is_paired
from turnfold.core.values import events as e
from turnfold.core.values.copying import copy_with
from turnfold.core.values.exchange import Bill, Usage
from turnfold.core.values.json_object import NO_VALUES, JsonObject
from turnfold.core.values.jsontext import is_object, parse
from turnfold.core.values.messages import Message, from_tool
from turnfold.core.values.vector import EMPTY

from ..state import State, Totals, Turn, Upkeep
from . import Impossible
from .inputs import without_jobs
from .turns import add_to_bill

_WITHDRAWN_RESULT = "The call was answered, but the provider would not take its result."


def note(state: State, **changes: object) -> State:
    return copy_with(state, upkeep=copy_with(state.upkeep, **changes))


def withdraw(state: State, event: e.Withdrawn) -> State | Impossible:
    length = state.history.length
    stop = length if event.stop is None else event.stop
    if not 0 <= event.start < stop <= length:
        return Impossible(f"the history has no position {event.start}")
    history = _without(state.history, event.positions(length))
    history = copy_with(history, accepted=stop, has_withdrawn=True)
    return copy_with(state, history=history.edited(state.seq))


def _without(history: History, positions: Iterable[int]) -> History:
    withdrawn = set(positions)
    sent = history.sent(min(withdrawn, default=history.length), history.length)
    gone = {at: _in_place_of(it) for at, it in sent if at in withdrawn and it.role != "tool_call"}
    history = history.substitute(gone)
    return copy_with(history, withdrawn=tuple(sorted(withdrawn.union(history.withdrawn))))


def _in_place_of(withdrawn: Message) -> Message | None:
    """Calls and results stay, so that the model knows what has already been done."""
    if result := withdrawn.tool_result:
        return from_tool(evolve(result, content=_WITHDRAWN_RESULT, attachments=()))
    return None


def shorten_results(state: State, turn: Turn, event: e.ResultsShortened) -> State | Impossible:
    shorter = shortening.shortened(state.history, event)
    if not shorter:
        return Impossible("no result there would be any shorter")
    return copy_with(
        state,
        history=state.history.substitute(shorter).edited(state.seq),
        setup=copy_with(state.setup, has_shortened_results=True),
        turn=copy_with(turn, step=copy_with(turn.step, fault=None)) if _overflowed(turn) else turn,
    )


def _overflowed(turn: Turn) -> bool:
    return turn.step.fault is not None and turn.step.fault.nature == "overflow"


def can_cut_at(state: State, position: int) -> bool:
    """Whether a summary may cover the history before `position`."""
    history = state.history
    if not history.evicted < position <= history.length:
        return False
    before, *after = history.between(position - 1, position + 1)
    if any(each.role == "tool_result" for each in after):
        return False
    if state.turn is None or position <= state.turn.start:
        return True
    return before.role == "tool_result" and bool(after)  # between two steps of the running turn


def note_summary(state: State, event: e.Summarized | e.SummaryFailed) -> State | Impossible:
    problem = event.problem if isinstance(event, e.SummaryFailed) else None
    if isinstance(event, e.Summarized):
        if not event.text.strip() or not can_cut_at(state, event.upto):
            return Impossible(f"the summary is empty, or the history cannot be cut at {event.upto}")
        history = state.history.evict(event.upto, event.text, _pinned(state, event.upto))
        history = copy_with(history, readable=shortening.still_read(state.history, event.upto))
        state = copy_with(state, history=history.edited(state.seq))
    if (turn := state.turn) is not None:
        overflowed, failed_at = _overflowed(turn), turn.steps if problem else None
        fault = None if overflowed and problem is None else turn.step.fault
        turn = copy_with(
            turn,
            step=copy_with(turn.step, overflow_handled=overflowed, fault=fault),
            allowance=copy_with(turn.allowance, summary_tried=True, summary_failed_at=failed_at),
        )
    state = note(copy_with(state, turn=turn), compact_upto=0, summary_problem=problem)
    return _end_job(state, e.SUMMARY, event.usage)


def _pinned(state: State, upto: int) -> tuple[Message, ...]:
    """What the running turn was asked before `upto`. It is kept word for word."""
    turn, history = state.turn, state.history
    if turn is None:
        return ()
    sent = (message for _, message in history.sent(turn.start, upto))
    asked = (message for message in sent if message.role == "user" and message.source != "loop")
    return (*(history.pinned if turn.start < history.evicted else ()), *asked)


def note_distilled(state: State, event: e.Distilled) -> State | Impossible:
    done = state.upkeep.distilled_upto
    if not done <= event.upto <= state.history.length:
        return Impossible(f"the history has no undistilled position {event.upto}")
    state = note(state, distilled_upto=done if event.problem else event.upto, turns_undistilled=0)
    return _end_job(state, e.DISTILLER, event.usage)


def _end_job(state: State, child: str, usage: Usage) -> State:
    """A child's tokens were counted as it went. Those of a job done outside the log were not."""
    return without_jobs(state if child in state.children else add_to_bill(state, usage))


def reset(state: State) -> State:
    """Start afresh. The ledger stays, so that a late retry is known."""
    return State(
        seq=state.seq,
        at=state.at,
        epoch=state.epoch,
        setup=copy_with(
            state.setup,
            values=NO_VALUES,
            found_tools=(),
            has_shortened_results=False,
            restarted_seq=state.seq,
        ),
        turns_begun=state.turns_begun,
        upkeep=Upkeep(window_tokens=state.upkeep.window_tokens),
        totals=Totals(started_at=state.at),
        ledger=state.ledger,
        snapshot_seq=state.snapshot_seq,
    )


def restore(state: State, event: e.Imported) -> State | Impossible:
    if not is_paired(event.messages):
        return Impossible("the calls and results of the messages do not pair up")
    if not (is_object(event.state) and is_object(event.metadata)):
        return Impossible("state and metadata must be JSON objects")
    if state.background:
        return Impossible("calls are open in the background")
    roles, counts = [message.role for message in event.messages], event.analytics
    starts = (at for at, role in enumerate(roles) if role == "user" and roles[at - 1] != "user")
    withdrawn = (at for at in event.withdrawn if 0 <= at < len(roles))
    fresh = reset(state)
    return copy_with(
        fresh,
        inbox=state.inbox,
        timers=state.timers,
        history=copy_with(
            _without(History().append(*event.messages), withdrawn),
            turn_starts=EMPTY.extend(tuple(starts)),
            accepted=len(roles),
            prefix=Prefix(signed_from=0 if event.same_prefix else len(roles)),
        ),
        setup=copy_with(
            fresh.setup,
            imported_system=event.system,
            values=JsonObject.of(parse(event.state)),
            metadata=JsonObject.of(parse(event.metadata)),
        ),
        totals=Totals(
            state.at - counts.duration_ms,
            counts.user_message_count,
            counts.assistant_message_count,
            counts.tool_call_count,
            counts.turn_count,
            counts.avg_response_time_ms * counts.turn_count,
            Bill(counts.usage, counts.cost),
        ),
    )
