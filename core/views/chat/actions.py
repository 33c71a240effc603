"""What the actions of a chat's reader come to, beyond the machine's own intents."""

from collections.abc import Sequence

from ...machine import intents, rewinds
from ...machine.reducer import fold, step
from ...machine.state import State
from ...values.events import Event, Guarded, TurnEnded
from ...values.frozen import copy_with
from ...values.messages import Message
from ...values.problem import Problem
from ..said import speaker_of
from ..status import status_of
from .access import Access
from .transcript import MessageItem, Transcript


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


def is_edit(state: State, stored: MessageItem, text: str) -> bool:
    """A client that has not heard of a redaction must not bring the old text back."""
    return text != stored.message.text and stored.seq not in state.setup.redacted_inputs


def replace(
    state: State,
    log: Sequence[Event],
    at: int,
    message: Message,
    key: str | None,
    guarded: Guarded | None,
) -> intents.Intent:
    """Send a message in place of the one from the event `at`, whose open turn is cancelled."""
    is_open = state.turn is not None and at in state.turn.inputs
    cancelling = [
        copy_with(event, seq=seq, at=state.at)
        for seq, event in enumerate(intents.cancel(state) if is_open else (), state.seq + 1)
    ]
    state = fold(step, state, cancelling).unwrap()
    if isinstance(rewinding := rewinds.rewind(state, [*log, *cancelling], at), Problem):
        return rewinding
    state = fold(step, state, rewinding).unwrap()
    sending = intents.send(state, message, "burst", key, guarded=guarded)
    assert not isinstance(sending, Problem)  # only a timer's key can be refused
    return [*cancelling, *rewinding, *sending]
