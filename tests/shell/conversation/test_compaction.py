import asyncio
import subprocess
import sys

import pytest

from support.agents import add, echo, said
from support.fake_provider import DIALECTS, Call, FakeProvider, Say, transcript
from turnfold import Agent, Compaction, Conversation, memory_tools
from turnfold.adapters import open_store
from turnfold.core import Fault, Paused, Problem, replay
from turnfold.core.views.replies import compaction_outcome
from turnfold.session import session_of
from turnfold.testing import ScriptedModel, call

OVERFLOW = Fault(Problem("context_overflow", "prompt is too long"), "overflow")


def compacting(script, summaries, *, max_tokens=100_000, keep_recent=2, **options):
    model, summarizer = ScriptedModel(script), ScriptedModel(summaries)
    policy = Compaction(max_tokens=max_tokens, keep_recent=keep_recent, model=summarizer)
    agent = Agent(model, instructions="Be brief.", tools=[add])
    return Conversation(agent, compaction=policy, **options), model, summarizer


def texts(request):
    return [message.text for message in request.messages]


def test_past_the_threshold_old_turns_are_summarised_and_the_log_keeps_them():
    progress = []
    chat, model, summarizer = compacting(
        lambda _: "ok", ["SUMMARY"], max_tokens=100, keep_recent=3, on_progress=progress.append
    )
    for text in ("a" * 200, "b" * 100, "c" * 100):
        chat.send_message(text).unwrap()
    summary, *recent = texts(model.requests[-1])
    assert summary.endswith("SUMMARY")
    assert recent == ["b" * 100, "ok", "c" * 100]
    assert model.requests[-1].system == "Be brief."
    (asked,) = texts(summarizer.requests[0])
    assert "a" * 200 in asked
    assert "b" * 100 not in asked
    assert len(chat.get_messages()) == 7
    assert [each.type for each in progress].count("info") == 1


def test_the_providers_own_count_outranks_the_estimate():
    with FakeProvider([Say("ok", usage=(5000, 5)), "SUMMARY", "ok"]) as provider:
        policy = Compaction(max_tokens=1000, keep_recent=0)
        chat = Conversation(Agent(provider.model()), compaction=policy)
        chat.send_message("short").unwrap()
        chat.send_message("shorter").unwrap()
    assert "SUMMARY" in str(transcript(provider.requests[2]))
    assert chat.get_analytics().usage.input_tokens > 5000


def test_an_overflow_is_compacted_and_retried_once():
    chat, model, _ = compacting(["ok", OVERFLOW, "fits", OVERFLOW, OVERFLOW, "ok"], ["S1", "S2"])
    chat.send_message("a")
    assert chat.send_message("b").unwrap().content == "fits"
    assert texts(model.requests[2])[1:] == ["b"]
    assert chat.send_message("far too long").failure().kind == "context_overflow"
    assert chat.send_message("c").unwrap().content == "ok"
    assert texts(model.requests[-1])[1:] == ["c"]


def test_compact_keeps_whole_exchanges_and_builds_on_the_last_summary():
    script = ["ok", call("add", a=1, b=2), "3", "ok"]
    chat, model, summarizer = compacting(script, ["FIRST", "SECOND"])
    assert chat.compact().unwrap() is False
    chat.send_message("a")
    chat.send_message("add")
    assert chat.compact().unwrap() is True
    chat.send_message("b")
    roles = [message.role for message in model.requests[-1].messages]
    assert roles == ["user", "user", "tool_call", "tool_result", "assistant", "user"]
    chat.compact().unwrap()
    assert "FIRST" in texts(summarizer.requests[1])[0]


def test_compact_needs_no_policy():
    chat = Conversation(Agent(ScriptedModel(["ok", "ok", "SUMMARY"])))
    chat.send_message("a")
    chat.send_message("b")
    assert chat.compact().unwrap() is True
    assert replay(chat.events()).unwrap().timeline.summary == "SUMMARY"


@pytest.mark.parametrize("summary", [OSError("down"), " ", OVERFLOW])
def test_a_summary_that_fails_changes_nothing(summary):
    chat, model, _ = compacting(lambda _: "ok", lambda _: summary, max_tokens=1, keep_recent=0)
    chat.send_message("a")
    assert chat.compact().failure().message
    assert chat.send_message("b").unwrap().content == "ok"
    assert texts(model.requests[-1]) == ["a", "ok", "b"]


def test_an_input_too_long_for_the_summariser_is_taken_in_chunks():
    read = []

    def summarize(request):
        (prompt,) = texts(request)
        if len(prompt) > 1500:
            return OVERFLOW
        read.append(prompt.count("§"))
        return "so far"

    chat, _, _ = compacting(lambda _: "ok", summarize, keep_recent=0)
    chat.send_message("§" * 5000)
    assert chat.compact().unwrap() is True
    assert (sum(read), len(read) > 3) == (5000, True)


