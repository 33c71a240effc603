"""What the actions of a chat's reader come to, beyond the machine's own intents."""

from collections.abc import Sequence

from ...machine import intents, rewinds
from ...machine.reducer import fold, step
from ...machine.state import State
from ...values.events import Event, Guarded, MessageAdded, TurnEnded, Unqueued
from ...values.frozen import copy_with
from ...values.messages import Message
from ...values.problem import Problem
from ..said import queued, speaker_of
from ..status import status_of
from .access import Access
from .transcript import MessageItem, Transcript


def send(
    state: State, message: Message, guarded: Guarded | None, key: str | None
) -> intents.Intent:
    """Lines that are typed in a burst get one answer."""
    return intents.send(state, message, "burst", key, guarded=guarded)


def reply(
    state: State, message: Message, guarded: Guarded | None, key: str | None, author: str
) -> intents.Intent:
    return intents.add_message(state, MessageAdded(message, author, guarded=guarded, key=key))


def resume(state: State, access: Access) -> intents.Intent:
    """An owner may have a turn tried again, but a pause is not theirs to end."""
    if state.paused and not access.is_reviewer:
        return Problem("forbidden", "the conversation is paused, and only a reviewer may resume it")
    return intents.resume(state)


def has_said_more(transcript: Transcript, call_id: str, seen: str) -> bool:
    """Whether a call still awaits approval, and its user's latest message is not the one `seen`."""
    ids = [it.id for it in transcript.messages() if speaker_of(it.message) == "user"]
    is_pending = any(call.id == call_id for call in transcript.state.pending_approvals)
    return is_pending and ids[-1:] != [seen]


def has_failed(state: State, message: MessageItem) -> bool:
    """Whether the turn that took it is the last, and can be tried again."""
    return message.turn == state.turns_begun and status_of(state).status == "failed"


def stop(state: State, turn: int, shown: str) -> intents.Intent:
    """Cancel this turn, and keep the words of its reply that had been `shown`."""
    return [
        copy_with(event, unfinished=shown) if isinstance(event, TurnEnded) else event
        for event in intents.cancel(state, turn)
    ]


def was_redacted(state: State, versions: Sequence[MessageItem]) -> bool:
    """A client that has not heard of it still has the old text, and must not bring that back."""
    return any(item.seq in state.setup.redacted_inputs for item in versions)


def is_edit(state: State, versions: Sequence[MessageItem], text: str) -> bool:
    return text != versions[-1].message.text and not was_redacted(state, versions)


def replace(
    state: State,
    log: Sequence[Event],
    at: int,
    message: Message,
    guarded: Guarded | None,
    key: str | None,
) -> intents.Intent:
    """Send a message in place of the one from the event `at`, and of all that followed it.

    Its open turn is cancelled, and the user's later messages leave the queue.
    """
    waiting = tuple(it.seq for it in queued(state) if it.speaker == "user" and it.seq >= at)
    is_open = state.turn is not None and at in state.turn.inputs
    stopping = [*([Unqueued(waiting)] if waiting else ()), *(intents.cancel(state) * is_open)]
    events = [copy_with(it, seq=seq, at=state.at) for seq, it in enumerate(stopping, state.seq + 1)]
    state = fold(step, state, events).unwrap()
    if at not in waiting:
        if isinstance(rewinding := rewinds.rewind(state, [*log, *events], at), Problem):
            return rewinding
        state, events = fold(step, state, rewinding).unwrap(), events + rewinding
    sending = send(state, message, guarded, key)
    assert not isinstance(sending, Problem)  # only a timer's key can be refused
    return [*events, *sending]
