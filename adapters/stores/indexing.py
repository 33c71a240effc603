"""Memory on a database's full-text index.

Facts are written as they come. Messages are copied from the logs when somebody searches, from a
cursor kept for each log, so an append never pays for memory.
"""

import time
from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple, Protocol, cast

from turnfold.core.context.memory import Fact, FactKind, Passage, harvest, query_terms, scope_of

from . import Store
from .rows import check_ids

Source = Literal["fact", "message"]


class Entry(NamedTuple):
    """A row of the memories table."""

    scope: str
    source: Source
    conversation_id: str
    user_id: str | None
    kind: str  # a fact's kind, or a message's role
    text: str
    at: int
    digest: str  # the same for a fact that was repeated, and for a message and its fork's copy


class Cursor(NamedTuple):
    """How far a log is indexed. Its `key` is not reused, even by a new log of the same id."""

    key: int
    id: str
    indexed: int


class Index(Protocol):
    async def add(self, entries: Sequence[Entry]) -> None:
        """Of two entries with one conversation and digest, the later is kept."""

    async def find(
        self, scope: str, source: Source, terms: Sequence[str], limit: int
    ) -> Sequence[tuple[str, str, int]]:
        """Kind, text and time, once for each digest: the best matches, or the latest."""

    async def behind(self, conversation_id: str, user_id: str | None) -> Sequence[Cursor]:
        """The scope's logs that have grown since they were indexed."""

    async def advance(
        self, cursor: Cursor, upto: int, entries: Sequence[Entry], *, replaces: bool
    ) -> bool:
        """Add a log's messages, unless the cursor has moved or the log has been deleted."""

    async def all_facts(self) -> Sequence[Entry]:
        """Everybody's, the oldest first."""


class IndexedMemory:
    def __init__(self, store: Store, index: Index) -> None:
        self._store, self.index = store, index

    async def remember(
        self, facts: Sequence[Fact], *, conversation_id: str, user_id: str | None
    ) -> None:
        scope, now = _checked_scope(conversation_id, user_id), time.time_ns() // 1_000_000
        entries = [
            Entry(
                scope,
                "fact",
                conversation_id,
                user_id,
                it.kind,
                it.text,
                now,
                _digest(scope, it.kind, it.text),
            )
            for it in dict.fromkeys(facts)
        ]
        if entries:
            await self.index.add(entries)

    async def recall(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Fact]:
        scope = _checked_scope(conversation_id, user_id)
        rows = await self.index.find(scope, "fact", query_terms(query), max(limit, 0))
        return [Fact(cast(FactKind, kind), text) for kind, text, _ in rows]

    async def search_messages(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Passage]:
        scope = _checked_scope(conversation_id, user_id)
        for _attempt in range(3):  # a rival search may have moved a cursor, but less far
            cursors = await self.index.behind(conversation_id, user_id)
            if all([await self._catch_up(cursor, user_id) for cursor in cursors]):
                break
        rows = await self.index.find(scope, "message", query_terms(query), max(limit, 0))
        return [Passage(*row) for row in rows]

    async def _catch_up(self, cursor: Cursor, user_id: str | None) -> bool:
        events = await self._store.read(cursor.id, cursor.indexed)
        upto, replaces, passages = harvest(events, cursor.indexed)
        if upto == cursor.indexed:
            return True
        scope = scope_of(cursor.id, user_id)
        entries = [
            Entry(scope, "message", cursor.id, user_id, *passage, _digest(*passage))
            for passage in dict.fromkeys(passages)
        ]
        return await self.index.advance(cursor, upto, entries, replaces=replaces)


def _checked_scope(conversation_id: str, user_id: str | None) -> str:
    check_ids(conversation_id, user_id)
    return scope_of(conversation_id, user_id)


def _digest(*parts: object) -> str:
    return blake2b("\0".join(map(str, parts)).encode(), digest_size=16).hexdigest()