def test_a_summariser_killed_half_way_loses_nothing(tmp_path):
    program = """if True:
        import os, signal, sys
        from turnfold import Agent, Compaction, Conversation
        from turnfold.testing import ScriptedModel
        model = ScriptedModel(["ok", lambda _: os.kill(os.getpid(), signal.SIGKILL)])
        policy = Compaction(max_tokens=1, keep_recent=0)
        chat = Conversation(Agent(model), id="c", store=sys.argv[1], compaction=policy)
        chat.send_message("first")
        chat.send_message("second")
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "c.db"]).returncode == -9
    where = {"id": "c", "store": tmp_path / "c.db"}
    chat, _, summarizer = compacting([echo], ["SUMMARY"], max_tokens=1, keep_recent=0, **where)
    assert chat.resume().unwrap().content.endswith("SUMMARY+second")
    assert "first" in texts(summarizer.requests[0])[0]
    assert said(chat.get_messages()) == ["first", "second"]


@pytest.mark.slow
def test_400_turns_with_tools_fit_a_small_window():
    def script(body):
        if "tools" not in body:
            return "They have been adding numbers."
        if transcript(body)[-1][0] == "result":
            return "It is 3."
        return Say(calls=[Call("add", {"a": 1, "b": 2})], thinking="hm")

    with FakeProvider(script, context_window=1150) as provider:
        agents = [Agent(provider.model(each), name=each, tools=[add]) for each in DIALECTS]
        chat = Conversation(agents[0], compaction=Compaction(max_tokens=1100, keep_recent=4))
        for turn in range(400):
            if turn % 40 == 0:
                chat.transfer(agents[turn // 40 % 3]).unwrap()
            assert chat.send_message(f"add {turn} " + "please " * (turn % 90)).unwrap().content
    assert provider.overflows > 0  # both ways into a summary were taken
    assert max(map(len, provider.bodies)) < 8000
    assert replay(chat.events()).unwrap() == session_of(chat).state
    assert len(said(chat.get_messages())) == 400


def test_the_distiller_remembers_facts_every_five_turns():
    def script(request):
        last = request.messages[-1]
        if "lasting facts" in request.system:
            distilled.append(last.text)
            return "- preference: Likes the colour blue\nnoise\n**Entity**: Owns a cat"
        if last.text == "colour?":
            return call(recall, query="colour")
        return last.content

    distilled, tools = [], memory_tools()
    agent = Agent(ScriptedModel(script), tools=tools)
    recall = next(each.name for each in agent._config.tools if "recall" in each.name)
    chat = Conversation(agent, user_id="ann", distill=True)
    for turn in range(10):
        chat.send_message(f"turn {turn}").unwrap()
    assert [("turn 4" in each, "turn 5" in each) for each in distilled] == [
        (True, False),
        (False, True),
    ]
    assert chat.send_message("colour?").unwrap().content.count("Likes the colour blue") == 1


def test_a_distiller_that_fails_is_reported_and_fails_no_turn():
    progress, down = [], Fault(Problem("model_error", "down"))
    chat, _, _ = compacting(lambda _: "ok", [down], distill=True, on_progress=progress.append)
    assert [chat.send_message(text).unwrap().content for text in "abcde"] == ["ok"] * 5
    notes = [each.message for each in progress if each.type in ("info", "error")]
    assert notes == ["Distilling facts failed: down"]


def test_a_paused_conversation_is_not_summarised():
    chat, _, summarizer = compacting(["ok"], ["SUMMARY"], keep_recent=0)
    chat.send_message("a").unwrap()
    chat.pause().unwrap()
    assert chat.compact().failure().kind == "busy"
    assert chat.send_message("b").unwrap().status == "paused"
    assert summarizer.requests == []


def test_a_compaction_has_no_outcome_until_a_summary_or_a_pause():
    chat, _, _ = compacting(["ok"], ["SUMMARY"], keep_recent=0)
    chat.send_message("a").unwrap()
    chat.compact().unwrap()
    *before, summarized = chat.events()
    assert compaction_outcome(replay(before).unwrap()) is None
    assert compaction_outcome(replay([*before, Paused()]).unwrap()).kind == "busy"
    assert compaction_outcome(replay([*before, summarized]).unwrap()) is True


def test_compact_leaves_a_failed_turn_for_resume():
    chat, model, _ = compacting(["ok", OSError("down"), "ok"], ["SUMMARY"], keep_recent=0)
    chat.send_message("a")
    chat.send_message("b")
    chat.compact().unwrap()
    chat.resume().unwrap()
    assert texts(model.requests[-1])[1:] == ["b"]


def test_last_n_recovers_from_an_overflow_and_sends_the_summary_while_it_reaches_it():
    script = ["ok", OVERFLOW, "fits", "ok"]
    chat, model, _ = compacting(script, ["SUMMARY"], history_mode="last-n", history_limit=2)
    for text in "abc":
        chat.send_message(text).unwrap()
    assert texts(model.requests[2])[0].endswith("SUMMARY")
    assert texts(model.requests[3]) == ["fits", "c"]


def test_the_distiller_reads_all_that_the_user_said_however_long():
    as_json = '[{"kind": "requirement", "text": "No peanuts"}]'
    store = open_store(None)
    options = {"distill": True, "store": store, "id": "c"}
    chat, _, distiller = compacting(lambda _: "x" * 30_000, lambda _: as_json, **options)
    for _ in range(5):
        chat.send_message("§" * 15_000).unwrap()
    assert sum(texts(each)[0].count("§") for each in distiller.requests) == 75_000
    facts = asyncio.run(store.memory.recall("", conversation_id="c", user_id=None))
    assert [fact.text for fact in facts] == ["No peanuts"]
