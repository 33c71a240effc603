"""Our SQL in SQLite's dialect, and its indexes of words: a row for each word of a log or a memory.

FTS5 can forget a word only by rewriting its whole index, so a deletion would cost as much as
everybody's text. Here it removes its own rows. FTS5 still lends its stemmer.
"""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing

from turnfold.core.context.memory import index_terms

from ..rows import fingerprint
from ..tables import OF_AGENT, Entry, Source, Values, translator

_DIALECT = {
    r"\$events": "event_rows",
    r"\$": "",
    r"IN (:\w+)": r"IN (SELECT value FROM json_each(\1))",
    r"\b(?:bytes|blob)\(([\w.]+)\)": r"CAST(\1 AS BLOB)",
    r"\btext\(\?\)": "CAST(? AS TEXT)",
    r"FOR (UPDATE|NO KEY UPDATE|KEY SHARE)": "",
}

_ADD_MEMORY = f"""
INSERT INTO memories ({", ".join(Entry._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO NOTHING
"""

_MATCHES = """
SELECT word, count(*), avg(size) FROM memory_words
WHERE scope = ? AND word IN (SELECT value FROM json_each(?)) GROUP BY word
"""

# BM25 with its usual constants: k1 = 1.2 and b = 0.75.
_BEST = f"""
SELECT kind, text, max(at)
FROM (
    SELECT memory, sum(weight.value * count / (count + 0.3 + 0.9 * size / :usual_size)) AS score
    FROM json_each(:weights) AS weight CROSS JOIN memory_words
    WHERE scope = :scope_key AND word = CAST(weight.key AS INTEGER) GROUP BY memory
) CROSS JOIN memories ON key = memory
WHERE scope = :scope AND source = :source AND {OF_AGENT}
GROUP BY digest ORDER BY max(score) DESC, max(at) DESC, max(key) DESC LIMIT :limit
"""


_translated = translator(_DIALECT)


class SqliteSql:
    WITH_WORDS = """key IN (
        SELECT log FROM log_words WHERE word IN :words GROUP BY log HAVING count(*) = :word_count
    )"""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection

    def __call__(self, query: str, /, *placed: object, **values: object) -> sqlite3.Cursor:
        if values and "IN :" in query:
            lists = [(name, it) for name, it in values.items() if isinstance(it, list)]
            values |= {name: json.dumps(it, ensure_ascii=False) for name, it in lists}
        return self.connection.execute(_translated(query), placed or values)

    def many(self, query: str, rows: Iterable[Values], /) -> None:
        self.connection.executemany(_translated(query), rows)

    def announce(self, id: str, length: int) -> None:
        """They poll."""

    def as_words(self, terms: Collection[str]) -> list[int]:
        return list(map(fingerprint, terms))

    def add_words(self, words: Mapping[int, list[int]]) -> None:
        rows = sorted((word, log) for log, own in words.items() for word in own)
        self.connection.executemany("INSERT OR IGNORE INTO log_words VALUES (?, ?)", rows)

    def add_memories(self, entries: Sequence[Entry]) -> None:
        db, keys = self.connection, []
        for entry in entries:
            db.execute(
                "DELETE FROM memories WHERE conversation_id = ? AND digest = ? AND at <= ?",
                (entry.conversation_id, entry.digest, entry.at),
            )
            if (added := db.execute(_ADD_MEMORY, entry)).rowcount:
                keys.append(added.lastrowid)
        index_memories(db, "key IN (SELECT value FROM json_each(?))", json.dumps(keys))

    def best_memories(
        self, scope: str, source: Source, agent: str, terms: Sequence[str], limit: int
    ) -> list[tuple[str, str, int]]:
        db = self.connection
        scope_key, words = _scope_key(scope, source), [*_stems(set(terms)).values()]
        if not (matches := db.execute(_MATCHES, (scope_key, json.dumps(words))).fetchall()):
            return []
        count = "SELECT count(*) FROM memories WHERE scope = ? AND source = ?"
        [(total,)] = db.execute(count, (scope, source))
        weights = {
            word: math.log((max(total, hits) + 1) / (hits + 0.5)) for word, hits, _ in matches
        }
        values = {
            "weights": json.dumps(weights),
            "usual_size": sum(size for *_, size in matches) / len(matches),
            "scope_key": scope_key,
            "scope": scope,
            "source": source,
            "agent": agent,
            "limit": limit,
        }
        return self(_BEST, **values).fetchall()


def index_memories(db: sqlite3.Connection, which: str, *values: object) -> None:
    query = f"SELECT key, scope, source, text FROM memories WHERE {which}"
    if not (memories := db.execute(query, values).fetchall()):
        return
    terms = [index_terms(text) for *_, text in memories]
    words = _stems({term for each in terms for term in each})
    rows = []
    for (key, scope, source, _), own in zip(memories, terms, strict=True):
        scope_key, counts = _scope_key(scope, source), Counter(words[term] for term in own)
        rows += [(scope_key, word, key, count, len(own)) for word, count in counts.items()]
    db.executemany("INSERT OR REPLACE INTO memory_words VALUES (?, ?, ?, ?, ?)", sorted(rows))


def _scope_key(scope: str, source: str) -> int:
    """Narrows a search within the index. It is for speed only: the scope itself is compared too."""
    return fingerprint(f"{source} {scope}")


def _stems(terms: set[str]) -> dict[str, int]:
    """Each term's stem, as a number."""
    ordered = list(terms)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE terms USING fts5 (term, tokenize = 'porter ascii')")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab (terms, instance)")
        db.executemany("INSERT INTO terms (rowid, term) VALUES (?, ?)", enumerate(ordered))
        # As bytes, since the stemmer may cut a character in two.
        stems = dict(db.execute("SELECT doc, hex(term) FROM stems"))
    return {term: fingerprint(stems.get(index, "")) for index, term in enumerate(ordered)}
