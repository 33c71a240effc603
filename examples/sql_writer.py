"""Writes a query. The database tries each one first, and its complaint goes back to the model.

python examples/sql_writer.py "Which town has spent the most?"
"""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass

from turnfold import Agent, AsyncConversation, RunContext

SCHEMA = "CREATE TABLE orders (id INTEGER PRIMARY KEY, town TEXT, cents INTEGER)"
Database = sqlite3.Connection


@dataclass
class Query:
    sql: str


async def try_it(query: Query, context: RunContext[Database]) -> str | None:
    try:
        await asyncio.to_thread(lambda: context.deps.execute(query.sql).fetchone())
    except sqlite3.Error as error:
        return f"SQLite refuses that query: {error}"
    return None


agent = Agent(
    os.environ.get("TURNFOLD_MODEL") or "local",
    name="sql_writer",
    instructions=f"Write one SQLite query that answers the question.\n{SCHEMA}",
    output_type=Query,
    validate_output=try_it,
)


async def main(question: str) -> None:
    with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
        database.execute(SCHEMA)
        database.execute("INSERT INTO orders VALUES (1, 'Ely', 900), (2, 'Rye', 400)")
        database.execute("PRAGMA query_only = ON")
        async with AsyncConversation(agent, deps=database) as chat:
            result = await chat.send_message(question)
        sql = result.alt(lambda error: sys.exit(f"error: {error}")).unwrap().output.sql
        print(sql, *database.execute(sql), sep="\n")


asyncio.run(main(sys.argv[1]))
