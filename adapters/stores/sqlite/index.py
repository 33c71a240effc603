"""Memory's index, in SQLite."""

from collections.abc import Callable, Sequence
from sqlite3 import Connection

from .. import LogInfo
from ..sql import Cursor, Entry, Source
from . import logs
from .database import Database
from .deletion import delete
from .words import add_words, adopt_old_words, best_matches

_COLUMNS = ", ".join(Entry._fields)

_LATEST = """
SELECT kind, text, max(at) FROM memories WHERE scope = :scope AND source = :source
GROUP BY digest ORDER BY max(at) DESC, max(key) DESC LIMIT :limit
"""


class SqliteIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, entries: Sequence[Entry]) -> None:
        def add(db: Connection) -> None:
            with db:
                db.execute("BEGIN IMMEDIATE")
                _insert(db, entries)

        await self._database.run(add)

    async def find(
        self, scope: str, source: Source, terms: Sequence[str], limit: int
    ) -> Sequence[tuple[str, str, int]]:
        if terms:
            await self._database.repeat(adopt_old_words)
            return await self._database.run(best_matches, scope, source, terms, limit)
        values = {"scope": scope, "source": source, "limit": limit}
        return await self._database.run(lambda db: list(db.execute(_LATEST, values)))

    async def behind(self, conversation_id: str, user_id: str | None) -> Sequence[Cursor]:
        where = "id = :id AND user_id IS NULL" if user_id is None else "user_id = :user_id"
        query = f"SELECT key, id, indexed FROM logs WHERE {where} AND indexed < length ORDER BY key"
        values = {"id": conversation_id, "user_id": user_id}
        return await self._database.run(
            lambda db: [Cursor(*row) for row in db.execute(query, values)]
        )

    async def advance(
        self, cursor: Cursor, upto: int, entries: Sequence[Entry], *, replaces: bool
    ) -> bool:
        def advance(db: Connection) -> bool:
            with db:
                db.execute("BEGIN IMMEDIATE")
                move = "UPDATE logs SET indexed = ? WHERE key = ? AND indexed = ?"
                if not db.execute(move, (upto, cursor.key, cursor.indexed)).rowcount:
                    return False
                if replaces:
                    clear = "DELETE FROM memories WHERE conversation_id = ? AND source = 'message'"
                    db.execute(clear, (cursor.id,))
                _insert(db, entries)
                return True

        return await self._database.run(advance)

    async def all_facts(self) -> Sequence[Entry]:
        query = f"SELECT {_COLUMNS} FROM memories WHERE source = 'fact' ORDER BY at, key"
        return await self._database.run(lambda db: [Entry(*row) for row in db.execute(query)])


class DetachedIndex(SqliteIndex):
    """An index in memory, for logs that are kept elsewhere. It mirrors only their listing."""

    def __init__(self, listing: Callable[[], Sequence[LogInfo]]) -> None:
        super().__init__(Database(None))
        self._listing = listing

    async def behind(self, conversation_id: str, user_id: str | None) -> Sequence[Cursor]:
        def mirror(db: Connection) -> None:
            for log in self._listing():
                if log.user_id == user_id and not logs.add_listing(db, log):
                    db.execute("UPDATE logs SET length = ? WHERE id = ?", (log.length, log.id))

        await self._database.run(mirror)
        return await super().behind(conversation_id, user_id)

    async def forget(self, id: str | None, user_id: str | None) -> None:
        await self._database.run(delete, id, user_id)


def _insert(db: Connection, entries: Sequence[Entry]) -> None:
    kept: dict[tuple[str, str], tuple[int, str, str, str]] = {}
    for entry in entries:
        db.execute(
            "DELETE FROM memories WHERE conversation_id = ? AND digest = ? AND at <= ?",
            (entry.conversation_id, entry.digest, entry.at),
        )
        added = db.execute(
            f"INSERT INTO memories ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            entry,
        )
        if added.rowcount and (key := added.lastrowid):
            kept[entry.conversation_id, entry.digest] = key, entry.scope, entry.source, entry.text
    if kept:
        add_words(db, [*kept.values()])
