"""Wrote this folder, but for agents.py and programs/. It is kept to show how, and is not run again.

    python write.py CHECKOUT POSTGRES_URL

`python` has 0.1.0 installed, from CHECKOUT, which is commit 3a92a96.
"""

import asyncio
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import agents
import click
import psycopg

from turnfold import Agent, Compaction, Conversation, Group, Summarizer, ToolResult, read_log, run_loop, write_log
from turnfold.adapters import open_store
from turnfold.cli import main as cli
from turnfold.core import Message, Response, Text, ToolSpec, Usage
from turnfold.testing import ScriptedModel, call

HERE = Path(__file__).resolve().parent
FACTS = '{"facts": [{"kind": "preference", "text": "Ann drinks oolong tea"}]}'
CRASHES = {
    "crashed-tool": call("pay", order=2),
    "crashed-repeatable": call("pay_once", order=3),
    "crashed-subagent": call("clerk", task="Pay for order 4"),
}


def write_manual(checkout):
    (HERE / "manual").mkdir(exist_ok=True)
    for page in [checkout / "README.md", *checkout.glob("docs/*.md")]:
        if blocks := re.findall(r"^```python\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S):
            # The prefix keeps a page such as mcp.md from hiding the module of that name.
            name = f"page_{page.stem.lower().replace('-', '_')}.py"
            (HERE / "manual" / name).write_text("\n".join(blocks), "utf-8")


def write_flags():
    context = click.Context(cli)
    commands = {"": cli} | {name: cli.get_command(context, name) for name in cli.list_commands(context)}
    flags = {
        name: [
            {
                "kind": each.param_type_name,
                "names": each.opts + each.secondary_opts,
                "required": each.required,
                "nargs": each.nargs,
                "multiple": each.multiple,
                "is_flag": getattr(each, "is_flag", False),
                "envvar": each.envvar,
                "default": each.default if isinstance(each.default, str | int | float) else None,
            }
            for each in command.params
        ]
        for name, command in commands.items()
    }
    (HERE / "cli.json").write_text(json.dumps(flags, indent=1) + "\n")


def crash(store, id):
    if id == "group":
        group = Group("shopping", id=id, store=store, deps="crash")
        group.add_agent(agents.speaker("Ann", ["We need tea."]))
        group.add_agent(agents.speaker("Bob", [call("pay", order=5)]))
        group.add_message("Host", "What do we need?").unwrap()
        group.run(["Ann", "Bob"], "Go on.")
    else:
        agent = agents.support([CRASHES[id]], clerk=[call("pay", order=4)])
        Conversation(agent, id=id, store=store, deps="crash").send_message("Pay", key="pay")


def fill(store):
    def chat(id, script, *, billing=(), **options):
        return Conversation(agents.support(script, billing=billing), id=id, store=store, deps=[], **options)

    with chat("approval", [call("refund", order=1)]) as it:
        assert it.send_message("Refund order 1").unwrap().status == "awaiting_approval"
        it.send_message("And thanks!").unwrap()
    for id in [*CRASHES, "group"]:
        assert subprocess.run([sys.executable, HERE / "write.py", "crash", store, id]).returncode == -signal.SIGKILL
    policy = Compaction(keep_recent=2, model=ScriptedModel(["The user likes blue."]))
    with chat("summary", ["Noted.", "Fine.", "Sure."], compaction=policy) as it:
        it.send_message("My colour is azure.", key="colour").unwrap()
        it.send_message("Something else.").unwrap()
        assert it.compact().unwrap()
        it.send_message("One more.").unwrap()
    script = [call("remember_fact", text="Ann lives in Oslo"), *["Noted."] * 5, FACTS]
    script += [call("search_messages", query="bicycle"), call("recall_facts", query="oolong"), "Tea."]
    with chat("memory", script, user_id="ann", distill=True) as it:
        for text in ["I live in Oslo.", "My bicycle is green.", "I like tea.", "Four.", "Five.", "What do I drink?"]:
            it.send_message(text).unwrap()
        assert "Ann drinks oolong tea" in it.get_messages()[-2].content, it.get_messages()
    with chat("keyed", ["First.", [call("pay", order=6)], "Second."]) as it:
        it.update_state("user.name", "Åsa").unwrap()
        it.update_metadata("channel", "mail").unwrap()
        it.send_message("One", key="a").unwrap()
        it.send_message("Two \u2028 \0 二", key="b").unwrap()
        first = next(event.seq for event in it.events() if event.type == "turn_ended")
        it.fork(first, id="fork").unwrap().close()
        it.submit("Three", key="c").unwrap()
    with chat("transfer", [call("transfer_to_billing")], billing=["Paid."]) as it:
        assert it.send_message("Is my invoice paid?").unwrap().metadata["agent"] == "billing"


def exports(store):
    """What 0.1.0 read from each conversation."""
    found = {}
    for id in ["approval", *CRASHES, "summary", "memory", "keyed", "fork", "transfer"]:
        with Conversation(agents.support(), id=id, store=store) as chat:
            found[id] = chat.export_conversation()
    return json.dumps(found, indent=1) + "\n"


def write_sqlite():
    fill("store.db")
    (HERE / "sqlite.json").write_text(exports("store.db"))
    with closing(sqlite3.connect("store.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy("store.db", HERE / "sqlite.db")


def write_postgres(server):
    schema = f"golden_{uuid.uuid4().hex}"
    url = f"{server}?options=-csearch_path%3D{schema}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE SCHEMA {schema}")
        try:
            fill(url)
            (HERE / "postgres.json").write_text(exports(url))
            dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "-n", schema, server], text=True)
        finally:
            admin.execute(f"DROP SCHEMA {schema} CASCADE")
    noise = ("--", "\\", "SET ", "CREATE SCHEMA", "SELECT pg_catalog.set_config")
    lines = [line for line in dump.split("\n") if line and not line.startswith(noise)]
    (HERE / "postgres.sql").write_text("\n".join(lines).replace(f"{schema}.", "") + "\n", "utf-8")


