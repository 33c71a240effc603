"""Deleting logs by their age."""

import asyncio
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from support.stores import answered, dump, file_bytes, opened, queued, until
from turnfold import Agent, Conversation, Deferred, Group, tool
from turnfold.adapters import open_store
from turnfold.core.context.memory import Fact
from turnfold.core.values.events import TurnEnded
from turnfold.testing import ScriptedModel, call

run = asyncio.run

TOMORROW = datetime.now(UTC) + timedelta(days=1)
ANN = {"conversation_id": "old", "user_id": "ann"}


@tool(needs_approval=True)
def refund() -> str:
    """Refund."""
    return "refunded"


def check() -> Deferred:
    """Check."""
    return Deferred()


def ids(store):
    return sorted(log.id for log in run(store.list_logs()))


def add(store, id, text="hello"):
    return store.append(id, [opened("ann"), queued(2, text), *answered(3)])


def test_only_logs_with_nothing_left_to_do_expire(any_store):
    def chat(id, *script):
        agent = Agent(ScriptedModel(script), name="shop", tools=[refund, check])
        return Conversation(agent, id=id, store=any_store)

    later = TOMORROW + timedelta(days=9)
    for id, script, steps in [
        ("idle", ["Hi."], lambda it: [it.send_message("Hi")]),
        ("ended", ["Hi."], lambda it: [it.send_message("Hi"), it.end_conversation()]),
        ("failed", [RuntimeError("no")], lambda it: [it.send_message("Hi")]),
        ("paused", ["Hi."], lambda it: [it.send_message("Hi"), it.pause()]),
        ("+approval", [call("refund")], lambda it: [it.send_message("Hi")]),
        ("+deferred", [call("check")], lambda it: [it.send_message("Hi")]),
        ("+queued", [], lambda it: [it.submit("Hi")]),
        ("+paused, queued", [], lambda it: [it.pause(), it.submit("Hi")]),
        ("+timer", [], lambda it: [it.submit("Hi", at=later)]),
        ("+paused, timer", [], lambda it: [it.submit("Hi", at=later), it.pause()]),
    ]:
        with chat(id, *script) as each:
            steps(each)
    with Group("topic", id="group", store=any_store) as group:
        group.add_message("Host", "Hi").unwrap()
    run(any_store.append("+unreadable", [opened(), TurnEnded(7, seq=2)]))
    everything = ids(any_store)
    kept = {id: run(any_store.read(id)) for id in everything if id.startswith("+")}

    assert run(any_store.expire(TOMORROW, dry_run=True)) == 5
    assert ids(any_store) == everything
    assert run(any_store.expire(TOMORROW)) == 5
    assert {id: run(any_store.read(id)) for id in ids(any_store)} == kept


def test_the_time_is_that_of_the_last_change_and_is_aware(any_store):
    run(add(any_store, "a"))  # from 1 to 5 ms
    assert run(any_store.expire(datetime.fromtimestamp(0.005, UTC))) == 0
    with pytest.raises(ValueError, match="aware"):
        run(any_store.expire(datetime.now()))
    assert run(any_store.expire(datetime.fromtimestamp(0.006, UTC))) == 1


def test_facts_stay_and_can_still_be_redacted_but_messages_go(store_location):
    with closing(open_store(store_location)) as store:
        run(add(store, "old", "xylograph"))
        run(store.memory.remember([Fact("entity", "likes quokkas")], **ANN))
        assert run(store.memory.search_messages("xylograph", **ANN))
        assert run(store.list_logs(text="xylograph"))
        assert run(store.expire(TOMORROW)) == 1
        assert run(store.memory.recall("quokka", **ANN)) == [Fact("entity", "likes quokkas")]
        assert "xylograph" not in dump(store_location)
        if not store_location.startswith("postgres"):
            assert b"xylograph" not in file_bytes(store_location)
        assert run(store.redact("old", lambda text: text.replace("quokkas", "tea"))) == 1
        assert run(store.memory.recall("", **ANN)) == [Fact("entity", "likes tea")]
        assert run(store.redact("old", lambda text: " ")) == 1
        assert run(store.memory.recall("", **ANN)) == []


def test_a_log_that_is_written_to_meanwhile_stays(any_store, monkeypatch):
    async def read_then_write(id, after=0, read=any_store.read):
        events = await read(id, after)
        if id == "a":
            await any_store.append("a", [queued(6)])
        return events

    for id in "ab":
        run(add(any_store, id))
    monkeypatch.setattr(any_store, "read", read_then_write)
    assert run(any_store.expire(TOMORROW)) == 1
    assert ids(any_store) == ["a"]


def test_a_watcher_in_another_process_hears_of_it(store_location):
    async def scenario():
        heard = []
        await add(store, "a")
        other.watch("a", heard.append)
        await until(lambda: 5 in heard)
        await store.expire(TOMORROW)
        await until(lambda: heard[-1] == 0, seconds=5)

    with closing(open_store(store_location)) as store, closing(open_store(store_location)) as other:
        run(scenario())


def test_a_kill_leaves_each_log_whole_or_gone(store_location, store_process):
    async def fill():
        await asyncio.gather(*(add(store, f"{n:03}") for n in range(110)))

    body = """
from datetime import UTC, datetime
from turnfold.adapters.stores import tables
def remove(sql, logs, real=tables.remove):
    real(sql, logs)
    if len(logs) < 100:
        os.kill(os.getpid(), 9)
tables.remove = remove
await store.expire(datetime.now(UTC))
"""
    with closing(open_store(store_location)) as store:
        run(fill())
        assert store_process(store_location, body).wait() == -9
        assert [len(run(store.read(id))) for id in ids(store)] == [5] * 10
        assert run(store.expire(TOMORROW)) == 10
