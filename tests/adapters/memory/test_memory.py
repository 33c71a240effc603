"""What memory promises, in every store."""

import asyncio

import pytest
from attrs import evolve

from turnfold.adapters.stores import memory_of
from turnfold.core import Config, replay
from turnfold.core.context.memory import Fact
from turnfold.core.values import events as e
from turnfold.core.values.messages import said
from turnfold.core.values.problem import Problem

run = asyncio.run


class Chat:
    """One conversation's view of a store."""

    def __init__(self, store, id="a", user_id="ann"):
        self.store, self.id, self.memory = store, id, memory_of(store)
        self.scope = {"conversation_id": id, "user_id": user_id}
        self.log(e.Opened(user_id), e.Configured(Config()))

    def log(self, *events):
        start = len(run(self.store.read(self.id))) + 1
        stamped = [evolve(it, seq=seq, at=seq) for seq, it in enumerate(events, start)]
        assert run(self.store.append(self.id, stamped))

    def turn(self, question, answer="Noted."):
        reply = e.ModelReplied(said("assistant", answer))
        ended = e.TurnEnded(replay(run(self.store.read(self.id))).unwrap().turns_begun + 1)
        self.log(e.InputQueued(said("user", question)), e.TurnStarted(), reply, ended)

    def remember(self, *texts):
        run(self.memory.remember([Fact("entity", text) for text in texts], **self.scope))

    def recall(self, query="", **options):
        return [it.text for it in run(self.memory.recall(query, **self.scope, **options))]

    def search(self, query="", **options):
        return [it.text for it in run(self.memory.search_messages(query, **self.scope, **options))]


@pytest.fixture
def chat(any_store):
    return Chat(any_store)


def test_natural_questions_find_their_answers(chat):
    answers = {
        "What's my favorite color?": "my favorite color is blue",
        "Which dogs do I walk?": "Walking the dog at noon",
        "cafe zurich": "Works at a CAFÉ in Zürich",
        "Stra\u00dfe, re\u0301sume\u0301": "Sent a résumé to Hauptweg",
        "我的猫叫什么名字": "家里有一只猫",
        "好きな食べ物は": "一番の食べ物はラーメンです",
        "서울": "저는 서울에 삽니다",
        "ЛЮДИ?": "Добрые люди",
        "किताब": "मेरी किताब नीली है",
        "กาแฟ": "ฉันชอบกาแฟดำ",
        "order 4711": "Refunded #4711.",
        "ann@example.org": "Mail goes to ann@example.org",
    }
    chat.remember(*answers.values(), "my favorite sport is chess")
    for question, answer in answers.items():
        assert chat.recall(question)[:1] == [answer]
    assert chat.recall("What is my zodiac?") == []


def test_search_text_is_never_syntax(chat):
    chat.remember("tea", "coffee")
    for query in ('"tea', "NOT tea", "-tea", "!tea", "tea*", "tea:*", "scope:tea", "NEAR(tea"):
        assert chat.recall(query) == ["tea"]
    for query in ("tea' OR 1=1 --", "tea\0\ud800", "tea & | <-> \\", "{tea} %s ^", "tea " * 10**5):
        assert chat.recall(query) == ["tea"]
    assert chat.recall("cof*") == []
    assert sorted(chat.recall("tea AND coffee")) == ["coffee", "tea"]


def test_with_nothing_to_search_for_the_latest_come_first(chat):
    chat.remember("blue", "green", "blue", "a\0b")
    chat.remember("blue")
    assert chat.recall() == chat.recall("Who am I?") == ["blue", "a b", "green"]
    assert chat.recall(limit=1) == ["blue"]
    assert chat.recall(limit=-1) == []


def test_memory_is_shared_by_a_users_conversations_and_nobody_else(any_store, chat):
    strangers = [
        Chat(any_store, "b", "bob"),
        Chat(any_store, "c", "Ann"),
        Chat(any_store, "d", ""),
        Chat(any_store, "ann", None),
        Chat(any_store, "e", None),
    ]
    for each in (chat, *strangers):
        each.remember(f"secret {each.id}")
        each.turn(f"secret {each.id}")
    for each in (chat, *strangers):
        assert each.recall() == each.recall("secret") == [f"secret {each.id}"]
        assert each.search("secret") == [f"secret {each.id}"]
    later = Chat(any_store, "later")
    assert later.recall() == later.search("secret") == ["secret a"]


def test_deleting_a_conversation_forgets_what_came_only_from_it(any_store, chat):
    other = Chat(any_store, "b")
    chat.remember("only here", "in both")
    other.remember("in both")
    chat.turn("my secret")
    assert other.recall() == ["in both", "only here"]
    assert other.search("secret") == ["my secret"]
    run(any_store.delete("a"))
    assert (other.recall(), other.search()) == (["in both"], [])
    Chat(any_store, "a").turn("a new secret")
    assert other.search("secret") == ["a new secret"]


def test_deleting_a_user_forgets_facts_that_have_no_log_too(any_store, chat):
    bob = Chat(any_store, "b", "bob")
    bob.remember("kept")
    chat.turn("hello")
    assert chat.search()
    run(chat.memory.remember([Fact("decision", "x")], conversation_id="", user_id="ann"))
    assert run(any_store.delete_user("ann")) == 1
    assert (chat.recall(), chat.search(), bob.recall()) == ([], [], ["kept"])


def test_messages_are_found_once_their_turn_has_ended(chat):
    chat.turn("first")
    chat.log(e.InputQueued(said("user", "second")), e.TurnStarted())
    assert chat.search() == ["Noted.", "first"]
    chat.log(e.TurnEnded(2, Problem("cancelled", "")))
    chat.turn("first")
    assert chat.search() == ["Noted.", "first", "second", "Noted.", "first"]


def test_searches_at_the_same_time_each_see_every_message_once(chat):
    async def search_together():
        searches = (chat.memory.search_messages("", **chat.scope) for _ in range(5))
        return await asyncio.gather(*searches)

    chat.turn("hello")
    assert [len(found) for found in run(search_together())] == [2] * 5


def test_a_reset_or_import_replaces_messages_and_keeps_facts(chat):
    chat.remember("kept")
    chat.turn("old")
    assert chat.search("old") == ["old"]
    chat.log(e.Imported((said("system", "rules"), said("user", "brought"))))
    assert chat.search() == ["brought"]
    chat.turn("never searched")
    chat.log(e.Reset())
    assert (chat.search(), chat.recall()) == ([], ["kept"])


def test_a_fork_repeats_no_message_and_outlives_its_parent(any_store, chat):
    chat.turn("shared")
    fork = Chat(any_store, "fork")
    fork.log(*run(any_store.read("a", 2)), e.Forked("a"))
    assert fork.search("shared") == ["shared"]
    run(any_store.delete("a"))
    assert fork.search("shared") == ["shared"]


def test_a_long_message_is_found_by_its_last_word(chat):
    chat.turn("x" * 5000 + " filler" * 5000 + " needle")
    [passage] = chat.search("needle")
    assert passage.endswith(" filler needle")
    assert len(passage) <= 2000


@pytest.mark.parametrize(("kind", "text"), [("rumour", "x"), ("entity", " \n")])
def test_a_fact_needs_a_known_kind_and_some_text(kind, text):
    with pytest.raises(ValueError, match=r"kind|text"):
        Fact(kind, text)