def write_logs():
    (HERE / "logs").mkdir(exist_ok=True)

    def record(name, agent, *texts, **options):
        with Conversation(agent, deps=[], **options) as chat:
            for text in texts:
                for pending in chat.send_message(text).unwrap().pending:
                    (chat.approve if pending.arguments["order"] == 1 else chat.deny)(pending.id).unwrap()
            write_log(chat.events(), HERE / f"logs/{name}.jsonl")

    script = [
        call("create_file", path="note.txt", file_text="hello\nworld\n"),
        call("str_replace", path="note.txt", old_str="hello", new_str="hi"),
        call("view", path="note.txt", view_range=[1, 2]),
        call("bash_tool", command="cat note.txt"),
        "I left a greeting.",
    ]
    record("skills", agents.skilled(script), "Greet me")
    script = [
        call("remember_fact", text="Ann lives in Oslo", kind="entity"),
        "Noted.",
        [call("recall_facts", query="Oslo"), call("search_messages", query="live"), call("recent_messages", limit=2)],
        "In Oslo.",
    ]
    record("memory", agents.support(script), "I live in Oslo.", "Where do I live?", user_id="ann")
    record("typed", agents.typed(["soon", '{"priority": 2, "tags": ["web"], "span": [1, 2]}']), "The site is down.")
    script = [[call("clerk", task="Pay for order 4"), call("clerk", task="Say hello")], "Paid."]

    def clerk(request):
        if request.messages[-1].role == "tool_result" or "Say hello" in request.messages[-1].text:
            return "Done."
        return call("pay", order=4)

    record("subagents", agents.support(script, clerk=clerk), "Pay for order 4")
    script = [call("tabulate", rows=[1, "a", [2]], corner=[0, 1], widths=[3]), "Laid out."]
    record("schemas", agents.tabulator(script), "Lay it out")
    script = [call("refund", order=1), "Refunded.", call("refund", order=2), "Not refunded."]
    record("approvals", agents.support(script), "Refund order 1", "Refund order 2")
    script = [*["Noted."] * 5, FACTS, "Noted."]
    record("distilled", agents.support(script), *"abcdef", distill=True)
    policy = Compaction(max_tokens=700, keep_recent=2, model=ScriptedModel(lambda request: "Words were said."))
    record("summarized", agents.tabulator(lambda request: "Noted."), *["word " * 300] * 4, compaction=policy)
    assert '"summarized"' in (HERE / "logs/summarized.jsonl").read_text()

    events = []
    model = ScriptedModel([call("tabulate", rows=[], corner=[0, 0]), "Laid out."])
    run_loop([{"role": "user", "content": "Lay it out"}], [agents.tabulate], model, on_event=events.append).unwrap()
    write_log(events, HERE / "logs/run-loop.jsonl")

    with Group("shopping", summarizer=Summarizer(ScriptedModel(["They bought tea."]), threshold=5), deps=[]) as group:
        group.add_agent(agents.speaker("Ann", ["We need tea."]))
        group.add_agent(agents.speaker("Bob", [call("pay", order=5), "I have paid for it."]))
        group.run(["Ann", "Bob"], "Go on.").unwrap()
        write_log(group.events(), HERE / "logs/group.jsonl")


class Failing:
    spec, timeout = ToolSpec("ping"), None

    async def screen(self, call):
        return False

    async def run(self, call, context):
        return ToolResult(call.id, "down", is_error=1)


def write_loose_types():
    """Logs that 0.1.0 wrote and could not read again."""
    answer = Response(Message("assistant", (Text("Done."),)), usage=Usage(12.0, 3.5))
    for id, agent in {
        "repeatable": agents.loose([call("ping"), "Done."], repeatable=1),
        "is-error": Agent(ScriptedModel([call("ping"), "Done."]), tools=[Failing()]),
        "usage": agents.loose([call("ping"), answer]),
    }.items():
        with Conversation(agent) as chat:
            assert chat.send_message("Ping").unwrap().content == "Done."
            write_log(chat.events(), HERE / f"logs/loose-{id}.jsonl")
        assert read_log(HERE / f"logs/loose-{id}.jsonl").failure().kind == "corrupt_log"
        with closing(open_store("loose.db")) as store:
            assert asyncio.run(store.append(id, chat.events()))
    with closing(sqlite3.connect("loose.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    shutil.copy("loose.db", HERE / "loose.db")


if sys.argv[1] == "crash":
    crash(*sys.argv[2:])
else:
    write_manual(Path(sys.argv[1]))
    write_flags()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_sqlite()
        write_postgres(sys.argv[2])
        write_logs()
        write_loose_types()
