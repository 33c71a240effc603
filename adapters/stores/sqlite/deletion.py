"""Deleting logs so that no trace of them stays in the files, and nobody else is held up."""

import asyncio
import contextlib
import threading
import time
from sqlite3 import Connection

from turnfold.core.context.memory import scope_of

from .. import StoreError
from ..forks import reset_after_fork
from .database import Database
from .words import adopt_old_words

_DOOMED = "FROM logs WHERE id = :id OR user_id = :user_id"

_WAIT_MS = 20  # how long one try at emptying the WAL may keep writers waiting
_FIRST_WAITS = (0.02, 0.05, 0.1, 0.2)  # seconds between the tries that a deletion waits for
_LATER_WAIT = 0.5


class Deleter:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._is_retrying = False  # changed only while the connection is held

    async def delete(self, id: str | None, user_id: str | None) -> list[str]:
        """Remove one log or one user, and name the logs."""
        await self._database.repeat(adopt_old_words)
        ids, has_changed = await self._database.run(delete, id, user_id)
        if has_changed:
            for seconds in _FIRST_WAITS:
                if await self._database.run(self._empty_wal_now_or_later):
                    break
                await asyncio.sleep(seconds)
        return ids

    def _empty_wal_now_or_later(self, db: Connection) -> bool:
        is_empty = _empty_wal(db)
        if not (is_empty or self._is_retrying):
            threading.Thread(target=self._retry, name="turnfold-erase", daemon=True).start()
            self._is_retrying = True
        return is_empty

    def _retry(self) -> None:
        def retry(db: Connection) -> None:
            self._is_retrying = False
            self._is_retrying = not _empty_wal(db)

        with contextlib.suppress(StoreError):
            while True:
                time.sleep(_LATER_WAIT)
                if self._database.is_closed:  # the last connection to close removes the WAL
                    return
                self._database.call(retry)
                if not self._is_retrying:
                    return


def delete(db: Connection, id: str | None, user_id: str | None) -> tuple[list[str], bool]:
    """The logs' ids, and whether anything was there. Triggers remove snapshots and words."""
    scope = None if user_id is None else scope_of("", user_id)
    names = {"id": id, "user_id": user_id, "scope": scope}
    with db:
        db.execute("BEGIN IMMEDIATE")
        ids = [id for (id,) in db.execute(f"SELECT id {_DOOMED}", names)]
        forgotten = db.execute(
            "DELETE FROM memories WHERE conversation_id = :id OR scope = :scope"
            f" OR conversation_id IN (SELECT id {_DOOMED})",
            names,
        ).rowcount
        if ids or forgotten:  # the old index, empty by now, keeps deleted words until it is rebuilt
            db.execute("INSERT INTO memory_terms (memory_terms) VALUES ('rebuild')")
        db.execute(f"DELETE FROM event_rows WHERE log IN (SELECT key {_DOOMED})", names)
        db.execute(f"DELETE {_DOOMED}", names)
    return ids, bool(ids or forgotten)


def _empty_wal(db: Connection) -> bool:
    """Old pages linger in the WAL. Emptying it waits for readers, with writers shut out."""
    [(patience,)] = db.execute("PRAGMA busy_timeout")
    db.execute(f"PRAGMA busy_timeout = {_WAIT_MS}").fetchall()
    try:
        [(is_busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        db.execute(f"PRAGMA busy_timeout = {patience}").fetchall()
    return not is_busy
