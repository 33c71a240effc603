"""Folding a stream's events back into the body that a plain request would have got.

Each format then has one reader for both ways of asking. Text is gathered in lists and joined
once, so a fold takes linear time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from returns.result import Failure, Result

from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.jsontext import parse

from .faults import CUT_SHORT, fault_in, invalid_response, reported
from .shapes import Json, as_object, peek, preview

_KEEP_ALIVES = ("ping", "keepalive", "keep_alive", "heartbeat", "response.in_progress")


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
    """What the formats share: errors in the stream, and a stream that stops short."""

    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        self._read = read
        self._fault: Fault | None = None
        self.finished = False
        self.progress = 0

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
        if self.finished or not (data := data.strip()):
            return ()
        if data == "[DONE]":
            self.done()
            return ()
        try:
            value = parse(data)
        except ValueError:
            if event in _KEEP_ALIVES:
                return ()
            unreadable = invalid_response(f"an event is not JSON: {preview(data)}")
            return self._fail(reported(data) if event == "error" else unreadable)
        if fault := reported(value) if event == "error" else fault_in(value):
            return self._fail(fault)
        try:
            fields = as_object(value, "an event")
            kind = str(fields.get("type") or event)
            self.progress += not _only_keeps_alive(kind, fields)
            deltas = self.take(kind, fields)
        except ValueError as error:
            return self._fail(invalid_response(str(error)))
        return [delta for delta in deltas if delta.text]

    def _fail(self, fault: Fault) -> Sequence[Delta]:
        self._fault, self.finished = fault, True
        return ()

    def result(self) -> Result[Response, Fault]:
        body = None if self._fault else self.body()
        return Failure(self._fault or CUT_SHORT) if body is None else self._read(body)


def _only_keeps_alive(kind: str, event: Json) -> bool:
    """A ping, or the empty chunk that gateways send in its place."""
    choices = event.get("choices")
    if not isinstance(choices, list):
        return kind in _KEEP_ALIVES or not event
    deltas = [delta for choice in choices if isinstance(delta := peek(choice, "delta"), dict)]
    return not any(value for delta in deltas for key, value in delta.items() if key != "role")
