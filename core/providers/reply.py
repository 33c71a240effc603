"""Reading a reply from its bytes, wherever they are split, be it JSON or a stream of events."""

from collections.abc import Iterable, Sequence

from returns.result import Failure, Result

from ..values.config import DialectName
from ..values.exchange import Delta, Fault, Response
from ..values.jsontext import parse
from .faults import CUT_SHORT, fault_in, interrupted, invalid_response
from .reading.streams import EVENT_STARTS
from .registry import dialect, dialect_of_response, unknown_shape
from .shapes import preview

_PADDING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and what gateways send to keep alive
_HEAD_BYTES = 6  # enough to tell a stream from a whole reply


class ReplyReader:
    """Goes by the bytes themselves, as servers mislabel bodies and ignore what was asked for."""

    def __init__(self, name: DialectName, origin: str) -> None:
        self._dialect, self._origin = dialect(name), origin
        self._framing, self._fold = self._dialect.framing(), self._dialect.stream(origin)
        self._unread = bytearray()
        self._is_stream: bool | None = None

    @property
    def is_stream(self) -> bool:
        return bool(self._is_stream)

    @property
    def finished(self) -> bool:
        """Whether a stream has given its last event."""
        return self._fold.finished

    @property
    def progress(self) -> int:
        """A number that grows as the reply does, and stands still under keep-alives."""
        return self._fold.progress + len(self._unread)

    def feed(self, chunk: bytes) -> Sequence[Delta]:
        if self._is_stream is None:
            chunk = (bytes(self._unread) + chunk).lstrip(_PADDING)
            self._unread.clear()
            if len(chunk) >= _HEAD_BYTES:
                self._is_stream = self._framing.opens(chunk[:_HEAD_BYTES])
        if not self._is_stream or not chunk:
            self._unread += chunk
            return ()
        return self._take(self._framing.feed(chunk))

    def _take(self, events: Iterable[tuple[str, str]]) -> list[Delta]:
        return [delta for event, data in events for delta in self._fold.feed(event, data)]

    def result(self) -> Result[Response, Fault]:
        """The outcome, once the bytes have ended."""
        if not self._is_stream:
            return self._read_whole(bytes(self._unread))
        last_events = self._framing.end()
        if last_events is None and not self.finished:
            return Failure(CUT_SHORT)
        self._take(last_events or ())
        return self._fold.result()

    def _read_whole(self, text: bytes) -> Result[Response, Fault]:
        # No JSON starts with a zero byte, and every binary frame does.
        if text.startswith(b"\0") or any(start.startswith(text) for start in EVENT_STARTS):
            return Failure(interrupted("the provider's reply was empty"))
        try:
            body = parse(text)
        except ValueError as error:
            start = preview(text[:2000].decode("utf-8", "replace"))
            return Failure(invalid_response(f"it is not JSON ({error}): {start}"))
        if dialect_of_response(body) is None:
            return Failure(fault_in(body) or unknown_shape(body))
        return self._dialect.read_response(body, self._origin)
