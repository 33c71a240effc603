"""What all stores accept, and how a database's rows hold events.

A row is a log line taken apart: `(seq, v, id, at, type, data, checksum)`, with `data` as JSON.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal, NamedTuple
from zlib import crc32

import msgspec
from returns.result import Failure

from turnfold.core.formats.codec import FORMAT_VERSION, read_record
from turnfold.core.formats.plain import to_data
from turnfold.core.machine.groups import is_group_log
from turnfold.core.values.events import Event, Opened
from turnfold.core.views.standing import Standing

from . import LogInfo, StoreError

MAX_ID_LENGTH = 512  # at four bytes a character, this still fits a PostgreSQL index

# A log is read a page at a time, so that other work gets its turn. The last row may overshoot.
PAGE_ROWS, PAGE_BYTES = 500, 4 * 2**20

Row = tuple[int, int, str, int, str, bytes, int]


class Page(NamedTuple):
    key: int | None  # the log's; None if there is no such log
    length: int  # of the whole log
    events: list[Event]


@lru_cache(maxsize=4096)  # every append checks its id
def check_ids(*ids: str | None) -> None:
    """Refuse what one store could not hold, so that every log can move to any other."""
    for id in ids:
        if id is None:
            continue
        if not isinstance(id, str):
            raise TypeError(f"an id is a str, not {type(id).__name__}")
        if len(id) > MAX_ID_LENGTH:
            raise StoreError(f"the id {id[:40]!r}... is over {MAX_ID_LENGTH} characters long")
        if "\0" in id or id.encode(errors="replace").decode() != id:
            raise StoreError(f"the id {id!r} holds a NUL or a lone surrogate")


def check_batch(id: str, events: Sequence[Event]) -> None:
    check_ids(id)
    if not events or events[0].seq < 1:
        raise ValueError("append takes at least one event, and positions start at 1")
    for seq, event in enumerate(events, events[0].seq):
        if event.seq != seq:
            raise ValueError(f"the batch has position {event.seq} where {seq} should be")
    if isinstance(events[0], Opened):
        check_ids(events[0].user_id)


def describe(id: str, events: Sequence[Event], standing: Standing | None = None) -> LogInfo:
    """The listing of a log that holds just these events."""
    first = events[0]
    user_id = first.user_id if isinstance(first, Opened) else None
    kind: Literal["conversation", "group"] = "group" if is_group_log(events) else "conversation"
    status, due_at = (standing.status, standing.due_at) if standing else (None, None)
    return LogInfo(id, kind, user_id, len(events), first.at, events[-1].at, status, due_at)


def to_row(log: str, event: Event) -> Row:
    fields = to_data(event)
    for column in ("seq", "id", "at"):
        fields.pop(column, None)
    seq, id, at, type = event.seq, event.id, event.at, event.type
    try:
        data = msgspec.json.encode(fields)
        checksum = _checksum(log, seq, FORMAT_VERSION, id.encode(), at, type.encode(), data)
    except UnicodeError as error:
        raise StoreError(f"a {type} event cannot be stored: {error.args[-1]}") from None
    return seq, FORMAT_VERSION, id, at, type, data, checksum


def _checksum(
    log: str, seq: int, version: int, id: bytes, at: int, type: bytes, data: bytes
) -> int:
    """Releases must agree on this. The log's id is in it, so a row cannot stray into another."""
    return crc32(
        data, crc32(b"%b\0%d\0%d\0%b\0%d\0%b\0" % (log.encode(), seq, version, id, at, type))
    )


def from_rows(log: str, after: int, rows: Sequence[Sequence[Any]]) -> Page:
    """From the log's key and length, left-joined to its next rows, whose text comes as bytes."""
    if not rows:
        return Page(None, 0, [])
    key, length = rows[0][:2]
    events: list[Event] = []
    for seq, row in enumerate(rows, after + 1):
        if row[2] == seq:
            events.append(_from_row(log, *row[2:]))
        elif seq <= length:
            raise _unreadable(log, seq, "it is missing")
        else:
            break
    return Page(key, length, events)


def _from_row(
    log: str, seq: int, version: int, id: bytes, at: int, type: bytes, data: bytes, checksum: object
) -> Event:
    try:
        # Rows that release 0.1.0 wrote have no checksum.
        if checksum is not None and checksum != _checksum(log, seq, version, id, at, type, data):
            raise _unreadable(log, seq, "it does not match its checksum")
        record = {"v": version, "seq": seq, "id": id.decode(), "at": at, "type": type.decode()}
        record["data"] = msgspec.json.decode(data)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise _unreadable(log, seq, f"not JSON in UTF-8: {error}") from None
    result = read_record(record)
    if isinstance(result, Failure):
        raise _unreadable(log, seq, result.failure().message, result.failure().kind)
    return result.unwrap()


def _unreadable(log: str, seq: int, cause: str, kind: str = "corrupt_log") -> StoreError:
    return StoreError(f"cannot read event {seq} of the log {log!r}: {cause}", kind=kind)


def check_schema_version(found: int, supported: int, where: str) -> None:
    if found not in range(1, supported + 1):
        raise StoreError(
            f"{where} has schema version {found}, where this release reads {supported}; "
            "upgrade turnfold",
            kind="unsupported_log",
        )


def fingerprint(name: str) -> int:
    """62 bits that stand for a name. Releases must agree on them, or two could take one lock."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 2
