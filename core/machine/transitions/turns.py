"""A turn between its calls: the model's replies and faults, and how the turn ends."""

from decimal import Decimal
from functools import partial

from ...context.compaction import SMALLEST_WINDOW
from ...context.history import History, Prefix, left_out
from ...values import events as e
from ...values.exchange import Usage
from ...values.frozen import EMPTY, copy_with
from ...values.jsontext import tokens_in
from ...values.messages import Message, Text, is_blank, said
from ..state import NO_NEWS, Call, Counters, Ending, Outage, State, Step, Trial, Turn, Uncertain
from . import Impossible, runs
from .inputs import unanswered, with_uncertain, without_jobs


def take_reply(state: State, turn: Turn, event: e.ModelReplied) -> State | Impossible:
    message, requests = event.message, event.message.tool_calls
    if message.role != ("tool_call" if requests else "assistant") or message.tool_result:
        return Impossible("a reply is an assistant message, or a tool_call message with calls")
    if requests and event.stop != "complete":
        return Impossible("an unfinished reply cannot hold calls")
    numbered = enumerate(requests, len(turn.made) - turn.counters.calls_before + 1)
    calls = [Call(request, f"{event.id}-{number}", number) for number, request in numbered]
    is_usual = calls and not event.model and event.guarded is None
    turn = copy_with(
        turn,
        steps=turn.steps + 1,
        step=NO_NEWS if is_usual else _step_after(turn.step, event),
        calls=turn.calls.plus(calls) if calls else turn.calls,
        made=turn.made.extend(requests),
        bill=turn.bill.plus(event.usage, event.cost),
    )
    return copy_with(state, turn=turn, history=_with_reply(state.history, event))


def _step_after(before: Step, event: e.ModelReplied) -> Step:
    message, guarded, is_paused = event.message, event.guarded, event.stop == "paused"
    answer = None if is_paused or message.role == "tool_call" else message
    is_empty = answer and event.stop == "complete" and guarded is None and _says_nothing(answer)
    return Step(
        event.model,
        answer=answer,
        stop=event.stop,
        pauses=before.pauses + 1 if is_paused else 0,
        empty_replies=before.empty_replies + 1 if is_empty else 0,
        blocked=guarded.reason if guarded and guarded.action == "blocked" else None,
    )


def _says_nothing(reply: Message) -> bool:
    return not reply.text.strip() and not reply.attachments


def _with_reply(before: History, event: e.ModelReplied) -> History:
    history = before if is_blank(event.message) else before.append(event.message)
    prefix, usage = before.prefix, event.usage
    if 0 < event.basis < prefix.edited_seq:  # the prefix changed while the model was thinking
        prefix = Prefix(prefix.edited_seq, history.length, event.window)
    elif event.window != prefix.window:
        prefix = Prefix(prefix.edited_seq, before.length, event.window)
    counted = (event.context_tokens or usage.input_tokens) + usage.output_tokens
    error = counted - tokens_in(history.size) if usage.input_tokens else 0
    if history.unguarded:  # those that a model has seen are past guarding
        history = copy_with(history, unguarded=tuple(it for it in history.unguarded if it.is_held))
    if event.stop == "refused":  # as good as a fault: what it refused has not been accepted
        return copy_with(history, prefix=prefix, estimate_error=error)
    return copy_with(
        history,
        accepted=history.length,
        has_been_accepted=True,
        protected=(),
        has_withdrawn=False,
        prefix=prefix,
        estimate_error=error,
    )


def note_fault(state: State, turn: Turn, event: e.ModelFailed) -> State:
    fault, step = event.fault, turn.step
    failures = step.failures + 1 if event.model == step.model else 1
    outage, model = step.outage, str(state.config.models[event.model])
    if event.retry_for_ms:
        since, waits = (outage.since, outage.waits) if outage else (state.at, 0)
        outage = Outage(since, event.retry_for_ms, fault, waits)
    # A model that turns out to take no images is called again at once, with notes in their place.
    is_news = fault.about == "images" and model not in state.setup.without_images
    if is_news:
        setup = copy_with(state.setup, without_images=(*state.setup.without_images, model))
        state = copy_with(state, setup=setup, history=state.history.edited(state.seq))
    failed = copy_with(
        turn,
        steps=turn.steps + (fault.nature == "mistake"),
        step=copy_with(
            step,
            model=event.model,
            fault=None if is_news else fault,
            outage=outage,
            failures=failures,
            jitter=event.jitter,
            is_prepared=False,
        ),
        has_waits=turn.has_waits or outage is not None,
        bill=turn.bill.plus(fault.usage, event.cost),
    )
    if fault.nature == "overflow" and fault.about is None:  # too many bytes tell nothing of tokens
        jobs = copy_with(state.jobs, window_tokens=fault.window or _window_after_overflow(state))
        state = copy_with(state, jobs=jobs)
    return copy_with(state, turn=failed)


def _window_after_overflow(state: State) -> int | None:
    """The least that has overflowed. A tiny request that did so tells nothing of the window."""
    known, sent = state.jobs.window_tokens, state.history.tokens
    return known if sent < SMALLEST_WINDOW else min(known or sent, sent)


