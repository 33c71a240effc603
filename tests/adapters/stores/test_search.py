"""Finding conversations by their words and tools."""

import asyncio

import pytest

from support.stores import answered, opened, queued
from turnfold import Agent, Conversation, tool
from turnfold.core.values.events import Reset
from turnfold.testing import ScriptedModel, call

run = asyncio.run


@tool(needs_approval=True)
def refund(note: str = "") -> str:
    """Refund."""
    return "receipt"


def look_up() -> str:
    """Look up."""
    return "ledger"


def say(store, id, text, answer="Noted.", user="ann"):
    assert run(store.append(id, [opened(user), queued(2, text), *answered(3, answer)]))


def found(store, text=None, **options):
    return sorted(log.id for log in run(store.list_logs(text=text, **options)))


def test_every_word_must_be_said_by_either_side_in_any_case_or_accent(any_store):
    say(any_store, "a", "The parcel for Zoë Müller is late", "It left ZÜRICH today")
    say(any_store, "b", "My parcel came", "Good", user="bob")
    say(any_store, "c", "我的包裹在哪里")
    say(any_store, "d", "filler " * 4000 + " ".join(map(str, range(3000))) + " needle")
    for text, ids in {
        "parcel": "ab",
        "PARCEL zurich muller": "a",
        "the": "a",
        "parcel good late": "",
        "parcels": "",
        "包裹": "c",
        "needle filler 0 2999": "d",
        "": "abcd",
        " ": "abcd",
    }.items():
        assert found(any_store, text) == list(ids), text
    assert found(any_store, "parcel", user_id="bob", status="idle") == ["b"]


def test_nothing_is_syntax(any_store):
    say(any_store, "a", "tea or coffee")
    for text in ('"tea', "-tea", "!tea", "tea*", "tea:*", "(tea", "tea' OR --", "tea\0\ud800 & \\"):
        assert found(any_store, text) == ["a"], text
    for text in ("te*", "%", "_", "*", "NOT milk", "tea OR milk", " ".join(map(str, range(2000)))):
        assert found(any_store, text) == [], text
    with pytest.raises(TypeError, match="text is a str"):
        found(any_store, 7)


def test_an_open_turn_counts_and_so_do_a_subagents_tools(any_store):
    clerk = Agent(ScriptedModel([call("look_up"), "whisper"]), name="clerk", tools=[look_up])
    script = [call("clerk", task="murmur"), call("refund", note="argument"), "Paid."]
    agent = Agent(ScriptedModel(script), name="shop", tools=[refund, clerk.as_tool()])
    say(any_store, "b", "refund look_up")
    with Conversation(agent, id="a", store=any_store) as chat:
        chat.send_message("It came broken").unwrap()
        assert found(any_store, "broken", agent="shop") == ["a"]
        assert found(any_store, tool="refund") == found(any_store, "came", tool="look_up") == ["a"]
        assert found(any_store, "paid") == found(any_store, tool="Refund") == []
        chat.approve(chat.pending_approvals()[0].id).unwrap()
    assert found(any_store, "broken paid") == ["a"]
    for unsaid in ("whisper", "murmur", "ledger", "argument", "receipt"):
        assert found(any_store, unsaid) == []


@pytest.mark.parametrize("turns", [1, 30])
def test_the_index_follows_a_log_as_it_grows_and_is_reset(any_store, turns, monkeypatch):
    say(any_store, "a", "  First\nwords " + "x" * 200)
    for turn in range(2, turns + 2):
        seq = turn * 4 - 2
        if turn == turns + 1:
            assert found(any_store, "first") == ["a"]
        run(any_store.append("a", [queued(seq, f"word{turn}"), *answered(seq + 1, turn=turn)]))
    starts = []
    read = any_store.read
    monkeypatch.setattr(any_store, "read", lambda *it: starts.append(it[1]) or read(*it))
    assert found(any_store, f"first word{turns + 1}") == ["a"]
    assert starts[-1] == (0 if turns == 1 else seq - 1)  # a long log is not read again
    assert run(any_store.titles(["a", "unknown"])) == {"a": "First words " + "x" * 88}
    run(any_store.append("a", [Reset(seq=seq + 4)]))
    assert (found(any_store, "first"), run(any_store.titles(["a"]))) == ([], {})


def test_a_worker_can_index_a_little_at_a_time(any_store):
    async def scenario():
        await asyncio.gather(*(any_store.append(str(n), [opened()]) for n in range(120)))
        return [await any_store.update_index() for _ in range(3)]

    assert run(scenario()) == [True, False, False]
