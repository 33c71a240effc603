"""Logs as JSON Lines files, and how large one and its events may be."""

import codecs
import json
import os
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from io import BufferedReader
from itertools import chain, pairwise
from pathlib import Path

import attrs
from returns.result import Failure, Result, Success

from turnfold.core.log.codec import decode_event, encode_event
from turnfold.core.values.events import Event
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.messages import Blob
from turnfold.core.values.problem import Problem

from .errors import LoopError, unwrap

GivenLog = str | os.PathLike[str] | Iterable[Event]

MAX_LINE_BYTES = 256 * 1024 * 1024
MAX_FILE_BYTES = 2 * 1024 * 1024 * 1024

_PADDING = b" \t\0\x1a"  # a crash may leave NULs, and old Windows tools end a file with Ctrl-Z


def refuse_if_too_large(event: Event) -> None:
    """Nothing may be stored that `read_log` would not read back."""
    least = _least_size(event)
    # JSON takes at most six bytes for a character, so most events need not be encoded to tell.
    if least > MAX_LINE_BYTES or (
        least > MAX_LINE_BYTES // 8 and len(encode_event(event).encode()) > MAX_LINE_BYTES
    ):
        limit = f"{MAX_LINE_BYTES >> 20} MB"
        raise LoopError("invalid_input", f"it is too large to store: the limit is {limit} as JSON")


def _least_size(value: object) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, Blob):
        return value.size * 4 // 3
    if isinstance(value, tuple):
        return sum(map(_least_size, value))
    if value is None or isinstance(value, int) or not attrs.has(kind := type(value)):
        return 0
    return sum([_least_size(getattr(value, field.name)) for field in attrs.fields(kind)])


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
        with Path(path).open("rb") as file:
            return Success(list(_events_in(file, str(path))))
    except OSError as error:
        return Failure(LoopError("invalid_input", f"cannot read {path}: {error.strerror}"))
    except UnicodeError as error:
        return Failure(LoopError("corrupt_log", f"{path} is not text: {error}"))
    except LoopError as error:
        return Failure(error)


def events_of(log: GivenLog) -> list[Event]:
    """For a function that takes a log either way. Raises `LoopError` if a file cannot be read."""
    if isinstance(log, str | os.PathLike):
        return unwrap(read_log(log))
    events = list(log)
    if not all(isinstance(event, Event) for event in events):
        raise TypeError("a log is a path or a list of events, as events() and on_event give")
    return events


def _events_in(file: BufferedReader, path: str) -> Iterator[Event]:
    if file.peek().startswith(b"SQLite format 3\0"):
        raise LoopError("invalid_input", f"{path} is a store, not a JSON Lines file")
    lines = pairwise(chain(_lines(_as_utf8(file, path)), [(0, b"")]))
    for seq, ((number, line), (_, following)) in enumerate(lines, 1):
        if seq == 1 and following and line in (b"{", b"["):  # an export, say
            advice = "one JSON document begins here, where a log has one event a line"
            raise LoopError("corrupt_log", f"{path}, line {number}: {advice}")
        if isinstance(event := _read_line(line, seq), Event):
            yield event
        elif not following and _is_torn(line, event):
            warnings.warn(f"{path}, line {number}: left out a torn last line", stacklevel=3)
        else:
            raise LoopError(event.kind, f"{path}, line {number}: {event.message}")


def _as_utf8(file: BufferedReader, path: str) -> Iterator[bytes]:
    """PowerShell's `>` writes UTF-16. Half a character at the end belongs to a torn line."""
    encoding, size, read = json.detect_encoding(file.peek()), os.fstat(file.fileno()).st_size, 0
    decoder = codecs.getincrementaldecoder(encoding)()
    for chunk in iter(partial(file.read, 1 << 20), b""):
        if max(size, read := read + len(chunk)) > MAX_FILE_BYTES:  # a pipe has no size
            limit = f"{MAX_FILE_BYTES >> 30} GB"
            raise LoopError("invalid_input", f"{path} is too large: the limit is {limit}")
        yield chunk if encoding.startswith("utf-8") else decoder.decode(chunk).encode()


def _lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Numbered lines that are not blank. Bytes, since `str.splitlines` also splits at U+2028."""
    line, number = bytearray(), 0
    for piece in chain(chain.from_iterable(it.splitlines(True) for it in chunks), [b"\n", b""]):
        # A line is over once something other than the rest of its CRLF follows its end.
        is_over = line.endswith((b"\r", b"\n")) and not (line.endswith(b"\r") and piece == b"\n")
        if len(line) > MAX_LINE_BYTES + 2:  # it will be refused, so we read no further
            yield number + 1, bytes(line)
            return
        if is_over:
            number += 1
            if text := bytes(line).removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n" + _PADDING):
                yield number, text
            line.clear()
        line += piece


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
