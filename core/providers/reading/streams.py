"""Folding a stream's events back into the body that a plain request would have got.

Each format then has one reader for both ways of asking. Text is gathered in lists and joined
once, so a fold takes linear time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from attrs import Factory, define
from returns.result import Failure, Result

from ...values.exchange import NO_USAGE, Delta, Fault, Response, merged
from ...values.jsontext import dump, is_object, parse
from ..faults import CUT_SHORT, fault_in, invalid_response, reported
from ..shapes import Json, as_object, peek, preview
from ..usage import billed
from . import ThoughtSplitter

Read = Callable[[Json], Result[Response, Fault]]

_KEEP_ALIVES = ("ping", "keepalive", "keep_alive", "heartbeat", "response.in_progress")
# To show a delta costs more than to read it, so past this many events they are shown in batches.
_LONG, _BATCH = 10_000, 20


class Pieces(list[str]):
    """Text that is still arriving."""


def extend(fields: Json, key: str, text: str) -> None:
    known = fields.get(key)
    if not isinstance(known, Pieces):
        known = fields[key] = Pieces([known] if isinstance(known, str) else [])
    known.append(text)


def joined(value: Any) -> Any:
    """A copy with each of its `Pieces` made into text."""
    if isinstance(value, Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {key: joined(item) for key, item in value.items()}
    return [joined(item) for item in value] if isinstance(value, list) else value


class Fold(ABC):
    """Gathers the events of one streamed reply. Each format says how, in `take` and `body`."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._fault: Fault | None = None
        self._thoughts = ThoughtSplitter()
        self._unshown: list[Delta] = []
        self.counts: Any = None  # the latest usage, for which a stream that fails is billed
        self.has_stopped = False  # the text is over, though the stream may go on
        self.finished = False  # the outcome is settled, so later events change nothing
        self.is_thinking = False  # in a block that may be hidden, so that a ping is its only sign
        self.progress = 0  # the events so far, other than those that keep the connection alive

    @abstractmethod
    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        """Add one event. Raises `ValueError` if it has the wrong shape."""

    @abstractmethod
    def body(self) -> Json | None:
        """The whole reply, or None if its end has not come."""

    def done(self) -> None:
        """Take the `[DONE]` marker, which only Chat Completions gives a meaning."""
        return

    def feed(self, event: str, data: str) -> Sequence[Delta]:
        """Take one event, and give what can be shown of it. Tagged reasoning is shown as such."""
        self._unshown += [delta for delta in self._deltas(event, data) if delta.text]
        is_over = self.finished or self.has_stopped
        if self.progress > _LONG and len(self._unshown) < _BATCH and not is_over:
            return ()
        deltas, self._unshown = self._unshown, []
        if self.progress > _LONG:
            deltas = merged(deltas)
        shown: list[Delta] = []
        for delta in deltas:
            shown += self._thoughts.feed(delta.text) if delta.type == "text" else [delta]
        shown += self._thoughts.flush() if is_over else ()
        return [delta for delta in shown if delta.text or delta.type == "reset"]

    def _deltas(self, event: str, data: str) -> Sequence[Delta]:
        if self.finished or not (data := data.strip()):
            return ()
        self.progress += self.is_thinking
        if data == "[DONE]":
            self.done()
            return ()
        try:
            value = parse(data)
        except ValueError:
            if event in _KEEP_ALIVES:
                return ()
            unreadable = invalid_response(f"an event is not JSON: {preview(data)}")
            return self.fail(reported(data) if event == "error" else unreadable)
        if fault := reported(value) if event == "error" else fault_in(value):
            return self.fail(fault)
        try:
            fields = as_object(value, "an event")
            kind = str(fields.get("type") or event)
            self.progress += not _only_keeps_alive(kind, fields)
            return self.take(kind, fields)
        except ValueError as error:
            return self.fail(invalid_response(str(error)))

    def fail(self, fault: Fault) -> Sequence[Delta]:
        self._fault, self.finished = fault, True
        return ()

    def result(self) -> Result[Response, Fault]:
        """The reply, once the stream has ended. One that stopped short is a transient fault."""
        body = None if self._fault else self.body()
        read = Failure(self._fault or CUT_SHORT) if body is None else self._read(body)
        return read.alt(self._billed)

    def _billed(self, fault: Fault) -> Fault:
        return billed(fault, {"usage": self.counts}) if fault.usage == NO_USAGE else fault


def _only_keeps_alive(kind: str, event: Json) -> bool:
    """A ping, or the empty chunk that gateways send in its place."""
    choices = event.get("choices")
    if not isinstance(choices, list):
        return kind in _KEEP_ALIVES or not event
    deltas = [delta for choice in choices if isinstance(delta := peek(choice, "delta"), dict)]
    return not any(value for delta in deltas for key, value in delta.items() if key != "role")


# Cutting bytes into server-sent events, wherever they are split.


EVENT_STARTS = (b":", b"data:", b"event:", b"id:", b"retry:")


class Framing(Protocol):
    """Cuts the bytes of one stream into events, each a name and its data."""

    def opens(self, head: bytes) -> bool:
        """Whether a reply whose first six bytes are `head` is such a stream."""

    def feed(self, chunk: bytes) -> Iterable[tuple[str, str]]:
        """The events that these bytes complete."""

    def end(self) -> Iterable[tuple[str, str]] | None:
        """Any events that are left when the bytes end, or None if they end inside one."""


