"""Results that are cut or cleared, and reading them again."""

import re

import pytest

from support.agents import results
from support.fake_provider import ALL_DIALECTS, Call, FakeProvider, Say, transcript
from support.long_task import SUMMARY, is_summary
from turnfold import Agent, Compaction, Conversation, Image, tool
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, assert_replays, call

NEXT_PAGE = r"\n\[Cut at .*read_result\(number=(\d+), start=(\d+)\)\.\]"
OVERFLOW = Fault(Problem("context_overflow", "prompt is too long"), "overflow")


def giving(*values):
    @tool
    def fetch(which: int = 0):
        return values[which]

    return fetch


def chat_with(script, tools, *, lazy=False, store=None, **policy):
    model = ScriptedModel(script)
    policy = Compaction(model=ScriptedModel(lambda request: SUMMARY), **policy)
    agent = Agent(model, tools=tools, max_iterations=200, max_result_chars=10**6)
    return Conversation(agent, compaction=policy, lazy=lazy, store=store), model


def sent(request):
    return [each.content for each in results(request.messages)]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("line", ["line {}\n", "第{}行\n"])
def test_a_result_many_times_the_window_is_read_to_its_end(line, lazy, tmp_path):
    whole, pages = "".join(map(line.format, range(30_000))), []

    def script(request):
        if not sent(request):
            return call("fetch")
        text, *more = re.split(NEXT_PAGE, sent(request)[-1])
        pages.append(text)
        return call("read_result", number=int(more[0]), start=int(more[1])) if more else "Read."

    options = {"max_tokens": 2_000, "lazy": lazy, "store": tmp_path / "c.db"}
    chat, model = chat_with(script, [giving(whole)], **options)
    with chat:
        assert chat.send_message("Read it all.").unwrap().content == "Read."
        chat.load_history().unwrap()
        assert results(chat.get_messages())[0].content == whole
    assert "".join(pages) == whole
    assert max(request.token_estimate for request in model.requests) < 3_000


@pytest.mark.parametrize("dialect", ALL_DIALECTS)
@pytest.mark.parametrize("names_window", [True, False])
def test_a_result_that_overflows_an_unknown_window_is_cut(dialect, names_window):
    def script(body):
        if transcript(body)[-1][0] == "result":
            return "Seen."
        return SUMMARY if is_summary(body) else Say(calls=[Call("fetch")], thinking="Hm.")

    with FakeProvider(script, context_window=10_000, names_window=names_window) as provider:
        agent = Agent(provider.model(dialect), tools=[giving("word " * 19_000)])
        chat = Conversation(agent, compaction=Compaction())
        assert chat.send_message("Fetch it.").unwrap().content == "Seen."
    assert provider.overflows == 1
    assert "read_result(number=2, start=" in str(provider.requests[-1])
    assert_replays(chat.events(), agent)


def test_short_results_beside_a_long_one_stay_whole_and_leave_it_their_share():
    calls = [call("fetch", which=n) for n in (0, *[1] * 9)]
    chat, model = chat_with([calls, "ok"], [giving("x" * 90_000, "short")], max_tokens=5_000)
    chat.send_message("Go.").unwrap()
    long, *short = sent(model.requests[-1])
    assert short == ["short"] * 9
    assert 9_000 < long.count("x") <= 10_000


def test_cutting_ends_when_nothing_would_be_shorter():
    script = [call("fetch"), *[OVERFLOW] * 20]
    chat, model = chat_with(script, [giving("x" * 16_000)])
    assert chat.send_message("Go.").failure().kind == "context_overflow"
    assert sent(model.requests[-1])[0].count("x") == 2_000
    assert len(model.requests) <= 5


def test_older_results_are_cleared_in_batches_and_can_be_fetched_again():
    picture = Image(b"\x89PNG\r\n\x1a\n")
    values = [["0" * 4_000, picture], *(str(n % 10) * 4_000 for n in range(1, 20))]
    script = [*(call("fetch", which=n) for n in range(20)), call("read_result", number=2), "ok"]
    progress = []
    model = ScriptedModel(script)
    policy = Compaction(max_tokens=8_000, keep_tool_results=2, model=ScriptedModel([]))
    agent = Agent(model, tools=[giving(*values)])
    chat = Conversation(agent, compaction=policy, on_progress=progress.append)
    chat.send_message("Go.").unwrap()
    first, *_, again = results(model.requests[-1].messages)
    assert ("read_result(number=2)" in first.content, first.attachments) == (True, ())
    assert (again.content, again.attachments) == ("0" * 4_000, (picture,))
    for request in model.requests:
        assert not any(text.startswith("[Cleared") for text in sent(request)[-2:])
        assert request.token_estimate < 8_100
    assert [each.message for each in progress].count("Cleared older results") == 3
    assert [each.name for each in model.requests[0].tools] == ["fetch"]
    assert [each.name for each in model.requests[-1].tools] == ["fetch", "read_result"]
    assert_replays(chat.events(), agent)


def test_a_result_is_not_cleared_before_the_model_has_seen_it():
    script = [call("fetch"), call("fetch"), "ok"]
    chat, model = chat_with(script, [giving("x" * 3_000)], max_tokens=1_000, keep_tool_results=0)
    chat.send_message("Go.").unwrap()
    cleared, latest = sent(model.requests[-1])
    assert (cleared[:8], latest) == ("[Cleared", "x" * 3_000)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"number": "two"}, "whole numbers"),
        ({"number": 2, "start": -1}, "whole numbers"),
        ({"number": 1}, "no result 1"),
        ({"number": 999}, "no result 999"),
        ({"number": 2, "start": 50_000}, "only 50,000 characters"),
    ],
)
def test_a_bad_request_for_a_result_is_an_error_for_the_model(arguments, complaint):
    script = [call("fetch"), call("read_result", **arguments), "ok"]
    chat, model = chat_with(script, [giving("x" * 50_000)], max_tokens=5_000)
    chat.send_message("Go.").unwrap()
    answer = results(model.requests[-1].messages)[-1]
    assert answer.is_error
    assert complaint in answer.content


def test_a_result_that_the_provider_refused_cannot_be_read_again():
    refused = Fault(Problem("model_error", "flagged"), "rejected")
    script = [call("fetch"), refused, call("read_result", number=2), "ok"]
    chat, model = chat_with(script, [giving("x" * 50_000)], max_tokens=5_000)
    assert chat.send_message("Go.").failure().message
    chat.send_message("Again.").unwrap()
    assert "no result 2" in sent(model.requests[-1])[-1]


def test_a_long_result_of_a_background_call_is_cut_to_fit_its_notice():
    @tool(background=True)
    def report():
        return "x" * 90_000

    script = lambda request: "ok" if results(request.messages) else call("report")  # noqa: E731
    chat, model = chat_with(script, [report], max_tokens=5_000)
    chat.send_message("Go.").unwrap()
    chat.resume().unwrap()
    notice = model.requests[-1].messages[-1].text
    assert "truncated from 90,000" in notice
    assert 9_000 < len(notice) < 11_000


def test_an_overflow_is_met_by_clearing_before_any_summary():
    script = [call("fetch"), call("fetch"), OVERFLOW, "ok"]
    chat, model = chat_with(script, [giving("x" * 9_000)], keep_tool_results=1)
    assert chat.send_message("Go.").unwrap().content == "ok"
    assert [text[:8] for text in sent(model.requests[-1])] == ["[Cleared", "xxxxxxxx"]
    assert "summarized" not in [event.type for event in chat.events()]
