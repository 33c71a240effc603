"""Messages on their way in: timers, the inbox, and the turn that takes them."""

from collections.abc import Iterable, Sequence
from itertools import filterfalse

from attrs import evolve
from pyrsistent import pvector

from ...values import events as e
from ...values.frozen import copy_with
from ...values.messages import Document, Image, Message, Text, ToolCall, is_blank, said
from .. import tree
from ..state import NO_CALLS, NO_CREDITS, State, Step, Turn, Uncertain
from . import Impossible, runs

_BLOCKED = "[A guard kept this message out.]"


def _unfit(message: Message) -> Impossible | None:
    is_plain = all(isinstance(part, Text | Image | Document) for part in message.parts)
    if message.role != "user" or not is_plain:
        return Impossible("input is a user message of text, images and documents")
    return Impossible("the message is empty") if is_blank(message) else None


def queue(state: State, event: e.InputQueued) -> State | Impossible:
    if unfit := _unfit(event.message):
        return unfit
    if event.timer:
        timers = tuple(timer for timer in state.timers if timer.seq != event.timer)
        if len(timers) == len(state.timers):
            return Impossible(f"no timer was set by event {event.timer}")
        state = copy_with(state, timers=timers)
    if event.call_id is not None:
        call = state.background.find(event.call_id)
        if not (call and call.background and call.status == "finished"):
            return Impossible(f"call {event.call_id!r} has not ended in the background")
        if call.background.is_announced:
            return Impossible(f"call {event.call_id!r} has had its notice")
        call = copy_with(call, background=copy_with(call.background, is_announced=True))
        state = copy_with(state, background=state.background.put(call))
    return copy_with(state, inbox=state.inbox.append(copy_with(event, seq=state.seq)))


def schedule(state: State, event: e.InputScheduled) -> State | Impossible:
    timers = sorted([*state.timers, copy_with(event, seq=state.seq)], key=lambda it: it.due_at)
    return _unfit(event.message) or copy_with(state, timers=tuple(timers))


def unschedule(state: State, event: e.Unscheduled) -> State | Impossible:
    timers = tuple(timer for timer in state.timers if timer.key != event.key)
    if len(timers) == len(state.timers):
        return Impossible(f"no timer has the key {event.key!r}")
    return copy_with(state, timers=timers)


def unqueue(state: State, event: e.Unqueued) -> State | Impossible:
    if not {it.seq for it in state.inbox if is_persons(it)}.issuperset(event.inputs):
        return Impossible("only a person's message that is still queued can be taken back")
    return copy_with(state, inbox=pvector(it for it in state.inbox if it.seq not in event.inputs))


def note_guard(state: State, event: e.InputGuarded) -> State | Impossible:
    is_blocked = event.guarded.action == "blocked"
    if is_blocked and not event.queued:  # it was never queued
        return state
    at = next((at for at, it in enumerate(state.inbox) if it.seq == event.queued), None)
    if at is None:
        is_signal = any(it.seq == event.queued for it in state.signals)
        return _guard_signal(state, event) if is_signal else _guard_history(state, event)
    if is_blocked:
        return copy_with(state, inbox=state.inbox.delete(at))
    message = event.message or state.inbox[at].message
    guarded = copy_with(state.inbox[at], message=message, guarded=_signed(state, event.guarded))
    return _unfit(message) or copy_with(state, inbox=state.inbox.set(at, guarded))


def _signed(state: State, guarded: e.Guarded) -> e.Guarded:
    return evolve(guarded, by=e.signature(state.token, state.config.name))


def _guard_signal(state: State, event: e.InputGuarded) -> State:
    """One that is blocked is dropped, as it would have been refused."""
    at = [it.seq for it in state.signals].index(event.queued)
    signal = copy_with(state.signals[at], guarded=_signed(state, event.guarded))
    if event.message and (result := event.message.tool_result):
        signal = copy_with(signal, text=result.content, is_json=result.is_json)
    kept = () if event.guarded.action == "blocked" else (signal,)
    return copy_with(state, signals=(*state.signals[:at], *kept, *state.signals[at + 1 :]))


def _guard_history(state: State, event: e.InputGuarded) -> State | Impossible:
    history = state.history
    added = next(
        (it for it in history.unguarded if it.seq == event.queued and not it.is_held), None
    )
    if added is None or not 0 <= event.index < added.stop - added.start:
        return Impossible(f"no message from event {event.queued} is waiting for the guards")
    (old,) = history.between(position := added.start + event.index, position + 1)
    if event.message is not None:
        if _shape(event.message) != _shape(old):
            return Impossible("a guard changes only what a message says")
        history = history.reword(position, event.message, withdraws=False)
    elif event.guarded.action == "blocked":
        if old.role not in ("user", "assistant"):
            return Impossible("calls and results stay in the history")
        history = history.reword(position, said(old.role, _BLOCKED), withdraws=True)
    if position + 1 == added.stop:
        history = copy_with(history, unguarded=tuple(it for it in history.unguarded if it != added))
    return copy_with(state, history=history)


def _shape(message: Message) -> object:
    result = message.tool_result
    return message.role, message.tool_calls, result and result.call_id


def is_unsigned(guarded: e.Guarded | None) -> bool:
    """Whether no agent's guards gave this verdict."""
    return guarded is None or guarded.by is None


def is_persons(queued: e.InputQueued) -> bool:
    return queued.message.source is None


