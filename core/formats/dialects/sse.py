"""Cutting bytes into server-sent events, wherever they are split."""

from turnfold.core.values.jsontext import parse

EVENT_STARTS = (b":", b"data:", b"event:", b"id:", b"retry:")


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
