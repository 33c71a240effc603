"""One turn that is many times the size of the window.

TURNFOLD_TEST_STEPS=2000 gives the turn that is killed its full length.
"""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from support.fake_provider import ALL_DIALECTS, FakeProvider, Raw, Say, transcript
from support.long_task import (
    SUMMARY,
    TASK,
    WINDOW,
    is_summary,
    read_page,
    reader,
    reading,
    share_extending,
)
from turnfold import Agent, Compaction, Conversation, Image, tool
from turnfold.core import replay
from turnfold.testing import ScriptedModel, assert_replays, call

pytestmark = pytest.mark.slow

STEPS = int(os.environ.get("TURNFOLD_TEST_STEPS", 90))
GIVEN, NOT_GIVEN = 26_000, Compaction().max_tokens


def steps_of(provider):
    return [body for body in provider.requests if not is_summary(body)]


def has_task_throughout(provider):
    return all(("user", TASK) in paragraphs(body) for body in steps_of(provider))


def paragraphs(body):
    """Some formats join the messages of one role."""
    pairs = ((role, text) for role, text in transcript(body) if role == "user")
    return [(role, each) for role, text in pairs for each in text.split("\n\n")]


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_a_long_turn_finishes_though_it_is_killed_in_a_summary(dialect, tmp_path):
    asked = []

    def summary(body):
        asked.append(body)
        if len(asked) != 3:
            return SUMMARY
        process.kill()
        return Say("Never heard.", gate=threading.Event())

    where = {"id": "long", "store": tmp_path / "long.db"}
    with FakeProvider(reading(STEPS, summary=summary), context_window=WINDOW) as provider:
        agent = reader(provider.model(dialect))
        options = [agent.model.spec.name, provider.base_url(dialect), where["store"], NOT_GIVEN]
        command = [sys.executable, "-m", "support.long_task", dialect, *map(str, options)]
        with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
            assert process.wait() == -9
        with Conversation(agent, compaction=Compaction(), **where) as chat:
            reply = chat.resume().unwrap()
    assert reply.content == f"There were {STEPS}."
    assert [each.arguments["page"] for each in reply.tool_calls] == list(range(1, STEPS + 1))
    assert asked[3] == asked[2]  # that summary was asked for again
    assert has_task_throughout(provider)
    assert provider.overflows == 1
    assert share_extending(provider.requests) >= 0.7
    assert_replays(chat.events(), agent)


def run(provider, dialect="anthropic", *, tools=(read_page,), policy=None, **options):
    agent = reader(provider.model(dialect), tools)
    chat = Conversation(agent, compaction=policy or Compaction(max_tokens=GIVEN), **options)
    return chat, agent


@pytest.mark.parametrize(
    ("max_tokens", "names_window", "overflows"),
    [(GIVEN, True, 0), (WINDOW, True, 1), (NOT_GIVEN, False, 1), (WINDOW, False, 1)],
)
@pytest.mark.parametrize("keep_tool_results", [None, 3])
def test_the_window_is_given_or_learnt_once(max_tokens, names_window, overflows, keep_tool_results):
    policy = Compaction(max_tokens=max_tokens, keep_tool_results=keep_tool_results)
    with FakeProvider(reading(60), context_window=WINDOW, names_window=names_window) as provider:
        chat, agent = run(provider, policy=policy)
        assert chat.send_message(TASK).unwrap().content == "There were 60."
    assert provider.overflows <= overflows
    assert has_task_throughout(provider)
    assert share_extending(provider.requests) >= 0.7
    assert_replays(chat.events(), agent)


def page_of(text, *attachments):
    @tool(name="read_page")
    def read(page: int):
        return [f"Page {page}: {text}", *attachments] if attachments else f"Page {page}: {text}"

    return read


PICTURE = Image(b"\x89PNG\r\n\x1a\n" + bytes(4_500))
CATALOGUE = tool(name="catalogue", description="A long description. " * 3_400)(lambda: "")
MIXES = {
    "parallel calls": {"width": 3},
    "more calls in a reply than fit": {"width": 40, "steps": 4},
    "Chinese": {"tools": [page_of("账本里的一行数字\n" * 300)]},
    "emoji": {"tools": [page_of("📒🧾" * 1_000)]},
    "text that is dense in tokens": {"tools": [page_of('"\\' * 3_000)]},
    "images": {"tools": [page_of("a scan", PICTURE)]},
    "tools that take half of the window": {"tools": [read_page, CATALOGUE]},
    "last-n": {"history_mode": "last-n", "history_limit": 3},
    "no history": {"history_mode": "none"},
    "streaming": {"on_delta": lambda delta: None},
}


