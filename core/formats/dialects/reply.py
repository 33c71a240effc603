"""Reading a reply from its bytes, wherever they are split, be it JSON or server-sent events."""

from collections.abc import Sequence

from returns.result import Failure, Result

from turnfold.core.values.config import DialectName
from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.jsontext import parse

from .faults import CUT_SHORT, fault_in, interrupted, invalid_response
from .recognise import dialect_of_response, unknown_shape
from .registry import dialect
from .shapes import preview

_PADDING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and what gateways send to keep alive
_EVENT_STARTS = (b":", b"data:", b"event:", b"id:", b"retry:")


class ReplyReader:
    """Goes by the bytes themselves, as servers mislabel bodies and ignore what was asked for."""

    def __init__(self, name: DialectName, origin: str) -> None:
        self._dialect, self._origin = dialect(name), origin
        self._fold = self._dialect.stream(origin)
        self._unread = bytearray()
        self._is_stream: bool | None = None
        self._after_carriage_return = False
        self._event = ""
        self._data: list[bytes] = []

    @property
    def is_stream(self) -> bool:
        return bool(self._is_stream)

    @property
    def finished(self) -> bool:
        """Whether a stream has given its last event."""
        return self._fold.finished

    def feed(self, chunk: bytes) -> Sequence[Delta]:
        if self._is_stream is None:
            chunk = (bytes(self._unread) + chunk).lstrip(_PADDING)
            self._unread.clear()
            if len(chunk) >= len(b"event:"):
                self._is_stream = chunk.startswith(_EVENT_STARTS)
        if not self._is_stream or not chunk:
            self._unread += chunk
            return ()
        if self._after_carriage_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_carriage_return = chunk.endswith(b"\r")
        deltas: list[Delta] = []
        # Unlike text, bytes split only at CR and LF, so U+2028 and U+0085 stay inside a line.
        for line in chunk.splitlines(keepends=True):
            self._unread += line
            if line.endswith((b"\n", b"\r")):
                deltas += self._take_line()
        return deltas

    def _take_line(self) -> Sequence[Delta]:
        line = bytes(self._unread).rstrip(b"\r\n")
        self._unread.clear()
        field, _, value = line.partition(b":")
        if not line:
            return self._dispatch()
        if field == b"event":
            self._event = value.strip().decode("utf-8", "replace")
        elif field in (b"data", b"error"):  # llama.cpp has sent its errors in a field of their own
            self._event = "error" if field == b"error" else self._event
            self._data.append(value.removeprefix(b" "))
        return ()

    def _dispatch(self) -> Sequence[Delta]:
        event, data = self._event, b"\n".join(self._data).decode("utf-8", "replace")
        self._event, self._data = "", []
        return self._fold.feed(event, data)

    def result(self) -> Result[Response, Fault]:
        """The outcome, once the bytes have ended."""
        if not self._is_stream:
            return self._read_whole(bytes(self._unread))
        if self._unread:
            self._take_line()
        # The last event may lack its blank line; it counts only if it is whole.
        if not self.finished and self._data and not _is_whole(b"\n".join(self._data)):
            return Failure(CUT_SHORT)
        self._dispatch()
        return self._fold.result()

    def _read_whole(self, text: bytes) -> Result[Response, Fault]:
        if any(start.startswith(text) for start in _EVENT_STARTS):
            return Failure(interrupted("the provider's reply was empty"))
        try:
            body = parse(text)
        except ValueError as error:
            start = preview(text[:2000].decode("utf-8", "replace"))
            return Failure(invalid_response(f"it is not JSON ({error}): {start}"))
        if dialect_of_response(body) is None:
            return Failure(fault_in(body) or unknown_shape(body))
        return self._dialect.read_response(body, self._origin)


def _is_whole(data: bytes) -> bool:
    try:
        return data.strip() == b"[DONE]" or parse(data) is not None
    except ValueError:
        return False