class ServerSentEvents:
    def __init__(self) -> None:
        self._line = bytearray()
        self._after_carriage_return = False
        self._event = ""
        self._data: list[bytes] = []
        self._bare: list[bytes] = []  # Gemini breaks off with an error that is not an event

    def opens(self, head: bytes) -> bool:
        return head.startswith(EVENT_STARTS)

    def feed(self, chunk: bytes) -> list[tuple[str, str]]:
        if self._after_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_carriage_return = chunk.endswith(b"\r")
        events = []
        # Unlike text, bytes split only at CR and LF, so U+2028 and U+0085 stay inside a line.
        for line in chunk.splitlines(keepends=True):
            self._line += line
            if line.endswith((b"\n", b"\r")):
                events += self._take_line()
        return events

    def end(self) -> list[tuple[str, str]] | None:
        if self._line:
            self._take_line()
        self._data = self._data or self._bare
        # The last event may lack its blank line; it counts only if it is whole.
        if self._data and not _is_whole(b"\n".join(self._data)):
            return None
        return self._dispatch()

    def _take_line(self) -> list[tuple[str, str]]:
        line = bytes(self._line).rstrip(b"\r\n")
        self._line.clear()
        field, _, value = line.partition(b":")
        if not line:
            return self._dispatch()
        if field == b"event":
            self._event = value.strip().decode("utf-8", "replace")
        elif field in (b"data", b"error"):  # llama.cpp has sent its errors in a field of their own
            self._event = "error" if field == b"error" else self._event
            self._data.append(value.removeprefix(b" "))
            self._bare.clear()
        elif self._bare or line.startswith(b"{"):
            self._bare.append(line)
        return []

    def _dispatch(self) -> list[tuple[str, str]]:
        event, data = self._event, b"\n".join(self._data).decode("utf-8", "replace")
        self._event, self._data = "", []
        return [(event, data)]


def _is_whole(data: bytes) -> bool:
    try:
        return data.strip() == b"[DONE]" or parse(data) is not None
    except ValueError:
        return False


# Calls that a stream sends more than once. Gateways mix snapshots with deltas, in every way.


@define
class SentCall:
    """One sending of a call. `fields` is the rest of it, in its format."""

    id: str = ""
    name: str = ""
    index: int | None = None
    pieces: list[str] = Factory(list)
    fields: Json = Factory(dict)

    def add(self, arguments: Any) -> None:
        if arguments is not None:
            self.pieces.append(arguments if isinstance(arguments, str) else dump(arguments))

    @property
    def came_whole(self) -> bool:
        return len(self.pieces) <= 1

    @property
    def arguments(self) -> str:
        """The pieces joined; or, if some repeat what came before, the fullest version."""
        text = "".join(self.pieces)
        if self.came_whole or is_object(text):
            return text
        versions = _versions(self.pieces)
        fullest = max(versions, key=lambda version: len(_squeezed(version)))
        return fullest if all(_covers(fullest, each) for each in versions) else text


def once_each(calls: Iterable[SentCall]) -> list[SentCall]:
    """The first sending of each call, brought up to date by any later one."""
    kept: list[SentCall] = []
    by_index: dict[tuple[int | None, str], SentCall] = {}
    by_id: dict[tuple[str, str], SentCall] = {}
    for call in calls:
        known = (by_index.get((call.index, call.name)), by_id.get((call.id, call.name)))
        first = next((each for each in known if each and _repeats(call, each)), None)
        if first is None:
            kept.append(call)
            by_index[call.index, call.name] = by_id[call.id, call.name] = call
            continue
        first.id, first.fields = first.id or call.id, first.fields | call.fields
        if not _covers(first.arguments, call.arguments):
            first.pieces = call.pieces
    return kept


def in_place(items: Sequence[Json | SentCall], write: Callable[[SentCall], Json]) -> list[Json]:
    """A reply's items, with each call once, where it was first sent."""
    kept = set(map(id, once_each(item for item in items if isinstance(item, SentCall))))
    return [
        item.fields | write(item) if isinstance(item, SentCall) else item
        for item in items
        if id(item) in kept or not isinstance(item, SentCall)
    ]


def _repeats(later: SentCall, first: SentCall) -> bool:
    """Some servers give separate calls one id or one index, so neither is proof alone."""
    if later.id and first.id and later.id != first.id:
        return False
    new, old = later.arguments, first.arguments
    is_equal = _covers(new, old) and _covers(old, new)
    is_snapshot = later.came_whole and not first.came_whole
    if later.index != first.index and None not in (later.index, first.index):
        return bool(later.id) and later.came_whole and is_equal
    if not (later.id or first.id):
        return is_snapshot and is_equal
    return _covers(new, old) or _covers(old, new) or (is_snapshot and later.id == first.id)


def _versions(pieces: Sequence[str]) -> list[str]:
    """A new version opens after a closing brace, or with all that has come so far."""
    versions: list[list[str]] = [[]]
    so_far = ""
    for piece in pieces:
        bare = _squeezed(piece)
        if bare.startswith("{") and (so_far.endswith("}") or bare.startswith(so_far)):
            versions.append([])
            so_far = ""
        versions[-1].append(piece)
        so_far += bare
    return ["".join(version) for version in versions]


def _covers(fuller: str, part: str) -> bool:
    """Whether `part` is the start of `fuller`, or holds only arguments that `fuller` does."""
    if is_object(fuller) and is_object(part):
        return bool(parse(part).items() <= parse(fuller).items())
    return _squeezed(part) == "{}" or _squeezed(fuller).startswith(_squeezed(part))


def _squeezed(text: str) -> str:
    return "".join(text.split())
