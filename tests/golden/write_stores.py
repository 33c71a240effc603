"""Write a release's golden stores, once, with that release installed.

python tests/golden/write_stores.py FOLDER POSTGRES_URL
"""

import asyncio
import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from turnfold import (
    Agent,
    AsyncRemoteConversation,
    Block,
    Conversation,
    Group,
    Guard,
    Image,
    Worker,
    memory_tools,
    tool,
)
from turnfold.adapters import open_store
from turnfold.testing import ScriptedModel, call

CARD = "4111111111111111"
PHOTO = Image(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))


@tool(needs_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    return "refunded"


def agent(*script, **name):
    guard = Guard(input=lambda text, _: Block("no cards") if CARD in text else None)
    return Agent(ScriptedModel(script), tools=[refund, *memory_tools()], guards=[guard], **name)


def shop(*script):
    return agent(*script, name="shop")


async def through_a_worker(store):
    async with (
        Worker(shop("Hello."), store=store),
        AsyncRemoteConversation(id="guarded", user_id="ann", store=store) as chat,
    ):
        assert (await chat.send_message(f"My card is {CARD}")).failure().kind == "blocked"
        (await chat.send_message("Never mind")).unwrap()


def fill(store):
    asyncio.run(through_a_worker(store))

    def chat(id, agent, **options):
        return Conversation(agent, id=id, user_id="ann", store=store, **options)

    with chat("approval", shop(call("refund", order=7))) as it:
        it.send_message(["The vase from Zürich came broken", PHOTO]).unwrap()
    script = call("remember_fact", text="Ann likes cafés"), call("search_messages", query="card")
    with chat("unnamed", agent(*script, "Noted.")) as it:
        it.send_message("I like cafés").unwrap()
    with chat("long", shop("First."), lazy=True) as it:
        it.send_message(["One", PHOTO], key="one").unwrap()
        for number in range(100):
            it.update_state("number", number).unwrap()
        it.submit("Later", at=datetime(2100, 1, 1, tzinfo=UTC)).unwrap()
    with Group("shopping", id="group", store=store) as group:
        group.add_message("Host", "What do we need?").unwrap()
    with closing(open_store(store)) as opened:
        if hasattr(opened, "redact"):
            asyncio.run(opened.redact("unnamed", lambda text: text.replace("I like", "I love")))
            asyncio.run(opened.list_logs(text="vase"))
    exports = {}
    for id in ("guarded", "approval", "unnamed", "long"):
        with chat(id, agent() if id == "unnamed" else shop()) as it:
            exports[id] = it.export_conversation()
            del exports[id]["exported_at"]
    return json.dumps(exports, indent=1, ensure_ascii=False) + "\n"


def write(folder, server):
    import psycopg

    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        (folder / "sqlite.json").write_text(fill(f"{scratch}/store.db"), encoding="utf-8")
        shutil.copy(f"{scratch}/store.db", folder / "sqlite.db")
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute("CREATE SCHEMA golden")
        try:
            exports = fill(f"{server}?options=-csearch_path%3Dgolden")
            command = ["pg_dump", "--schema=golden", "--inserts", "--no-owner", "--no-acl", server]
            dumped = subprocess.check_output(command, text=True)
        finally:
            admin.execute("DROP SCHEMA golden CASCADE")
    noise = r"(?m)^(--|SET |\\|CREATE SCHEMA|SELECT pg_catalog.set_config).*\n"
    statements = re.sub(r"\n{2,}", "\n", re.sub(noise, "", dumped)).replace("golden.", "")
    (folder / "postgres.sql").write_text(statements, encoding="utf-8")
    (folder / "postgres.json").write_text(exports, encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2])
