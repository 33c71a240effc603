"""A state as bytes, so that a long log can be opened without reading it all.

A snapshot is a cache. It holds what the next request needs, and leaves out the messages that a
summary has replaced. The ledger goes beside it, entry by entry. Only the release that wrote a
snapshot reads it, so the state is free to change its shape.
"""

from collections.abc import Mapping

import msgspec

from ..machine.ledger import type_of_entry
from ..machine.state import State
from ..values.frozen import NO_ENTRIES, copy_with
from .codec import from_data, to_data

RELEASE = "0.2.0"

_FEWEST_EVENTS = 100  # between two snapshots


def is_due(state: State) -> bool:
    """The more that a snapshot would hold, the longer it waits, so its cost for a step is flat."""
    size = len(state.history.items) + (len(state.turn.made) if state.turn else 0)
    return _spare(state) > 0 or state.seq - state.snapshot_seq >= max(_FEWEST_EVENTS, size)


def _spare(state: State) -> int:
    """How many of the archive's messages nothing will read again. The distiller may read some."""
    history = state.history
    needed = history.evicted - state.upkeep.distilled_upto if state.config.distill_every else 0
    return max(len(history.archive) - max(needed, 0), 0)


def without_archive(state: State) -> State:
    history = state.history
    withdrawn = tuple(at for at in history.withdrawn if at >= history.evicted)
    kept = copy_with(history, archive=history.archive[_spare(state) :], withdrawn=withdrawn)
    return copy_with(state, history=kept)


def trimmed(state: State) -> State:
    """The state that its snapshot gives back."""
    return copy_with(without_archive(state), ledger=NO_ENTRIES, snapshot_seq=state.seq)


def encode(state: State) -> bytes:
    return msgspec.json.encode(to_data(trimmed(state)))


def decode(data: bytes) -> State | None:
    try:
        state: State = from_data(State, msgspec.json.decode(data))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None
    return state


def encode_entries(state: State) -> dict[str, str]:
    entries = state.ledger.to_dict().items()
    return {
        name: msgspec.json.encode(to_data(entry)).decode()
        for name, entry in entries
        if entry is not None
    }


def decode_entries(entries: Mapping[str, str]) -> dict[str, object] | None:
    try:
        return {
            name: from_data(type_of_entry(name), msgspec.json.decode(text))
            for name, text in entries.items()
        }
    except (ValueError, TypeError, LookupError):
        return None
