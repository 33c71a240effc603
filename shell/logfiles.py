"""Logs as JSON Lines files."""

import codecs
import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from returns.result import Failure, Result, Success

from turnfold.core.log.codec import decode_event, encode_event
from turnfold.core.values.events import Event
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.problem import Problem

from .errors import LoopError

MAX_LINE_BYTES = 256 * 1024 * 1024

_PADDING = b" \t\0\x1a"  # a crash may leave NULs, and old Windows tools end a file with Ctrl-Z


def write_log(events: Iterable[Event], path: str | os.PathLike[str]) -> None:
    """Write one event a line. The file is replaced whole or not at all."""
    numbered = (
        each if each.seq else copy_with(each, seq=seq) for seq, each in enumerate(events, 1)
    )
    write_whole(Path(path), (f"{encode_event(event)}\n".encode() for event in numbered))


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        with path.open("wb") as file:
            return file.writelines(chunks)
    target = path.resolve()
    draft = target.with_name(f".turnfold-{os.urandom(8).hex()}")
    try:
        file = draft.open("xb")
    except OSError as error:  # the draft's name would mean nothing to the caller
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_log(path: str | os.PathLike[str]) -> Result[list[Event], LoopError]:
    """Read a log. A torn last line, as a crash leaves, gives the rest and a warning."""
    try:
        data = _as_utf8(Path(path).read_bytes())
    except OSError as error:
        return Failure(LoopError("invalid_input", f"cannot read {path}: {error.strerror}"))
    except UnicodeError as error:
        return Failure(LoopError("corrupt_log", f"{path} is not text: {error}"))
    if data.startswith(b"SQLite format 3\0"):
        return Failure(LoopError("invalid_input", f"{path} is a store, not a JSON Lines file"))
    events: list[Event] = []
    lines = _lines(data)
    if len(lines) > 1 and lines[0][1] in (b"{", b"["):  # an export, say
        advice = "one JSON document begins here, where a log has one event a line"
        return Failure(LoopError("corrupt_log", f"{path}, line {lines[0][0]}: {advice}"))
    for number, line in lines:
        event = _read_line(line, seq=len(events) + 1)
        if isinstance(event, Event):
            events.append(event)
        elif number == lines[-1][0] and _is_torn(line, event):
            warnings.warn(f"{path}, line {number}: left out a torn last line", stacklevel=2)
        else:
            return Failure(LoopError(event.kind, f"{path}, line {number}: {event.message}"))
    return Success(events)


def _as_utf8(data: bytes) -> bytes:
    """PowerShell's `>` writes UTF-16. Half a character at the end belongs to a torn line."""
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        return data
    return codecs.getincrementaldecoder(encoding)().decode(data).encode()


def _lines(data: bytes) -> list[tuple[int, bytes]]:
    """Numbered lines that are not blank. Bytes, since `str.splitlines` also splits at U+2028."""
    lines = (line.removeprefix(codecs.BOM_UTF8).rstrip(_PADDING) for line in data.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def _read_line(line: bytes, seq: int) -> Event | Problem:
    if len(line) > MAX_LINE_BYTES:
        return Problem("corrupt_log", f"it is over {MAX_LINE_BYTES >> 20} MB long")
    decoded = decode_event(line)
    if (event := decoded.value_or(None)) is None:
        return decoded.failure()
    if event.seq != seq:
        return Problem("corrupt_log", f"expected event {seq}, found event {event.seq}")
    return event


def _is_torn(line: bytes, problem: Problem) -> bool:
    """Whether the line is the start of an event's. A whole line that is damaged is not."""
    stops_short = "truncated" in problem.message or not line.endswith(b"}")
    return problem.message.startswith("not JSON") and line.startswith(b"{") and stops_short
