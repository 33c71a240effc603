"""Messages on their way in: timers, the inbox, and the turn that takes them."""

from collections.abc import Sequence

from ...values import events as e
from ...values.frozen import EMPTY, copy_with
from ...values.messages import Document, Image, Message, Text, is_blank
from ..state import State, Step, Turn
from . import Impossible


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
        call = state.background.get(event.call_id)
        if not (call and call.background and call.status == "finished"):
            return Impossible(f"call {event.call_id!r} has not ended in the background")
        if call.background.is_announced:
            return Impossible(f"call {event.call_id!r} has had its notice")
        call = copy_with(call, background=copy_with(call.background, is_announced=True))
        state = copy_with(state, background=state.background | {event.call_id: call})
    return copy_with(state, inbox=state.inbox.extend((copy_with(event, seq=state.seq),)))


def schedule(state: State, event: e.InputScheduled) -> State | Impossible:
    timers = sorted([*state.timers, copy_with(event, seq=state.seq)], key=lambda it: it.due_at)
    return _unfit(event.message) or copy_with(state, timers=tuple(timers))


def unschedule(state: State, event: e.Unscheduled) -> State | Impossible:
    timers = tuple(timer for timer in state.timers if timer.key != event.key)
    if len(timers) == len(state.timers):
        return Impossible(f"no timer has the key {event.key!r}")
    return copy_with(state, timers=timers)


def note_guard(state: State, event: e.InputGuarded) -> State | Impossible:
    is_blocked = event.guarded.action == "blocked"
    if is_blocked and not event.queued:  # it was never queued
        return state
    at = next((at for at, it in enumerate(state.inbox) if it.seq == event.queued), None)
    if at is None:
        return Impossible(f"the inbox has no message from event {event.queued}")
    if is_blocked:
        return copy_with(state, inbox=state.inbox[:at].extend(tuple(state.inbox[at + 1 :])))
    message = event.message or state.inbox[at].message
    guarded = copy_with(state.inbox[at], message=message, guarded=event.guarded)
    return _unfit(message) or copy_with(state, inbox=state.inbox.set(at, guarded))


def add_message(state: State, event: e.MessageAdded) -> State | Impossible:
    message, history, totals = event.message, state.history, state.totals
    is_answer = message.role == "assistant" and all(isinstance(it, Text) for it in message.parts)
    if unfit := _unfit(Message("user", message.parts) if is_answer else message):
        return unfit
    if is_answer:
        totals = copy_with(totals, assistant_messages=totals.assistant_messages + 1)
    else:
        totals = copy_with(totals, user_messages=totals.user_messages + 1)
    history = copy_with(history, held=(*history.held, message))
    return copy_with(
        state, history=history if state.turn else history.release_held(), totals=totals
    )


def start_turn(state: State, event: e.TurnStarted) -> State | Impossible:
    history = state.history
    if not state.inbox and not history.items:
        return Impossible("there is nothing to answer")
    turn = Turn(state.turns_begun + 1, history.length, state.at, uncertain=event.uncertain)
    started = copy_with(
        without_jobs(state),
        turns_begun=turn.number,
        last_turn=None,
        totals=state.totals.plus(state.last_turn),
        history=copy_with(history, turn_starts=history.turn_starts.extend((turn.start,))),
    )
    return _take(started, turn, state.inbox, leaving=())


def steer(state: State, turn: Turn) -> State | Impossible:
    steering = [queued for queued in state.inbox if queued.steers]
    if not steering and not state.history.held:
        return Impossible("no queued message steers")
    waiting = [queued for queued in state.inbox if not queued.steers]
    state = copy_with(state, history=state.history.release_held())
    turn = copy_with(turn, step=unanswered(turn.step), counters=copy_with(turn.counters, repeats=0))
    return _take(state, turn, steering, leaving=waiting)


def unanswered(step: Step) -> Step:
    return copy_with(step, answer=None, stop="complete", checked=False, complaint=None)


def _take(
    state: State, turn: Turn, taken: Sequence[e.InputQueued], leaving: Sequence[e.InputQueued]
) -> State:
    # The turn that hears how a background call ended takes over its uncertain calls.
    background, uncertain = dict(state.background), turn.uncertain
    for queued in taken:
        call = None if queued.call_id is None else background.pop(queued.call_id, None)
        uncertain += call.background.uncertain if call and call.background else ()
    messages = [queued.message for queued in taken]
    inputs = (*turn.inputs, *(queued.timer or queued.seq for queued in taken))
    return copy_with(
        state,
        inbox=EMPTY.extend(tuple(leaving)),
        background=background,
        history=state.history.protect(messages, "app").append(*messages),
        turn=copy_with(turn, inputs=inputs, uncertain=uncertain),
    )


def without_jobs(state: State) -> State:
    """A summary or a distilling that was under way is left behind."""
    subagents = {name: child for name, child in state.children.items() if child.chunk is None}
    return copy_with(state, children=subagents)


def drop_work(state: State) -> State:
    return copy_with(state, inbox=EMPTY, timers=(), background={}, children={})


def leave_parent(state: State) -> State:
    """A fork inherits the history, and nothing that its parent may still act on."""
    jobs = copy_with(state.jobs, compact_upto=0)
    return copy_with(drop_work(state), paused=False, ended=False, jobs=jobs)