def postpone(state: State, turn: Turn, event: e.TurnPostponed) -> State | Impossible:
    if (outage := turn.step.outage) is None:
        return Impossible("no provider is down")
    waiting = copy_with(outage, fault=None, waits=outage.waits + 1, due_at=event.due_at)
    return _with_step(state, turn, outage=waiting)


def retry(state: State, turn: Turn) -> State | Impossible:
    if turn.retry_at is None:
        return Impossible("the turn has not been postponed")
    outage = copy_with(turn.step.outage, due_at=None)
    return _with_step(state, turn, model=0, fault=None, failures=0, outage=outage)


def leave_out(state: State, turn: Turn, event: e.LeftOut) -> State | Impossible:
    step, history, fault = turn.step, state.history, turn.step.fault
    if event.what == "reply" and step.answer is not None:
        if not is_blank(step.answer):  # it has thinking, and so has joined the history
            state = copy_with(state, history=history.substitute({history.length - 1: None}))
        return _with_step(state, turn, answer=None)
    if event.what == "reply" or fault is None:
        return Impossible("nothing has gone wrong that this could mend")
    trial = step.trial or Trial(fault, copy_with(history, archive=EMPTY, withdrawn=()))
    if event.what == "history":  # from here it is like any overflow, but it has taught no window
        turn = copy_with(turn, counters=copy_with(turn.counters, overflow_suspected=True))
        return _with_step(
            state, turn, trial=trial, fault=copy_with(fault, nature="overflow", about=None)
        )
    changed = left_out(history, event.what, fault)
    # A paused reply that has lost its sealed parts is mere text, and cannot end a request.
    stop = "complete" if history.length - 1 in changed else step.stop
    state = copy_with(state, history=history.substitute(changed).edited(state.seq))
    return _with_step(state, turn, trial=trial, fault=None, failures=0, stop=stop)


def _with_step(state: State, turn: Turn, **changes: object) -> State:
    return copy_with(state, turn=copy_with(turn, step=copy_with(turn.step, **changes)))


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
        step=copy_with(turn.step, checked=True, complaint=event.error, value=event.value),
        counters=copy_with(turn.counters, complaints=complaints),
    )
    return copy_with(state, turn=checked)


def end_turn(state: State, turn: Turn, event: e.TurnEnded) -> State | Impossible:
    if event.turn != turn.number:
        return Impossible(f"turn {event.turn} is not running")
    if event.problem is None and turn.step.answer is None:
        return Impossible("the turn has no answer")
    if (trial := turn.step.trial) is not None:  # it has not helped, so it leaves no trace
        fault = trial.fault if event.problem == trial.fault.problem else turn.step.fault
        fault = None if turn.counters.overflow_suspected else fault  # which withdraws nothing
        turn = copy_with(turn, step=copy_with(turn.step, trial=None, fault=fault))
        earlier = copy_with(trial.history, withdrawn=state.history.withdrawn)
        state = copy_with(state, history=state.history.restored(earlier))
    config, undistilled = state.config, state.jobs.turns_undistilled + (event.problem is None)
    model = str(config.models[turn.step.model])
    ending = Ending(
        event.problem, config.name, model, state.history.length, state.at, seq=state.seq
    )
    state = without_jobs(state)
    if turn.uncertain:
        state = copy_with(state, background=state.background.changed(partial(_outliving, turn)))
    return copy_with(
        state,
        turn=None,
        last_turn=copy_with(turn, ending=ending),
        uncertain=_still_uncertain(state, turn, is_answered=event.problem is None),
        is_rewound=state.is_rewound and not (turn.has_persons and event.problem is None),
        history=state.history.release_held(),
        jobs=copy_with(state.jobs, turns_undistilled=undistilled),
    )


def _still_uncertain(state: State, turn: Turn, *, is_answered: bool) -> tuple[Uncertain, ...]:
    uncertain = with_uncertain(state.uncertain, turn.uncertain)
    if not is_answered:
        return uncertain
    return tuple(it if it.answered_seq else Uncertain(it.call, state.seq) for it in uncertain)


def _outliving(turn: Turn, call: Call) -> Call:
    """A subagent in the background still may not repeat the uncertain calls of an ended turn."""
    assert call.background is not None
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
        run=failed.run and runs.reopened(failed.run),
        halted=None,
        ending=None,
    )
    # A summary that was asked for meanwhile must leave the reopened turn whole.
    upto = state.jobs.compact_upto
    jobs = copy_with(without_jobs(state).jobs, compact_upto=upto if upto <= turn.start else 0)
    reopened = copy_with(state, turn=turn, last_turn=None, paused=False, jobs=jobs)
    return runs.fitted(reopened, str(state.seq))


def add_to_bill(state: State, usage: Usage, cost: Decimal | None = None) -> State:
    """Count a child's model call against the running turn, if there is one."""
    if (turn := state.turn) is None:
        return add_to_totals(state, usage, cost)
    return copy_with(state, turn=copy_with(turn, bill=turn.bill.plus(usage, cost)))


def add_to_totals(state: State, usage: Usage, cost: Decimal | None = None) -> State:
    totals = copy_with(state.totals, bill=state.totals.bill.plus(usage, cost))
    return copy_with(state, totals=totals)
