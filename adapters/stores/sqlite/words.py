"""The search index: a row for each word of each memory, ranked by BM25.

FTS5 can forget a word only by rewriting its whole index, so a deletion would cost as much as
everybody's memory. Here it removes its own rows. FTS5 still lends its stemmer.
"""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from sqlite3 import Connection

from turnfold.core.context.memory import index_terms

from ..rows import fingerprint

_ADOPTED_AT_ONCE = 2000

_MATCHES = """
SELECT word, count(*), avg(size) FROM memory_words
WHERE scope = ? AND word IN (SELECT value FROM json_each(?)) GROUP BY word
"""

# BM25 with its usual constants: k1 = 1.2 and b = 0.75.
_BEST = """
SELECT kind, text, max(at)
FROM (
    SELECT memory, sum(weight.value * count / (count + 0.3 + 0.9 * size / :usual_size)) AS score
    FROM json_each(:weights) AS weight CROSS JOIN memory_words
    WHERE scope = :scope_key AND word = CAST(weight.key AS INTEGER) GROUP BY memory
) CROSS JOIN memories ON key = memory
WHERE scope = :scope AND source = :source
GROUP BY digest ORDER BY max(score) DESC, max(at) DESC, max(key) DESC LIMIT :limit
"""


def add_words(db: Connection, memories: Sequence[tuple[int, str, str, str]]) -> None:
    """Index memories, each given as its key, scope, source and text."""
    terms = [index_terms(text) for *_, text in memories]
    words = _words({term for each in terms for term in each})
    rows = []
    for (key, scope, source, _), own in zip(memories, terms, strict=True):
        scope_key, counts = _scope_key(scope, source), Counter(words[term] for term in own)
        rows += [(scope_key, word, key, count, len(own)) for word, count in counts.items()]
    db.executemany("INSERT OR REPLACE INTO memory_words VALUES (?, ?, ?, ?, ?)", sorted(rows))


def best_matches(
    db: Connection, scope: str, source: str, terms: Sequence[str], limit: int
) -> list[tuple[str, str, int]]:
    scope_key, words = _scope_key(scope, source), [*_words(set(terms)).values()]
    if not (matches := db.execute(_MATCHES, (scope_key, json.dumps(words))).fetchall()):
        return []
    count = "SELECT count(*) FROM memories WHERE scope = ? AND source = ?"
    [(total,)] = db.execute(count, (scope, source))
    weights = {word: math.log((max(total, hits) + 1) / (hits + 0.5)) for word, hits, _ in matches}
    values = {
        "weights": json.dumps(weights),
        "usual_size": sum(size for *_, size in matches) / len(matches),
        "scope_key": scope_key,
        "scope": scope,
        "source": source,
        "limit": limit,
    }
    return db.execute(_BEST, values).fetchall()


def adopt_old_words(db: Connection) -> bool:
    """Move some of what release 0.1.0 indexed out of its FTS5 table. False if none was left."""
    if not db.execute("SELECT 1 FROM memory_terms LIMIT 1").fetchall():
        return False
    some = f"SELECT rowid FROM memory_terms ORDER BY rowid LIMIT {_ADOPTED_AT_ONCE}"
    with db:
        db.execute("BEGIN IMMEDIATE")
        old = db.execute(f"SELECT key, scope, source, text FROM memories WHERE key IN ({some})")
        add_words(db, old.fetchall())
        db.execute(f"DELETE FROM memory_terms WHERE rowid IN ({some})")
    return True


def _scope_key(scope: str, source: str) -> int:
    """Narrows a search within the index. It is for speed only: the scope itself is compared too."""
    return fingerprint(f"{source} {scope}")


def _words(terms: set[str]) -> dict[str, int]:
    """Each term's stem, as a number."""
    ordered = list(terms)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE terms USING fts5 (term, tokenize = 'porter ascii')")
        db.execute("CREATE VIRTUAL TABLE stems USING fts5vocab (terms, instance)")
        db.executemany("INSERT INTO terms (rowid, term) VALUES (?, ?)", enumerate(ordered))
        # As bytes, since the stemmer may cut a character in two.
        stems = dict(db.execute("SELECT doc, hex(term) FROM stems"))
    return {term: fingerprint(stems.get(index, "")) for index, term in enumerate(ordered)}
