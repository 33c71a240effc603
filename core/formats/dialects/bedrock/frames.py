"""Cutting bytes into the binary frames of an AWS event stream, wherever they are split.

A frame is its length, its headers' length, a checksum of those, headers, data, and a checksum.
"""

from binascii import crc32
from struct import unpack_from

from turnfold.core.values.jsontext import dump, parse

from ..shapes import word

_PRELUDE = 12
_CHECKSUM = 4
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # other types give their own
_STATUSES = {
    "validationException": 400,
    "accessDeniedException": 403,
    "resourceNotFoundException": 404,
    "modelStreamErrorException": 424,
    "throttlingException": 429,
}


class EventStream:
    def __init__(self) -> None:
        self._unread = bytearray()

    def opens(self, head: bytes) -> bool:
        return head.startswith(b"\0")  # no frame is as long as 16 MiB

    def feed(self, chunk: bytes) -> list[tuple[str, str]]:
        self._unread += chunk
        events: list[tuple[str, str]] = []
        while len(self._unread) >= _PRELUDE:
            length, headers_length, checksum = unpack_from(">III", self._unread)
            if checksum != crc32(self._unread[:8]) or length < _PRELUDE + _CHECKSUM:
                return [*events, _DAMAGED]
            if len(self._unread) < length:
                break
            frame = bytes(self._unread[:length])
            del self._unread[:length]
            events.append(_event(frame, _PRELUDE + headers_length))
        return events

    def end(self) -> list[tuple[str, str]] | None:
        return None if self._unread else []


def _event(frame: bytes, data_at: int) -> tuple[str, str]:
    if int.from_bytes(frame[-_CHECKSUM:]) != crc32(frame[:-_CHECKSUM]):
        return _DAMAGED
    headers = _headers(frame[_PRELUDE:data_at])
    data = frame[data_at:-_CHECKSUM].decode("utf-8", "replace")
    if headers.get(":message-type", "event") == "event":
        return headers.get(":event-type", ""), data
    try:
        fields = parse(data)
    except ValueError:
        fields = None
    said = [word(fields, name) for name in ("message", "Message", "originalMessage")]
    message = " ".join(filter(None, said)) or headers.get(":error-message", data)
    return _error(headers.get(":exception-type") or headers.get(":error-code", ""), message)


def _headers(data: bytes) -> dict[str, str]:
    headers = {}
    at = 0
    while at < len(data):
        type_at = at + 1 + data[at]
        name, start = data[at + 1 : type_at], type_at + 1
        size = _VALUE_SIZES.get(int.from_bytes(data[type_at:start]))
        if size is None:
            size, start = int.from_bytes(data[start : start + 2]), start + 2
        at = start + size
        headers[name.decode("utf-8", "replace")] = data[start:at].decode("utf-8", "replace")
    return headers


def _error(kind: str, message: str) -> tuple[str, str]:
    """With the status that it would have had, had it come before the stream began."""
    status = _STATUSES.get(kind[:1].lower() + kind[1:], 500)
    return "error", dump({"error": {"type": kind, "message": message, "status_code": status}})


_DAMAGED = _error("", "a frame of the stream is damaged")
