"""A turn between its calls: the model's replies and faults, and how the turn ends."""

from decimal import Decimal

from ...context.compaction import SMALLEST_WINDOW
from ...context.history import History, Prefix
from ...values import events as e
from ...values.exchange import Usage
from ...values.frozen import copy_with
from ...values.jsontext import tokens_in
from ...values.messages import Message, Text, is_blank, said
from ..state import Call, Counters, Ending, State, Step, Turn
from . import Impossible
from .inputs import unanswered, without_jobs


def take_reply(state: State, turn: Turn, event: e.ModelReplied) -> State | Impossible:
    message, requests = event.message, event.message.tool_calls
    if message.role != ("tool_call" if requests else "assistant") or message.tool_result:
        return Impossible("a reply is an assistant message, or a tool_call message with calls")
    if requests and event.stop != "complete":
        return Impossible("an unfinished reply cannot hold calls")
    calls = {}
    for number, request in enumerate(requests, len(turn.made) - turn.counters.calls_before + 1):
        calls[request.id] = Call(request, f"{event.id}-{number}", number)
    is_paused, guarded = event.stop == "paused", event.guarded
    step = Step(
        event.model,
        answer=None if calls or is_paused else message,
        stop=event.stop,
        pauses=turn.step.pauses + 1 if is_paused else 0,
        blocked=guarded.reason if guarded and guarded.action == "blocked" else None,
    )
    turn = copy_with(
        turn,
        steps=turn.steps + 1,
        step=step,
        calls=calls,
        made=turn.made.extend(requests),
        bill=turn.bill.plus(event.usage, event.cost),
    )
    return copy_with(state, turn=turn, history=_with_reply(state.history, event))


def _with_reply(before: History, event: e.ModelReplied) -> History:
    history = before if is_blank(event.message) else before.append(event.message)
    prefix, usage = before.prefix, event.usage
    if 0 < event.basis < prefix.edited_seq:  # the prefix changed while the model was thinking
        prefix = Prefix(prefix.edited_seq, history.length, event.window)
    elif event.window != prefix.window:
        prefix = Prefix(prefix.edited_seq, before.length, event.window)
    counted = (event.context_tokens or usage.input_tokens) + usage.output_tokens
    error = counted - tokens_in(history.size) if usage.input_tokens else 0
    return copy_with(
        history,
        accepted=history.length,
        protected=(),
        has_withdrawn=False,
        prefix=prefix,
        estimate_error=error,
    )


def note_fault(state: State, turn: Turn, event: e.ModelFailed) -> State:
    fault, step = event.fault, turn.step
    failures = step.failures + 1 if event.model == step.model else 1
    failed = copy_with(
        turn,
        steps=turn.steps + (fault.nature == "mistake"),
        step=copy_with(
            step,
            model=event.model,
            fault=fault,
            failures=failures,
            jitter=event.jitter,
            is_prepared=False,
        ),
        bill=turn.bill.plus(fault.usage, event.cost),
    )
    if fault.nature == "overflow":
        jobs = copy_with(state.jobs, window_tokens=fault.window or _window_after_overflow(state))
        state = copy_with(state, jobs=jobs)
    return copy_with(state, turn=failed)


def _window_after_overflow(state: State) -> int | None:
    """The least that has overflowed. A tiny request that did so tells nothing of the window."""
    known, sent = state.jobs.window_tokens, state.history.tokens
    return known if sent < SMALLEST_WINDOW else min(known or sent, sent)


def nudge(state: State, turn: Turn, event: e.Nudged) -> State:
    history = state.history.append(Message("user", (Text(event.text),), source="loop"))
    step = copy_with(unanswered(turn.step), fault=None)
    return copy_with(state, history=history, turn=copy_with(turn, step=step))


def take_answer(state: State, turn: Turn, event: e.Answered) -> State:
    answer = said("assistant", event.text)
    history = state.history if is_blank(answer) else state.history.append(answer)
    return copy_with(
        state, history=history, turn=copy_with(turn, step=Step(turn.step.model, answer))
    )


def note_check(state: State, turn: Turn, event: e.AnswerChecked) -> State:
    complaints = turn.counters.complaints + (event.error is not None)
    checked = copy_with(
        turn,
        step=copy_with(turn.step, checked=True, complaint=event.error),
        counters=copy_with(turn.counters, complaints=complaints),
    )
    return copy_with(state, turn=checked)


def end_turn(state: State, turn: Turn, event: e.TurnEnded) -> State | Impossible:
    if event.turn != turn.number:
        return Impossible(f"turn {event.turn} is not running")
    if event.problem is None and turn.step.answer is None:
        return Impossible("the turn has no answer")
    config, undistilled = state.config, state.jobs.turns_undistilled + (event.problem is None)
    model = str(config.models[turn.step.model])
    ending = Ending(event.problem, config.name, model, state.history.length, state.at)
    return copy_with(
        without_jobs(state),
        turn=None,
        last_turn=copy_with(turn, ending=ending),
        background={id: _outliving(call, turn) for id, call in state.background.items()},
        history=state.history.release_held(),
        jobs=copy_with(state.jobs, turns_undistilled=undistilled),
    )


def _outliving(call: Call, turn: Turn) -> Call:
    """A subagent in the background still may not repeat the uncertain calls of an ended turn."""
    if call.background is None or not turn.uncertain:
        return call
    uncertain = (*call.background.uncertain_before, *turn.uncertain)
    return copy_with(call, background=copy_with(call.background, uncertain_before=uncertain))


def reopen_turn(state: State) -> State | Impossible:
    failed = state.last_turn
    if failed is None or failed.problem is None:
        return Impossible("the last turn did not fail")
    turn = copy_with(
        failed,
        started_at=state.at,
        steps=0,
        step=Step(stop="paused" if failed.step.stop == "paused" else "complete"),
        counters=Counters(len(failed.made), failed.bill),
        ending=None,
    )
    # A summary that was asked for meanwhile must leave the reopened turn whole.
    upto = state.jobs.compact_upto
    jobs = copy_with(state.jobs, compact_upto=upto if upto <= turn.start else 0)
    return copy_with(without_jobs(state), turn=turn, last_turn=None, paused=False, jobs=jobs)


def add_to_bill(state: State, usage: Usage, cost: Decimal | None = None) -> State:
    """Count a child's model call against the running turn, if there is one."""
    if (turn := state.turn) is None:
        return add_to_totals(state, usage, cost)
    return copy_with(state, turn=copy_with(turn, bill=turn.bill.plus(usage, cost)))


def add_to_totals(state: State, usage: Usage, cost: Decimal | None = None) -> State:
    totals = copy_with(state.totals, bill=state.totals.bill.plus(usage, cost))
    return copy_with(state, totals=totals)
