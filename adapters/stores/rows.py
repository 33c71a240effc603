"""What all stores accept, and how a database's rows hold events.

A row is a log line taken apart: `(seq, v, id, at, type, data)`, with `data` as JSON text.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Literal

import msgspec
from returns.result import Failure

from turnfold.core.formats.codec import FORMAT_VERSION, read_record, to_data
from turnfold.core.machine.groups import is_group_log
from turnfold.core.values.events import Event, Opened
from turnfold.core.views.standing import Standing

from . import LogInfo, StoreError

MAX_ID_LENGTH = 512  # at four bytes a character, this still fits a PostgreSQL index

Row = tuple[int, int, str, int, str, str]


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


def to_row(event: Event) -> Row:
    data = to_data(event)
    for column in ("seq", "id", "at"):
        data.pop(column, None)
    try:
        text = msgspec.json.encode(data).decode()
    except UnicodeError as error:
        raise StoreError(f"a {event.type} event cannot be stored: {error.args[-1]}") from None
    return event.seq, FORMAT_VERSION, event.id, event.at, event.type, text


def from_rows(log: str, after: int, rows: Sequence[Sequence[Any]]) -> list[Event]:
    """Events from the log's length, left-joined to each of its rows past `after`."""
    events: list[Event] = []
    for _, seq, version, id, at, type, data in rows:
        if seq != after + len(events) + 1:
            break
        try:
            fields = msgspec.json.decode(data)
        except (ValueError, TypeError, RecursionError) as error:
            raise _unreadable(log, seq, f"not JSON: {error}") from None
        record = {"v": version, "seq": seq, "id": id, "at": at, "type": type, "data": fields}
        result = read_record(record)
        if isinstance(result, Failure):
            raise _unreadable(log, seq, result.failure().message, result.failure().kind)
        events.append(result.unwrap())
    if rows and after + len(events) < rows[0][0]:
        raise _unreadable(log, after + len(events) + 1, "it is missing")
    return events


def _unreadable(log: str, seq: int, cause: str, kind: str = "corrupt_log") -> StoreError:
    return StoreError(f"cannot read event {seq} of the log {log!r}: {cause}", kind=kind)


def check_schema_version(found: int, supported: int, where: str) -> None:
    if found != supported:
        raise StoreError(
            f"{where} has schema version {found}, where this release reads {supported}; "
            "upgrade turnfold",
            kind="unsupported_log",
        )


def fingerprint(name: str) -> int:
    """62 bits that stand for a name. Releases must agree on them, or two could take one lock."""
    return int.from_bytes(blake2b(name.encode(), digest_size=8).digest()) >> 2
