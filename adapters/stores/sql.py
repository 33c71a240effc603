"""What SQLite and PostgreSQL do alike: keep events, attachments and snapshots in rows."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import cast

from attrs import evolve

from turnfold.core.values.events import Event
from turnfold.core.values.messages import Blob

from . import Snapshot, StoreError, tables
from .base import BaseStore, Rewrite
from .rows import Page, check_ids, digest, read_entries, read_snapshot
from .tables import Append, Encoded, Sql

_LOAD_SNAPSHOT = """
SELECT key, bytes(release), seq, bytes(event_id), checksum, blob(data)
FROM $logs JOIN $snapshots ON log = key WHERE id = :id
"""
_SNAPSHOT_BLOBS = f"""
SELECT digest, size FROM $attachment_uses JOIN $attachments USING (digest)
WHERE log = :key AND seq = {tables.SNAPSHOT_SEQ}
"""
_LOOK_UP = """
SELECT name, blob(value), entry.checksum
FROM $logs JOIN $snapshots AS snapshot ON snapshot.log = key
LEFT JOIN $snapshot_entries AS entry ON entry.log = key AND name IN :names
WHERE id = :id AND release = :release AND seq >= :base
"""


class SqlStore(BaseStore):
    @abstractmethod
    def _read_page(self, id: str, after: int) -> Awaitable[Page]: ...

    @abstractmethod
    def _append_plainly(self, append: Append) -> Awaitable[bool]:
        """Events without attachments, as quickly as this database can. It wakes the watchers."""

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        check_ids(id)
        edition, length, events = await self._read_page(id, after)
        while after + len(events) < length:
            page = await self._read_page(id, after + len(events))
            if page.edition != edition:
                edition, length, events = await self._read_page(id, after)
            elif page.events:
                events += page.events
            else:
                break
        return events

    async def _append(self, id: str, events: Sequence[Event]) -> bool:
        append = Append(id, events)
        if append.attachments:
            return await self._rewrite(id, events, Rewrite())
        return await self._append_plainly(append)

    async def _rewrite(self, id: str, events: Sequence[Event], rewrite: Rewrite) -> bool:
        append, rewritten = Append(id, events), Encoded(id, rewrite.events)
        held = (append.attachments | rewritten.attachments).values()
        size = await self._load_new(blob for blobs in held for blob in blobs.values())

        def write(sql: Sql) -> bool:
            tables.key_of(sql, id, "FOR UPDATE")
            if not (rewrite.is_current(id, sql) and append.apply(sql)):
                return False
            key = cast(int, tables.key_of(sql, id))
            tables.use_attachments(sql, key, append.attachments)
            if rewritten.rows:
                tables.rewrite(sql, key, rewritten)
            rewrite.replace_facts(id, sql)
            sql.announce(id, append.length)
            return True

        size += append.size + rewritten.size
        if is_done := await self._database.write(write, size=size):
            self._watchers.wake(id, append.length)
        return is_done

    def _remove(self, work: Callable[[Sql], list[str]]) -> Awaitable[list[str]]:
        return self._database.write(work, size=None)

    def _blob(self, digest: str, size: int) -> Blob:
        def load() -> str:
            query = "SELECT bytes(data) FROM $attachments WHERE digest = :digest"
            if not (rows := self._database.call(lambda sql: list(sql(query, digest=digest)))):
                raise tables.deleted_attachment(digest)
            text: str = rows[0][0].decode("ascii", "ignore")
            if Blob.of(text).digest != digest:
                raise StoreError(f"the attachment {digest} is damaged", kind="corrupt_log")
            return text

        return Blob.stored(digest, size, load)

    async def _load_new(self, blobs: Iterable[Blob]) -> int:
        """Load those that are another store's. Gives the size of all that may be written."""
        wanted = {blob.digest: blob for blob in blobs}
        if unloaded := {digest for digest, blob in wanted.items() if not blob.is_loaded}:
            here = await self._database.read(lambda sql: tables.stored_digests(sql, unloaded))
            await self._database.compute(lambda: [wanted[it].base64 for it in unloaded - here])
        return sum(blob.size for blob in wanted.values() if blob.is_loaded)

    async def save_snapshot(
        self, id: str, snapshot: Snapshot, entries: Mapping[str, str], *, base: int
    ) -> bool:
        check_ids(id)
        size = len(snapshot.data) + await self._load_new(snapshot.blobs.values())
        return await self._database.write(
            lambda sql: tables.save_snapshot(sql, id, snapshot, entries, base),
            size=size + 100 * len(entries),
            is_cache=True,
        )

    async def load_snapshot(self, id: str) -> Snapshot | None:
        def load(sql: Sql) -> Snapshot | None:
            for key, *row in list(sql(_LOAD_SNAPSHOT, id=id)):
                if snapshot := read_snapshot(*row):
                    blobs = {it[0]: self._blob(*it) for it in sql(_SNAPSHOT_BLOBS, key=key)}
                    return evolve(snapshot, blobs=blobs)
            return None

        check_ids(id)
        return await self._database.read(load)

    async def look_up(
        self, id: str, names: Sequence[str], *, release: str, base: int
    ) -> Mapping[str, str] | None:
        check_ids(id)
        by_digest = {digest(name): name for name in names}
        rows = await self._rows(_LOOK_UP, id=id, names=[*by_digest], release=release, base=base)
        return read_entries(by_digest, rows)
