"""Every request of a log, in time and space that grow only with the log.

The readable form of a request is the one before it and the messages that are new. A wire format
can only be encoded whole, so exact bytes are kept for as many of the latest as a budget allows.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from attrs import evolve

from turnfold.core.context.request import window_start
from turnfold.core.machine.state import State
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.messages import Message, Opaque
from turnfold.core.views.replay.moments import LazyRequest, Moment, request_body
from turnfold.core.views.replay.transcript import Entry, said

Json = dict[str, Any]
Block = tuple[str, str, str, int | list[int]]  # tone, style, label, and a text or `[version]`

# How many bytes of requests are encoded: so many for any log, and so many for each byte of it.
FREE_BYTES = 32_000_000
BYTES_PER_LOGGED_BYTE = 16


class Requests:
    def __init__(self, texts: "Texts", versions: "Versions") -> None:
        self.stored: list[Json] = []
        self.messages: list[list[Block]] = []
        self._texts, self._versions = texts, versions
        self._toolsets: dict[tuple[ToolSpec, ...], int] = {}
        self._seen: dict[int, tuple[Message, int]] = {}  # by `id`, which holding it keeps unique
        self._by_content: dict[Hashable, int] = {}
        self._built: list[tuple[LazyRequest, Hashable]] = []
        self._latest: dict[Hashable, int] = {}  # of each conversation, and of each lane in it
        self._answered: dict[Hashable, int] = {}

    def index_of(self, lazy: LazyRequest, moment: Moment) -> int:
        latest = self._latest.get(moment.path)
        if latest is not None and self._built[latest][0] is lazy:
            return latest
        request, state = lazy.request(), lazy.basis.state
        # Requests resemble each other only under one kind of window.
        lane = (moment.path, state.setup.history_mode.mode)
        # In a group, a request is compared with the same speaker's.
        asker = (moment.path, moment.group and moment.root.config.name)
        base = self._latest.get(lane)
        new = None if base is None else _added(self._built[base][0].basis.state, state)
        messages: Iterable[Message] = request.messages if new is None else new
        self.stored.append(
            {
                "at": (lazy.basis.seq, lazy.outcome),
                "model": self._texts.add(str(request.model)),
                "settings": self._texts.add(request.model.settings),
                "schema": self._texts.add(request.output_schema or ""),
                "system": self._versions.add(
                    request.system.encode(), ("system", state.config.name)
                ),
                "tools": self._toolsets.setdefault(request.tools, len(self._toolsets)),
                "previous": self._answered.get(asker),
                "base": None if new is None else base,
                "added": _runs(self._message(it, moment.group is not None) for it in messages),
            }
        )
        self._built.append((lazy, lane))
        index = self._latest[moment.path] = self._latest[lane] = len(self.stored) - 1
        if lazy.outcome is not None:  # one that was only due may never have been sent
            self._answered[asker] = index
        return index

    def add_exact_bytes(self, logged_bytes: int) -> None:
        budget = FREE_BYTES + BYTES_PER_LOGGED_BYTE * logged_bytes
        for stored, (lazy, lane) in zip(self.stored[::-1], self._built[::-1], strict=True):
            request: Request = lazy.request()
            body, model = request_body(request), request.model
            stored["exact"] = self._versions.add(body, (model.provider, model.dialect, lane))
            stored["bytes"] = len(body) if model.dialect else None
            if (budget := budget - len(body)) < 0:
                return

    @property
    def toolsets(self) -> list[list[list[int]]]:
        return [
            [
                [self._texts.add(it) for it in (tool.name, tool.description, tool.schema)]
                for tool in tools
            ]
            for tools in self._toolsets
        ]

    def _message(self, message: Message, is_in_group: bool) -> int:
        if id(message) not in self._seen:
            parts = tuple(part for part in message.parts if not isinstance(part, Opaque))
            plain = evolve(message, parts=parts)
            index = self._by_content.setdefault((plain, plain.source), len(self.messages))
            if index == len(self.messages):
                self.messages.append([self._block(it, is_in_group) for it in said(0, [plain])])
            self._seen[id(message)] = message, index
        return self._seen[id(message)][1]

    def _block(self, entry: Entry, is_in_group: bool) -> Block:
        label = f"{entry.label} {entry.about}".strip()
        if is_in_group and entry.tone == "user":  # each prompt repeats the whole transcript
            version = self._versions.add(entry.text.encode(), "prompt")
            return entry.tone, entry.style, label, [version]
        return entry.tone, entry.style, label, self._texts.add(entry.text)


def _added(old: State, new: State) -> list[Message] | None:
    """What the request of `new` adds to that of `old`. None if it is more than an addition."""
    before, now = old.history, new.history
    last = before.length - 1, before.length
    is_extended = (
        (before.evicted, window_start(old)) == (now.evicted, window_start(new))
        and old.setup.restarted_seq == new.setup.restarted_seq
        and before.length > before.evicted
        # A group's speeches are told apart by nothing else.
        and [*map(id, before.between(*last))] == [*map(id, now.between(*last))]
        and (
            now.substitutes is before.substitutes
            or before.substitutes == {at: it for at, it in now.substitutes.items() if at < last[1]}
        )
        and (not now.evicted or new.setup.history_mode.mode == "full")
    )
    return [sent for _, sent in now.sent(before.length, now.length)] if is_extended else None


def _runs(indexes: Iterable[int]) -> list[list[int]]:
    """Each `[start, stop]`."""
    runs: list[list[int]] = []
    for index in indexes:
        if runs and runs[-1][1] == index:
            runs[-1][1] += 1
        else:
            runs.append([index, index + 1])
    return runs


# Each request repeats nearly all of the one before, so writing every one out would make the page
# quadratic. A version is stored as slices of an earlier version, joined with what is new.


# A slice `[start, stop]` of the base, or new bytes as Latin-1 text: one character for each byte.
Piece = tuple[int, int] | str
Version = tuple[int, list[Piece]]  # the index of its base, or -1; and its pieces

_PROBES = (2048, 256, 24)  # longest first, so that repetitive text is matched at the right place


class Versions:
    def __init__(self) -> None:
        self.stored: list[Version] = []
        self._latest: dict[Hashable, tuple[int, bytes]] = {}

    def add(self, text: bytes, lane: Hashable) -> int:
        """Store `text` against the latest of its `lane`, and give its index."""
        base, old = self._latest.get(lane, (-1, b""))
        if base >= 0 and text == old:
            return base
        self.stored.append((base, list(_pieces(old, text))))
        self._latest[lane] = (len(self.stored) - 1, text)
        return len(self.stored) - 1


def _pieces(old: bytes, new: bytes) -> Iterator[Piece]:
    """Mostly a history has just grown, and nothing lies between the common head and tail."""
    head = _agreement(old, 0, new, 0)
    tail = _agreement_backward(old[head:], len(old) - head, new[head:], len(new) - head)
    if head:
        yield 0, head
    for piece in _search(old[head : len(old) - tail], new[head : len(new) - tail]):
        yield piece if isinstance(piece, str) else (head + piece[0], head + piece[1])
    if tail:
        yield len(old) - tail, len(old)


def _search(old: bytes, new: bytes) -> Iterator[Piece]:
    """Find what has only moved, as when a window slides or the system prompt changes."""
    done = at = 0  # the pieces so far cover `new[:done]`
    while at + _PROBES[-1] <= len(new):
        probes = (old.find(new[at : at + size]) for size in _PROBES)
        found = next((index for index in probes if index >= 0), None)
        if found is None:
            at += max(_PROBES[-1], (at - done) // 2)  # stride faster through what is new
            continue
        back = min(_agreement_backward(old, found, new, at), at - done)
        ahead = _agreement(old, found, new, at)
        if at - back > done:
            yield new[done : at - back].decode("latin-1")
        yield found - back, found + ahead
        done = at = at + ahead
    if done < len(new):
        yield new[done:].decode("latin-1")


def _agreement(old: bytes, old_at: int, new: bytes, new_at: int) -> int:
    """For how many bytes the two are the same from these positions on."""
    low, high, view = 0, min(len(old) - old_at, len(new) - new_at), memoryview(old)
    while low < high:
        middle = (low + high + 1) // 2
        if new.startswith(view[old_at + low : old_at + middle], new_at + low):
            low = middle
        else:
            high = middle - 1
    return low


def _agreement_backward(old: bytes, old_end: int, new: bytes, new_end: int) -> int:
    """For how many bytes the two are the same up to these positions."""
    low, high, view = 0, min(old_end, new_end), memoryview(old)
    while low < high:
        middle = (low + high + 1) // 2
        if new.endswith(view[old_end - middle : old_end - low], 0, new_end - low):
            low = middle
        else:
            high = middle - 1
    return low


class Texts:
    """Texts that a page shows in several places, each stored once."""

    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}

    def add(self, text: str) -> int:
        return self._indexes.setdefault(text, len(self._indexes))

    @property
    def stored(self) -> list[str]:
        return list(self._indexes)
