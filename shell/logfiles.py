"""Logs as JSON Lines files."""

import codecs
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from returns.result import Failure, Result, Success

from turnfold.core.codec import decode_event, encode_event
from turnfold.core.events import Event
from turnfold.core.values import evolve

from .errors import LoopError

MAX_LINE_BYTES = 256 * 1024 * 1024


def write_log(events: Iterable[Event], path: str | os.PathLike[str]) -> None:
    """Write one event a line. The file is replaced whole or not at all."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            for seq, event in enumerate(events, 1):
                file.write(encode_event(event if event.seq else evolve(event, seq=seq)) + "\n")
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read_log(path: str | os.PathLike[str]) -> Result[list[Event], LoopError]:
    """Read a log. A torn last line, as a crash leaves, gives the rest and a warning."""
    try:
        lines = _lines(Path(path))
    except OSError as error:
        return Failure(LoopError("invalid_input", f"cannot read {path}: {error.strerror}"))
    except UnicodeError as error:
        return Failure(LoopError("corrupt_log", f"{path} is not text: {error}"))
    events: list[Event] = []
    for number, line in lines:
        if len(line) > MAX_LINE_BYTES:
            return Failure(LoopError("corrupt_log", f"{path}, line {number}: over 256 MB long"))
        decoded = decode_event(line)
        if isinstance(decoded, Failure):
            problem = decoded.failure()
            if events and number == lines[-1][0] and problem.message.startswith("not JSON"):
                warnings.warn(f"{path}, line {number}: left out a torn last line", stacklevel=2)
                break
            return Failure(LoopError(problem.kind, f"{path}, line {number}: {problem.message}"))
        event = decoded.unwrap()
        if event.seq != len(events) + 1:
            gap = f"expected event {len(events) + 1}, found event {event.seq}"
            return Failure(LoopError("corrupt_log", f"{path}, line {number}: {gap}"))
        events.append(event)
    return Success(events)


def _lines(path: Path) -> list[tuple[int, bytes]]:
    """Numbered lines that are not blank. Bytes, since `str.splitlines` also splits at U+2028."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell's `>`
        data = data.decode("utf-16").encode()
    lines = enumerate(data.removeprefix(codecs.BOM_UTF8).splitlines(), 1)
    return [(number, line) for number, line in lines if line and not line.isspace()]
