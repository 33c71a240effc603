"""A state as bytes, so that a long log can be opened without reading it all.

A snapshot is a cache. It holds what the next request needs, and leaves out the messages that a
summary has replaced. The ledger goes beside it, entry by entry. Only the release that wrote a
snapshot reads it, so the state is free to change its shape.
"""

from collections.abc import Callable, Mapping

import msgspec

from ..machine.ledger import type_of_entry
from ..machine.state import State
from ..values.frozen import NO_ENTRIES, copy_with
from ..values.messages import Blob
from .codec import from_data, parse_stored, to_data, to_stored

RELEASE = "0.3.0"

_FEWEST_EVENTS = 100  # between two snapshots


def is_due(state: State) -> bool:
    """The more that a snapshot would hold, the longer it waits, so its cost for a step is flat."""
    size = len(state.history.items) + (len(state.turn.made) if state.turn else 0)
    return _spare(state) > 0 or state.seq - state.snapshot_seq >= max(_FEWEST_EVENTS, size)


def _spare(state: State) -> int:
    """How many of the archive's messages nothing will read again. The distiller may read some."""
    history = state.history
    needed = history.evicted - state.jobs.distilled_upto if state.config.distill_every else 0
    return max(len(history.archive) - max(needed, 0), 0)


def without_archive(state: State) -> State:
    history = state.history
    withdrawn = tuple(at for at in history.withdrawn if at >= history.evicted)
    kept = copy_with(history, archive=history.archive[_spare(state) :], withdrawn=withdrawn)
    return copy_with(state, history=kept)


def trimmed(state: State) -> State:
    """The state that its snapshot gives back."""
    return copy_with(without_archive(state), ledger=NO_ENTRIES, snapshot_seq=state.seq)


def encode(state: State, blobs: dict[str, Blob] | None = None) -> bytes:
    """It names attachments by their digests, and puts them in `blobs`, to be kept beside it."""
    return to_stored(trimmed(state), {} if blobs is None else blobs)


def decode(data: bytes, blob_of: Callable[[str], Blob | None] = lambda _: None) -> State | None:
    try:
        state: State = from_data(State, parse_stored(data, lambda digest, _: blob_of(digest)))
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
