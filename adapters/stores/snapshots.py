"""How a database's rows hold a snapshot and the entries of its index, each with a checksum."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import Any
from zlib import crc32

from . import Snapshot

EntryRow = tuple[str, bytes, int]  # the name's digest, the value, their checksum


def snapshot_values(id: str, snapshot: Snapshot, base: int) -> dict[str, object]:
    release, event_id = snapshot.release.encode(), snapshot.event_id.encode()
    return {
        "id": id,
        "base": base,
        "release": snapshot.release,
        "seq": snapshot.seq,
        "event_id": snapshot.event_id,
        "data": snapshot.data,
        "checksum": _checksum(release, snapshot.seq, event_id, snapshot.data),
    }


def read_snapshot(
    release: bytes, seq: int, event_id: bytes, checksum: int, data: bytes
) -> Snapshot | None:
    if checksum != _checksum(release, seq, event_id, data):
        return None
    return Snapshot(release.decode(), seq, event_id.decode(), data)


def _checksum(release: bytes, seq: int, event_id: bytes, data: bytes) -> int:
    return crc32(data, crc32(b"%b\0%a\0%b\0" % (release, seq, event_id)))


def digest(name: str) -> str:
    """A name may be of any length and hold NUL, which no database's index allows."""
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def entry_rows(entries: Mapping[str, str]) -> list[EntryRow]:
    pairs = ((digest(name), text.encode(errors="surrogatepass")) for name, text in entries.items())
    return sorted((name, value, crc32(name.encode() + value)) for name, value in pairs)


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