@pytest.mark.parametrize(("mix", "dialect"), list(zip(MIXES, ALL_DIALECTS * 2, strict=True)))
def test_an_awkward_turn_overflows_at_most_twice(mix, dialect):
    options = dict(MIXES[mix])
    steps, width = options.pop("steps", 45), options.pop("width", 1)
    script = reading(steps, width=width)
    with FakeProvider(script, context_window=WINDOW, names_window=False) as provider:
        chat, agent = run(provider, dialect, policy=Compaction(), **options)
        assert chat.send_message(TASK).unwrap().content == f"There were {steps * width}."
    assert 1 <= provider.overflows <= 2
    assert has_task_throughout(provider)
    assert_replays(chat.events(), agent)


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
def test_what_steered_the_turn_is_kept_word_for_word_too(dialect):
    @tool(name="read_page")
    def read(page: int):
        if page == 5:
            chat.submit("Skip nothing.", when="next_step").unwrap()
        return f"Page {page}: " + "x" * 8_000

    with FakeProvider(reading(30), context_window=WINDOW) as provider:
        chat, _ = run(provider, dialect, tools=[read])
        assert chat.send_message(TASK).unwrap().content == "There were 30."
    said = [text for _, text in paragraphs(provider.requests[-1])]
    assert said[:2] == [TASK, "Skip nothing."]
    assert said[-1] == SUMMARY


def test_without_history_a_summary_tells_nothing_of_earlier_turns():
    script = reading(30, summary=lambda body: f"Secret seen: {'swordfish' in str(body)}.")
    with FakeProvider(
        lambda body: "ok" if len(provider.requests) == 1 else script(body)
    ) as provider:
        chat, _ = run(provider, history_mode="none")
        chat.send_message("The password is swordfish.").unwrap()
        chat.send_message(TASK).unwrap()
        last = str(provider.requests[-1])
        chat.send_message("Next.", when="now").unwrap()
    assert "Secret seen: False" in last
    assert not any("swordfish" in str(body) for body in provider.requests[1:])
    first_of_next = next(body for body in provider.requests if "Next." in str(body))
    assert transcript(first_of_next) == [("user", "Next.")]


@pytest.mark.parametrize("mode", ["last-n", "none"])
def test_a_history_that_the_mode_keeps_in_bounds_is_not_summarised(mode):
    model = ScriptedModel(lambda request: "ok")
    policy = Compaction(max_tokens=100, model=ScriptedModel([]))
    chat = Conversation(Agent(model), compaction=policy, history_mode=mode, history_limit=9)
    for _ in range(9):
        chat.send_message("x" * 150).unwrap()
    assert policy.model.requests == []


def test_a_lazy_conversation_sends_the_same_requests(tmp_path):
    sent = []
    for lazy in (False, True):
        with FakeProvider(reading(110), context_window=WINDOW) as provider:
            chat, _ = run(provider, "openai", store=tmp_path / f"{lazy}.db", lazy=lazy)
            with chat:
                assert len(chat.send_message(TASK).unwrap().tool_calls) == 110
        sent.append(provider.bodies)
    assert sent[0] == sent[1]


def test_a_subagent_compacts_its_own_turn():
    with FakeProvider(reading(40), context_window=WINDOW) as provider:
        clerk = reader(provider.model(), name="clerk").as_tool(compaction=Compaction())
        script = [
            call("clerk", task=TASK),
            lambda request: request.messages[-1].tool_result.content,
        ]
        agent = Agent(ScriptedModel(script), tools=[clerk])
        chat = Conversation(agent)
        assert chat.send_message("Count them.").unwrap().content == "There were 40."
    assert provider.overflows == 1
    assert all(TASK in str(it) for it in steps_of(provider))
    assert replay(chat.events()).unwrap().timeline.summary is None
    assert_replays(chat.events(), agent)


REFUSED = Raw(400, {"error": {"type": "invalid_request_error", "message": "not now"}})


def test_a_summary_that_fails_is_tried_again_before_the_window_is_lost():
    answers = iter([REFUSED])
    script = reading(40, summary=lambda body: next(answers, SUMMARY))
    with FakeProvider(script, context_window=WINDOW) as provider:
        chat, _ = run(provider)
        assert chat.send_message(TASK).unwrap().content == "There were 40."
    assert [event.type for event in chat.events()].count("summary_failed") == 1
    assert provider.overflows <= 1


def test_when_no_summary_can_be_had_the_turn_fails_and_can_be_resumed():
    answer = [REFUSED]
    with FakeProvider(reading(40, summary=lambda _: answer[0]), context_window=WINDOW) as provider:
        chat, _ = run(provider)
        assert chat.send_message(TASK).failure().kind == "context_overflow"
        answer[0] = SUMMARY
        reply = chat.resume().unwrap()
    assert [each.arguments["page"] for each in reply.tool_calls] == list(range(1, 41))


def test_the_next_turn_goes_on_from_the_summary():
    script = reading(30)
    with FakeProvider(
        lambda body: "Welcome." if "Thanks." in str(body) else script(body), context_window=WINDOW
    ) as provider:
        chat, _ = run(provider)
        chat.send_message(TASK).unwrap()
        assert chat.send_message("Thanks.").unwrap().content == "Welcome."
    assert SUMMARY in str(provider.requests[-1])
    assert len(chat.get_messages()) == 64
