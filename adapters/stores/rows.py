"""What all stores accept, and how a database's rows hold events and snapshots.

An event's row is its log line taken apart, with a checksum: `(seq, v, id, at, type, data,
checksum)`. Its `data` is JSON, in which each attachment is named by its digest.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

from returns.result import Failure

from turnfold.core.log.codec import ENVELOPE, FORMAT_VERSION, parse_stored, read_record, to_stored
from turnfold.core.values.events import Event, Opened
from turnfold.core.values.messages import Blob

from . import Snapshot, StoreError

MAX_ID_LENGTH = 512  # at four bytes a character, this still fits a PostgreSQL index

# A log is read a page at a time, so that other work gets its turn. The last row may overshoot.
PAGE_ROWS, PAGE_BYTES = 500, 4 * 2**20

BlobOf = Callable[[str, int], Blob]  # given a digest and a size
Row = tuple[int, int, str, int, str, bytes, int]


class Page(NamedTuple):
    edition: object  # changes if the log is rewritten, or deleted and begun again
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
        check_ids(events[0].user_id, events[0].owner)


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


def digest(*parts: object) -> str:
    """A name may be of any length and hold NUL, which no database's index allows."""
    name = "\0".join(map(str, parts)).encode(errors="surrogatepass")
    return blake2b(name, digest_size=16).hexdigest()


def to_row(log: str, event: Event, blobs: dict[str, Blob]) -> Row:
    """Its attachments go into `blobs`, by their digests."""
    seq, id, at, type = event.seq, event.id, event.at, event.type
    try:
        data = to_stored(event, blobs, without=ENVELOPE)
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


def from_rows(log: str, after: int, rows: Sequence[Sequence[Any]], blob_of: BlobOf) -> Page:
    """From the log's key, `rewritten_seq` and length, left-joined to its next rows, as bytes."""
    if not rows:
        return Page(None, 0, [])
    length = rows[0][2]
    events: list[Event] = []
    for seq, row in enumerate(rows, after + 1):
        if row[3] == seq:
            events.append(_from_row(log, row[3:], blob_of))
        elif seq <= length:
            raise _unreadable(log, seq, "it is missing")
        else:
            break
    return Page(rows[0][:2], length, events)


def _from_row(log: str, row: Sequence[Any], blob_of: BlobOf) -> Event:
    seq, version, id, at, type, data, checksum = row
    try:
        # Rows that release 0.1.0 wrote have no checksum.
        if checksum is not None and checksum != _checksum(log, seq, version, id, at, type, data):
            raise _unreadable(log, seq, "it does not match its checksum")
        record = {"v": version, "seq": seq, "id": id.decode(), "at": at, "type": type.decode()}
        record["data"] = parse_stored(data, blob_of)
    except (ValueError, TypeError, RecursionError) as error:
        raise _unreadable(log, seq, f"not JSON in UTF-8: {error}") from None
    result = read_record(record)
    if isinstance(result, Failure):
        raise _unreadable(log, seq, result.failure().message, result.failure().kind)
    return result.unwrap()


def _unreadable(log: str, seq: int, cause: str, kind: str = "corrupt_log") -> StoreError:
    return StoreError(f"cannot read event {seq} of the log {log!r}: {cause}", kind=kind)


def snapshot_row(snapshot: Snapshot) -> dict[str, object]:
    release, event_id = snapshot.release.encode(), snapshot.event_id.encode()
    return {
        "release": snapshot.release,
        "seq": snapshot.seq,
        "event_id": snapshot.event_id,
        "data": snapshot.data,
        "checksum": _snapshot_checksum(release, snapshot.seq, event_id, snapshot.data),
    }


def read_snapshot(
    release: bytes, seq: int, event_id: bytes, checksum: int, data: bytes
) -> Snapshot | None:
    if checksum != _snapshot_checksum(release, seq, event_id, data):
        return None
    return Snapshot(release.decode(), seq, event_id.decode(), data)


def _snapshot_checksum(release: bytes, seq: int, event_id: bytes, data: bytes) -> int:
    return crc32(data, crc32(b"%b\0%a\0%b\0" % (release, seq, event_id)))


def entry_rows(entries: Mapping[str, str]) -> list[dict[str, object]]:
    pairs = ((digest(name), text.encode(errors="surrogatepass")) for name, text in entries.items())
    return [
        {"name": name, "value": value, "checksum": crc32(name.encode() + value)}
        for name, value in sorted(pairs)
    ]


def read_entries(names: Mapping[str, str], rows: Sequence[Any]) -> dict[str, str] | None:
    """From the snapshot's row, left-joined to its entries. `names` has each name by its digest."""
    found = {}
    for name, value, checksum in rows:
        if name is None:
            continue
        if checksum != crc32(name.encode() + value):
            return None
        found[names[name]] = value.decode(errors="surrogatepass")
    return found if rows else None
