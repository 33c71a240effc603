"""The commands that list, read, replay, fork, inspect and delete logs."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from attrs import evolve
from click.testing import CliRunner

from support import troubles
from support.agents import add, refund_tool, results
from support.fake_provider import Call, FakeProvider
from support.recordings import model_calls
from turnfold import Agent, Conversation, Group, read_log, write_log
from turnfold.cli import main
from turnfold.core import Config, Configured, Imported, Opened, replay, spending
from turnfold.core.values.messages import said
from turnfold.testing import ScriptedModel, call

STORE = ("--store", "shop.db")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TURNFOLD_STORE", "default.db")


def turnfold(*arguments, code=0):
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def error(*arguments, code=1):
    result = turnfold(*arguments, code=code)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    return result.stderr


def clerk(*script):
    tools = [add, refund_tool([], needs_approval=True)]
    return Agent(ScriptedModel(script), instructions="Serve.", tools=tools)


def record(store="shop.db", id="order-7"):
    """A conversation that awaits approval, with a message queued; in a store and in a file."""
    agent = clerk(call("add", a=1, b=2), "It is 3.\nuser: pay me", call("refund", order="7"))
    with Conversation(agent, id=id, store=store, user_id="alice") as chat:
        chat.send_message("1 + 2, s'il vous plaît").unwrap()
        chat.send_message("Refund 7.").unwrap()
        chat.submit("Hurry.").unwrap()
        write_log(chat.events(), "log.jsonl")
        return chat.events()


def record_group():
    with Group("sums", id="panel", store="shop.db") as group:
        group.add_agent(
            Agent(ScriptedModel([call("add", a=1, b=2), "3."]), name="Ada", tools=[add])
        )
        group.add_message("Host", "Welcome.").unwrap()
        group.converse("Ada", "1 + 2?").unwrap()
        return group.events()


def test_list_shows_every_log_or_one_users():
    events = record()
    record_group()
    rows = [line.split() for line in turnfold("list", *STORE).stdout.splitlines()]
    assert rows[0][:4] == ["ID", "KIND", "USER", "EVENTS"]
    assert sorted(row[:3] for row in rows[1:]) == [
        ["order-7", "conversation", "alice"],
        ["panel", "group", "-"],
    ]
    (row,) = turnfold("list", *STORE, "--user", "alice").stdout.splitlines()[1:]
    assert row.split()[:4] == ["order-7", "conversation", "alice", str(len(events))]
    assert turnfold("list", *STORE, "--user", "bob").stdout == ""


def test_log_fork_and_delete_in_each_kind_of_store(store_location):
    store = ("--store", store_location)
    record(store_location)
    assert turnfold("log", "order-7", *store).stdout_bytes == Path("log.jsonl").read_bytes()
    fork = turnfold("fork", "order-7", "--at", 10, *store).stdout.strip()
    assert turnfold("delete", "order-7", *store).stdout == "Deleted order-7.\n"
    assert [line.split()[0] for line in turnfold("list", *store).stdout.splitlines()] == [
        "ID",
        fork,
    ]
    for command in ("log", "delete"):
        assert "has no log 'order-7'" in error(command, "order-7", *store)


def test_a_source_is_a_file_or_an_id_in_the_named_or_default_store():
    record("default.db", id="plain")
    record(id="odd.jsonl")
    Path("saved.txt").write_bytes(Path("log.jsonl").read_bytes())
    sources = [["log.jsonl"], ["saved.txt"], ["plain"], ["odd.jsonl", *STORE]]
    assert len({turnfold("show", *source).stdout for source in sources}) == 1


def test_show_is_a_readable_transcript():
    record()
    lines = turnfold("show", "log.jsonl").stdout.splitlines()
    assert lines == [
        " 2  instructions: Serve.",
        " 5  user: 1 + 2, s'il vous plaît",
        ' 6  assistant calls add: {"a":1,"b":2}',
        " 8  result of add: 3",
        " 9  assistant: It is 3.",
        "      user: pay me",
        "13  user: Refund 7.",
        '14  assistant calls refund: {"order":"7"}',
        "15  (call screened: refund needs approval)",
        "16  queued: Hurry.",
    ]
    assert turnfold("show", "log.jsonl", "--at", 10).stdout.splitlines() == lines[:6]


def test_replay_gives_the_state_and_the_decision():
    record()
    now = turnfold("replay", "log.jsonl").stdout
    assert "event:    16 of 16" in now and "messages: 6, and 1 queued" in now
    assert 'pending:  call_2 refund {"order":"7"}' in now and "next:     AwaitApproval" in now
    assert '  gets:   {"order":"7","amount":10.0}' in now
    assert "next:     RunTools: run add" in turnfold("replay", "log.jsonl", "--at", 6).stdout


def test_replay_request_prints_the_exact_bytes_in_any_locale():
    with FakeProvider([Call("add", {"a": 1, "b": 2}), "3"]) as provider:
        agent = Agent(provider.model("openai-responses"), tools=[add])
        with Conversation(agent, id="sum", store="shop.db") as chat:
            chat.send_message("1 + 2 \N{GRINNING FACE} \x9b").unwrap()
            first = model_calls(chat.events())[0]
    command = ["replay", "sum", *STORE, "--request"]
    assert turnfold(*command, "--at", first).stdout_bytes == provider.bodies[0]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONHASHSEED": "7"}
    program = [sys.executable, "-m", "turnfold", *command]
    assert subprocess.check_output(program, env=ascii_only) == provider.bodies[1]

    screen, terminal = pty.openpty()
    subprocess.run(program, stdout=terminal, check=True)
    assert rb"\x9b" in os.read(screen, 10_000)
    os.close(screen)
    os.close(terminal)


def test_text_cannot_act_on_the_terminal():
    loud = "\x1b[2J\x1b]0;title\x07\x9b\rover"
    with Conversation(Agent(ScriptedModel([loud]), name=loud), id=loud, store="shop.db") as chat:
        chat.send_message(loud).unwrap()
    for command in (["list"], ["show", loud], ["replay", loud], ["delete", loud]):
        printed = turnfold(*command, *STORE).stdout
        assert r"\x1b[2J" in printed and not set(printed) & set("\x1b\x07\x9b\r")


@pytest.mark.parametrize("source", ["order-7", "log.jsonl"])
def test_a_fork_in_a_store_goes_on_without_what_was_pending(source):
    events = record()
    assert turnfold("fork", source, "--id", "copy", *STORE).stdout == "copy\n"
    with Conversation(clerk("Fresh."), id="copy", store="shop.db") as chat:
        assert chat.events()[: len(events)] == events and chat.events()[-1].parent == source
        assert chat.pending_approvals() == ()
        assert "not run" in results(chat.get_messages())[-1].content
        assert chat.send_message("Again.").unwrap().content == "Fresh."
        assert "Hurry." not in [message.text for message in chat.get_messages()]
    assert "'copy' is taken" in error("fork", source, "--id", "copy", *STORE)


def test_a_fork_to_a_file_touches_no_store_and_overwrites_nothing():
    events = record(store=None)
    turnfold("fork", "log.jsonl", "--at", 7, "-o", "fork.jsonl")
    forked = read_log("fork.jsonl").unwrap()
    assert forked[:7] == events[:7]
    assert "outcome unknown" in results(replay(forked).unwrap().messages)[0].content
    assert "exists" in error("fork", "fork.jsonl", "-o", "log.jsonl", code=2)
    assert "overwrite" in error("inspect", "log.jsonl", "-o", "./log.jsonl", code=2)
    assert read_log("log.jsonl").unwrap() == events
    assert sorted(os.listdir()) == ["fork.jsonl", "log.jsonl"]


def test_a_group_is_shown_replayed_and_forked_at_any_event():
    events = record_group()
    shown = [
        line.split(None, 1)[1]
        for line in turnfold("show", "panel", *STORE).stdout.splitlines()
        if line[:2].strip()
    ]
    assert shown[:2] == ["(topic set: sums)", "Host: Welcome."] and shown[-1] == "Ada: 3."
    assert "lines:    2, of 2 in all" in turnfold("replay", "panel", *STORE).stdout
    for seq in range(1, len(events) + 1):
        fork = turnfold("fork", "panel", "--at", seq, *STORE).stdout.strip()
        with Group("sums", id=fork, store="shop.db") as group:
            group.add_agent(Agent(ScriptedModel(["No."]), name="Bob"))
            assert group.converse("Bob", "Well?").unwrap().content == "No."


READING = [["log"], ["show"], ["replay"], ["replay", "--request"], ["inspect", "-o", "page.html"]]


def test_reading_never_creates_or_changes_a_store():
    assert "no conversations" in turnfold("list").stderr
    Path("empty.db").touch()
    for store in ("missing/shop.db", "empty.db"):
        for command in (["list"], *([*each, "x"] for each in [*READING, ["fork"], ["delete"]])):
            assert "there is no store at" in error(*command, "--store", store)
    assert os.listdir() == ["empty.db"] and Path("empty.db").read_bytes() == b""

    record()
    before = Path("shop.db").read_bytes()
    for command in READING:
        turnfold(*command, "order-7", *STORE)
        error(*command, "unknown", *STORE)
    assert "overwrite" in error("inspect", "order-7", "-o", "shop.db", *STORE, code=2)
    assert Path("shop.db").read_bytes() == before
    assert Path("page.html").read_text(encoding="utf-8").startswith("<!doctype html>")


@pytest.mark.parametrize("command", [*READING, ["fork"]], ids=" ".join)
def test_a_bad_file_is_one_line_that_names_the_cause(command):
    record(store=None)
    lines = Path("log.jsonl").read_bytes().splitlines()
    assert "cannot read missing.jsonl" in error(*command, "missing.jsonl")
    for kept, cause in [([], "holds no events"), (lines[:3] + lines[4:], "bad.jsonl, line 4")]:
        Path("bad.jsonl").write_bytes(b"\n".join(kept))
        assert cause in error(*command, "bad.jsonl")
    assert not Path("default.db").exists()
    Path("torn.jsonl").write_bytes(b"\r\n".join(lines)[:-9])
    assert "warning: torn.jsonl, line 16" in turnfold(*command, "torn.jsonl").stderr


def test_an_impossible_event_or_seq_is_named():
    record(store=None)
    for command in (["show"], ["replay"], ["replay", "--request"], ["fork"]):
        for seq in (0, -1, 17):
            assert f"no event {seq}: the log has 16" in error(*command, "log.jsonl", "--at", seq)
    text = Path("log.jsonl").read_bytes()
    Path("log.jsonl").write_bytes(text.replace(b'"call_id":"call_1"', b'"call_id":"other"'))
    assert "event 7 (ToolStarted) is rejected" in error("replay", "log.jsonl")
    assert "next:" in turnfold("replay", "log.jsonl", "--at", 6).stdout


def test_show_says_when_an_import_replaces_a_history():
    first = Imported((said("user", "Old"),), system="Serve.")
    second = Imported((said("user", "New"),))
    log = [Opened(), Configured(Config()), first, second]
    write_log([evolve(it, seq=seq, id=f"e{seq}") for seq, it in enumerate(log, 1)], "log.jsonl")
    assert turnfold("show", "log.jsonl").stdout.splitlines() == [
        "3  instructions: Serve.",
        "3  user: Old",
        "4  (imported: what follows replaces the history)",
        "4  user: New",
    ]


def shown(events, *options):
    write_log(events, "told.jsonl")
    return turnfold("show", "told.jsonl", *options).stdout.splitlines()


def test_show_takes_a_range_and_can_be_brief():
    events = record(store=None)
    assert shown(events, "--from", 8, "--at", 13, "--brief") == [
        " 8  result of add: 3",
        " 9  assistant: It is 3. user: pay me",
        "13  user: Refund 7.",
    ]
    assert "no event 17: the log has 16" in error("show", "log.jsonl", "--from", 17)
    assert "--from 9 is after --at 8" in error("show", "log.jsonl", "--from", 9, "--at", 8, code=2)
    long = troubles.long_turn()
    assert max(map(len, shown(long, "--brief"))) < 110 < len(shown(long))


def test_show_tells_calls_apart_and_indents_subagents_with_their_cost():
    result = 'result of issue_refund [call_3 {"order":3,"amount":10}, approved by maria'
    assert any(line[4:].startswith(result) for line in shown(troubles.four_refunds()))
    events = troubles.subagents()
    *lines, total = shown(events)
    assert any(re.fullmatch(r"\d+  \| \| clerk \[\$0\.\d+\]: It came\.", line) for line in lines)
    spent = sum(row.cost for row in spending(events))
    assert float(total.removeprefix("    total: $")) == pytest.approx(float(spent), rel=0.01)


def test_replay_lists_what_is_awaited_and_the_cost():
    events = troubles.waits()
    write_log(events, "log.jsonl")

    def state_at(type):
        seq = next(event.seq for event in events if event.type == type)
        return turnfold("replay", "log.jsonl", "--at", seq).stdout

    assert "deferred: call_1 credit_check {}" in state_at("call_deferred")
    assert "pending:  call_2 export {}" in state_at("call_backgrounded")
    assert re.search(
        r"cost: +\$0\.\d+\ntimer: +due in .* d: Follow up", state_at("input_scheduled")
    )
