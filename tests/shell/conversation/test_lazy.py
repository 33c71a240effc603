"""`lazy=True`: a snapshot is only a cache, and the log stays the truth."""

import asyncio
import sqlite3

import attrs
import pytest

from support.agents import add, said
from turnfold import Agent, AsyncConversation, Compaction, Conversation, Image, ToolCall, tool
from turnfold.adapters import StoreError, open_store
from turnfold.core import replay
from turnfold.session import session_of
from turnfold.testing import ScriptedModel, assert_promises


def script(request):
    """Each turn makes one call, always under the same id."""
    last = request.messages[-1]
    if last.role == "user":
        return ToolCall("same", "pay" if last.text == "pay" else "add", {"a": 1, "b": 2})
    return f"answer {said(request.messages)[-1]}"


def opened(store, *, lazy=True, id="c", **options):
    agent = Agent(ScriptedModel(script), tools=[add, tool(add, name="pay", needs_approval=True)])
    policy = Compaction(max_tokens=300, keep_recent=2, model=ScriptedModel(lambda _: "summary"))
    return Conversation(agent, id=id, store=store, lazy=lazy, compaction=policy, **options)


def talk(store, turns=25, **options):
    with opened(store, **options) as chat:
        for turn in range(turns):
            chat.send_message(f"m{turn}", key=f"k{turn}").unwrap()


def count_reads(store, monkeypatch):
    counts, read = [], store.read

    async def counting(id, after=0):
        counts.append(len(events := await read(id, after)))
        return events

    monkeypatch.setattr(store, "read", counting)
    return counts


def whole(store, id="c"):
    return asyncio.run(store.read(id))


def test_it_reads_only_the_tail_and_knows_every_key_id_and_verdict(any_store, monkeypatch):
    with opened(any_store) as chat:
        (pending,) = chat.send_message("pay").unwrap().pending
        paid = chat.approve(pending.id).unwrap()
    talk(any_store)
    length = len(whole(any_store))
    counts = count_reads(any_store, monkeypatch)
    with opened(any_store) as chat:
        assert chat.send_message("other", key="k1").unwrap().content == "answer m1"
        assert chat.approve(pending.id).unwrap() == paid
        assert chat.deny(pending.id).failure().kind == "conflict"
        assert chat.send_message("new", key="new").unwrap().content == "answer new"
        analytics = chat.get_analytics()
    assert max(counts) < length / 3
    assert replay(whole(any_store)).unwrap().analytics == analytics
    assert_promises(whole(any_store))


def test_getters_give_the_whole_history():
    talk(store := open_store(None))
    chat, plain = opened(store), opened(store, lazy=False)
    assert (chat.events(), chat.get_messages()) == (plain.events(), plain.get_messages())
    assert chat.export_conversation()["messages"] == plain.export_conversation()["messages"]
    chat.end_conversation().unwrap()
    assert chat.events()[-1].type == "ended"
    assert 0 < len(chat.send_message("late").failure().messages) < 30
    chat.load_history().unwrap()
    plain.load_history().unwrap()
    assert (chat.events(), chat.get_messages()) == (plain.events(), plain.get_messages())


def test_a_history_that_is_loaded_as_a_snapshot_falls_due_stays_whole(monkeypatch):
    store = open_store(None)
    chat, append = opened(store)._async, store.append
    loading = []

    async def append_while_loading(id, events):
        if any(event.type == "summarized" for event in events):
            loading.append(asyncio.create_task(session_of(chat).log.load_history()))
            await asyncio.sleep(0)
        return await append(id, events)

    async def main():
        for turn in range(12):
            (await chat.send_message(f"m{turn}")).unwrap()
        await asyncio.gather(*loading)

    monkeypatch.setattr(store, "append", append_while_loading)
    asyncio.run(main())
    assert loading and len(said(chat.get_messages())) == 12


def test_what_a_summary_has_replaced_is_not_loaded(tmp_path):
    with opened(tmp_path / "c.db") as chat:
        chat.send_message(["look", Image(b"\x89PNG\r\n\x1a\n" + b"x" * 500_000)]).unwrap()
        chat.send_message("next").unwrap()
        chat.send_message("and next").unwrap()
    store = open_store(tmp_path / "c.db")
    assert len(asyncio.run(store.load_snapshot("c")).data) < 10_000
    store.close()


def test_a_log_without_a_snapshot_gets_one_at_its_first_lazy_opening():
    talk(store := open_store(None), lazy=False)
    assert asyncio.run(store.load_snapshot("c")) is None
    assert opened(store).get_analytics().turn_count == 25
    assert asyncio.run(store.load_snapshot("c")).seq == len(whole(store))


@pytest.mark.parametrize(
    "damage",
    [
        lambda it: attrs.evolve(it, data=it.data[:-9]),
        lambda it: attrs.evolve(it, data=b'{"seq":"one"}'),
        lambda it: attrs.evolve(it, data=b"{}"),
        lambda it: attrs.evolve(it, event_id="of another log"),
        lambda it: attrs.evolve(it, release="9.9", data=it.data.replace(b"summary", b"forgery")),
    ],
)
def test_a_damaged_or_foreign_snapshot_is_ignored(damage, monkeypatch):
    talk(store := open_store(None))
    snapshot = damage(asyncio.run(store.load_snapshot("c")))

    async def load(id):
        return snapshot

    monkeypatch.setattr(store, "load_snapshot", load)
    counts = count_reads(store, monkeypatch)
    chat = opened(store)
    assert chat.get_analytics().turn_count == 25
    assert max(counts) == len(whole(store))
    assert chat.send_message("again", key="k0").unwrap().content == "answer m0"


