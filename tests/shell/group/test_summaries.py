import asyncio
import re

import pytest

from support.fake_provider import FakeProvider, transcript
from support.groups import asked, group_of, lines, speaker
from turnfold import Summarizer
from turnfold.testing import ScriptedModel


def test_the_defaults():
    policy = Summarizer()
    assert (policy.model, policy.prompt) == (None, None)
    assert (policy.threshold, policy.summary_length) == (3000, 400)
    for bad in ({"threshold": -1}, {"summary_length": 0}, {"threshold": None}, {"model": 7}):
        with pytest.raises((TypeError, ValueError)):
            Summarizer(**bad)


def test_a_summary_starts_strictly_above_the_threshold():
    policy = Summarizer(ScriptedModel(["Both counted."]), threshold=4, summary_length=25)
    group = group_of(ann := speaker("Ann", "Next."), summarizer=policy)
    group.add_message("Host", " one two\nthree  four ")
    assert group.maybe_summarize_conversation().unwrap() is False
    group.add_message("Guest", "five").unwrap()

    assert lines(group.conversation_history) == [("summary", "Both counted.")]
    assert group.shared_memory == group.conversation_history
    assert [entry.speaker for entry in group.conversation_history_full] == ["Host", "Guest"]
    assert "about 25 words, keeping who said what" in policy.model.requests[0].system
    assert "Host:  one two" in asked(policy) and "Guest: five" in asked(policy)
    group.converse("Ann", "Go.").unwrap()
    assert "summary: Both counted." in asked(ann) and "five" not in asked(ann)


def test_a_speech_sets_off_a_summary_by_the_first_agents_model():
    ann, bob = speaker("Ann", "Short."), speaker("Bob", "one two three")
    group = group_of(ann, bob, summarizer=Summarizer(threshold=2))
    assert group.converse("Bob", "Go.").unwrap().content == group.last_response == "one two three"
    assert lines(group.conversation_history) == [("summary", "Short.")]


def test_without_a_summarizer_only_a_request_makes_a_summary():
    group = group_of(speaker("Ann", "Short."))
    assert group.summarize_conversation().unwrap() is False
    group.add_message("Host", "word " * 4000)
    assert group.maybe_summarize_conversation().unwrap() is False
    assert group.summarize_conversation().unwrap() is True
    assert lines(group.conversation_history) == [("summary", "Short.")]


def test_a_summary_needs_a_model():
    group = group_of()
    group.add_message("Host", "Hi.")
    assert "needs a Summarizer's model" in group.summarize_conversation().failure().message


@pytest.mark.parametrize("prompt", ["In French.", "In French: {{conversation}}"])
def test_a_custom_prompt_gets_the_transcript_once(prompt):
    policy = Summarizer(ScriptedModel(["Salut."]), prompt=prompt, threshold=0)
    group_of(summarizer=policy).add_message("Host", "Hello.")
    assert "In French" in asked(policy) and asked(policy).count("Host: Hello.") == 1


@pytest.mark.parametrize(
    ("answer", "kind"),
    [(RuntimeError("down"), "model_error"), ("", "invalid_response"), (" \n", "invalid_response")],
)
def test_a_failed_summary_changes_nothing(answer, kind, caplog):
    policy = Summarizer(
        ScriptedModel([*[answer] * (2 if kind == "model_error" else 4), "Fine."]), threshold=1
    )
    group = group_of(speaker("Ann", "one two"), summarizer=policy)
    assert group.converse("Ann", "Go.").unwrap().content == "one two"
    assert kind in caplog.text
    assert group.summarize_conversation().failure().kind == kind
    assert lines(group.conversation_history) == [("Ann", "one two")]
    assert group.maybe_summarize_conversation().unwrap() is True


def test_a_line_that_arrives_during_a_summary_follows_it():
    def summarise(request):
        group.add_message("Late", "four five six").unwrap()
        return "Short."

    async def in_a_thread(request):
        return await asyncio.to_thread(summarise, request)

    group = group_of(summarizer=Summarizer(ScriptedModel([in_a_thread]), threshold=2))
    group.add_message("Host", "one two three").unwrap()
    assert lines(group.conversation_history) == [("summary", "Short."), ("Late", "four five six")]


@pytest.mark.parametrize("breaks_at", [None, "#39"])
def test_a_transcript_that_overflows_is_summarised_part_by_part(breaks_at):
    def list_the_numbers(body):
        found = re.findall(r"#\d+", transcript(body)[-1][1])
        return "" if breaks_at in found else " ".join(found)

    with FakeProvider(list_the_numbers, context_window=700) as provider:
        group = group_of(summarizer=Summarizer(provider.model("openai")))
        for number in range(40):
            group.add_message("Host", f"#{number} " + "pad " * 40)
        before = group.conversation_history
        group.summarize_conversation()
    assert provider.overflows
    whole = [("summary", " ".join(f"#{number}" for number in range(40)))]
    assert lines(group.conversation_history) == (lines(before) if breaks_at else whole)


def test_words_are_counted_afresh_from_a_summary():
    policy = Summarizer(ScriptedModel(["Short.", "Too soon."]), threshold=4)
    group = group_of(summarizer=policy)
    for text in ("one two three four five", "six"):
        group.add_message("Host", text).unwrap()
    assert lines(group.conversation_history) == [("summary", "Short."), ("Host", "six")]