def add_message(state: State, event: e.MessageAdded) -> State | Impossible:
    message, history, totals = event.message, state.history, state.totals
    is_answer = message.role == "assistant" and all(isinstance(it, Text) for it in message.parts)
    if unfit := _unfit(Message("user", message.parts) if is_answer else message):
        return unfit
    if is_answer:
        totals = copy_with(totals, assistant_messages=totals.assistant_messages + 1)
    else:
        totals = copy_with(totals, user_messages=totals.user_messages + 1)
    if event.answers:
        answered = list(filter(is_persons, state.inbox))
        for each in answered:
            history = history.hold(each.message, each.seq if is_unsigned(each.guarded) else 0)
        totals = copy_with(totals, user_messages=totals.user_messages + len(answered))
        state = copy_with(state, inbox=pvector(filterfalse(is_persons, state.inbox)))
    history = history.hold(message, state.seq if is_unsigned(event.guarded) else 0)
    return copy_with(
        state, history=history if state.turn else history.release_held(), totals=totals
    )


def without_taken_signal(state: State, logged: e.Event) -> State:
    """Only the root keeps signals, and a wait at any depth may take one."""
    event = tree.unnest(logged)[1]
    if not (isinstance(event, e.CallResolved) and event.signal):
        return state
    return copy_with(state, signals=tuple(it for it in state.signals if it.seq != event.signal))


def start_turn(state: State, event: e.TurnStarted) -> State | Impossible:
    history = state.history
    if not state.inbox and not history.items:
        return Impossible("there is nothing to answer")
    turn = Turn(state.turns_begun + 1, history.length, state.at, uncertain=event.uncertain)
    if state.notice:
        notice = Message("user", (Text(state.notice),), source="app")
        history = history.protect([notice]).append(notice)
    # The signals that a turn left stay only for its reopening, or for a workflow in the background.
    ending = state.last_turn.ending if state.last_turn and not state.background else None
    started = copy_with(
        without_jobs(state),
        turns_begun=turn.number,
        signals=tuple([it for it in state.signals if not ending or it.seq > ending.seq]),
        credits=state.credits if state.is_rewound else NO_CREDITS,
        notice="",
        last_turn=None,
        totals=state.totals.plus(state.last_turn),
        history=copy_with(history, turn_starts=history.turn_starts.extend((turn.start,))),
    )
    count = 1 if event.takes_one else len(state.inbox)
    return runs.fitted(_take(started, turn, state.inbox[:count], state.inbox[count:]), event.id)


def steer(state: State, turn: Turn, event: e.Steered) -> State | Impossible:
    steering = [it for at, it in enumerate(state.inbox) if it.steers or at < event.joined]
    if not steering and not state.history.held:
        return Impossible("no queued message steers")
    waiting = [it for it in state.inbox[event.joined :] if not it.steers]
    state = copy_with(state, history=state.history.release_held())
    turn = copy_with(turn, step=unanswered(turn.step), counters=copy_with(turn.counters, repeats=0))
    return _take(state, turn, steering, leaving=waiting)


def unanswered(step: Step) -> Step:
    return copy_with(step, answer=None, stop="complete", checked=False, complaint=None, value=None)


def _take(
    state: State, turn: Turn, taken: Sequence[e.InputQueued], leaving: Sequence[e.InputQueued]
) -> State:
    # The turn that hears how a background call ended takes over its uncertain calls.
    background, uncertain = state.background, turn.uncertain
    for id in (queued.call_id for queued in taken if queued.call_id is not None):
        if (call := background.find(id)) is not None and call.background is not None:
            background, uncertain = background.without(id), uncertain + call.background.uncertain
    # Those of earlier turns may be made again, once someone speaks who has had the agent's answer.
    spoken = (
        max((it.seq for it in taken if it.call_id is None), default=0) if state.uncertain else 0
    )
    messages = [queued.message for queued in taken]
    inputs = (*turn.inputs, *(queued.timer or queued.seq for queued in taken))
    has_persons = turn.has_persons or any(map(is_persons, taken))
    return copy_with(
        state,
        inbox=pvector(leaving),
        background=background,
        uncertain=tuple([it for it in state.uncertain if not 0 < it.answered_seq < spoken]),
        history=state.history.protect(messages, "app").append(*messages),
        turn=copy_with(turn, inputs=inputs, has_persons=has_persons, uncertain=uncertain),
    )


def with_uncertain(
    known: tuple[Uncertain, ...], calls: Iterable[ToolCall]
) -> tuple[Uncertain, ...]:
    ids = {each.call.id for each in known}
    return known + tuple([Uncertain(call) for call in calls if call.id not in ids])


def without_jobs(state: State) -> State:
    """A summary or a distilling that was under way is left behind."""
    if not state.jobs.children:
        return state
    return copy_with(state, jobs=copy_with(state.jobs, children=()))


def drop_work(state: State) -> State:
    """What a background call may have done is not forgotten with it."""
    lost = (
        it
        for call in state.background.each()
        if call.background
        for it in call.background.uncertain
    )
    return copy_with(
        without_jobs(state),
        inbox=pvector(),
        timers=(),
        signals=(),
        background=NO_CALLS,
        uncertain=with_uncertain(state.uncertain, lost),
    )


def leave_parent(state: State) -> State:
    """A fork inherits the history, and nothing that its parent may still act on."""
    state, last = drop_work(state), state.last_turn
    if last is not None:
        last = copy_with(last, ending=copy_with(last.ending, is_inherited=True))
    jobs = copy_with(state.jobs, compact_upto=0)
    return copy_with(state, paused=False, ended=False, jobs=jobs, last_turn=last)