@pytest.mark.parametrize("found", [None, {"key:k0": "not json"}])
def test_an_index_that_cannot_be_trusted_is_replaced_by_the_log(found, monkeypatch):
    talk(store := open_store(None))

    async def look_up(*_, **__):
        return found

    monkeypatch.setattr(store, "look_up", look_up)
    assert opened(store).send_message("again", key="k0").unwrap().content == "answer m0"


def test_snapshots_may_be_thrown_away_while_it_is_open(tmp_path):
    talk(path := tmp_path / "c.db")
    with opened(path) as chat:
        with sqlite3.connect(path) as database:
            database.execute("DELETE FROM snapshots")
        database.close()
        for turn in range(10):
            chat.send_message(f"more {turn}").unwrap()
    with opened(path) as chat:
        assert chat.send_message("again", key="k0").unwrap().content == "answer m0"


def test_a_store_that_cannot_keep_snapshots_loses_nothing(monkeypatch):
    store = open_store(None)

    async def full(*_, **__):
        raise StoreError("the disk is full")

    monkeypatch.setattr(store, "save_snapshot", full)
    talk(store)
    assert opened(store).send_message("again", key="k0").unwrap().content == "answer m0"


def test_a_deletion_removes_the_snapshot_too(any_store):
    talk(any_store)
    stale = opened(any_store)
    stale.refresh().unwrap()
    asyncio.run(any_store.delete("c"))
    assert asyncio.run(any_store.load_snapshot("c")) is None
    assert opened(any_store).send_message("fresh", key="k0").unwrap().content == "answer fresh"
    assert "deleted" in stale.send_message("late", key="k1").failure().message


def test_lazy_and_plain_writers_share_a_log_and_a_fork_has_all_of_it():
    store = open_store(None)
    chats = [opened(store), opened(store), opened(store, lazy=False)]
    for turn in range(45):
        chats[turn % 3].send_message(f"m{turn}", key=f"k{turn}").unwrap()
    assert {chat.send_message("x", key="k3").unwrap().content for chat in chats} == {"answer m3"}
    assert_promises(whole(store))
    fork = chats[0].fork().unwrap()
    assert fork.send_message("anew", key="k3").unwrap().content == "answer anew"
    fork.load_history().unwrap()
    assert len(said(fork.get_messages())) == 46


@pytest.mark.parametrize("turned_on_at", [0, 4])
def test_the_distiller_still_reads_what_a_summary_has_replaced(turned_on_at):
    read, store = [], open_store(None)
    side = ScriptedModel(lambda it: read.append((it.system, it.messages[0].text)) or "none")
    policy = Compaction(max_tokens=1, keep_recent=0, model=side)
    agent = Agent(ScriptedModel(lambda _: "ok"))
    for turn in range(5):
        options = {"compaction": policy, "distill": turn >= turned_on_at, "lazy": True}
        Conversation(agent, id="c", store=store, **options).send_message(f"m{turn}").unwrap()
    (distilled,) = (text for system, text in read if "lasting facts" in system)
    assert all(f"m{turn}" in distilled for turn in range(5))


def test_a_failure_starts_at_the_last_summary_though_the_distiller_has_more_held():
    policy = Compaction(max_tokens=1, keep_recent=2, model=ScriptedModel(lambda _: "summary"))
    agent = Agent(ScriptedModel(lambda _: "ok"))
    chat = Conversation(agent, compaction=policy, distill=True, lazy=True, max_turns=4)
    for turn in range(4):
        chat.send_message(f"m{turn}").unwrap()
    assert said(chat.send_message("late").failure().messages) == ["m2", "m3"]
    chat.load_history().unwrap()
    assert said(chat.send_message("late").failure().messages) == ["m0", "m1", "m2", "m3"]


def lose_index(store, monkeypatch):
    async def look_up(*_, **__):
        return None

    monkeypatch.setattr(store, "look_up", look_up)


def test_a_brief_outage_is_ridden_out_while_the_whole_log_is_read(monkeypatch):
    talk(store := open_store(None))
    lose_index(store, monkeypatch)
    outages, read = [StoreError("the store is down", transient=True)], store.read

    async def flaky(id, after=0):
        if after == 0 and outages:
            raise outages.pop()
        return await read(id, after)

    monkeypatch.setattr(store, "read", flaky)
    with opened(store) as chat:
        assert chat.send_message("again", key="k1").unwrap().content == "answer m1"
    assert not outages


def test_a_look_up_that_waited_for_load_history_leaves_no_gap_in_the_events(monkeypatch):
    talk(store := open_store(None))
    lose_index(store, monkeypatch)
    read = store.read

    async def main():
        def open_chat(**options):
            return AsyncConversation(Agent(ScriptedModel([])), id="c", store=store, **options)

        async def slow(id, after=0):
            events = await read(id, after)
            await asyncio.sleep(0)
            if after == 0:  # another process writes during each whole read
                await other.submit("meanwhile")
            return events

        async with open_chat(lazy=True) as chat, open_chat() as other:
            await chat.submit("first")
            monkeypatch.setattr(store, "watch", lambda id, wake: lambda: None)
            monkeypatch.setattr(store, "read", slow)
            await asyncio.gather(chat.load_history(), chat.submit("again", key="k1"))
            await chat.refresh()
            assert list(chat.events()) == await read("c")

    asyncio.run(main())


def test_old_keys_are_still_known_after_a_reset():
    talk(store := open_store(None))
    with opened(store) as chat:
        chat.reset_conversation().unwrap()
        assert chat.send_message("again", key="k0").unwrap().content == "answer m0"
