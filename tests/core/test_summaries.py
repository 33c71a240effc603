"""Summaries and distilling, as the core orders them and takes them in."""

import pytest
from attrs import evolve

from support.states import (
    ANSWER,
    ANSWERED,
    HELLO,
    PROBLEM,
    after,
    asks,
    in_turn,
    opened,
    queued,
    runs,
    sent,
    work,
)
from turnfold import Message, core
from turnfold.core import CallModel, Config, Fault, ModelSpec, Problem, Text, Usage
from turnfold.core.context.memory import Fact
from turnfold.core.context.prompts import read_facts
from turnfold.core.values import events as e
from turnfold.core.values.config import CompactionSpec
from turnfold.core.values.messages import said


def test_each_summary_inside_a_turn_keeps_what_that_turn_was_asked_and_nothing_else():
    steps = [it for id in "abc" for it in (asks(id), *runs(id))]
    once = in_turn(e.Nudged("Go on"), *steps, e.Summarized("One", 4))
    twice = after(once, e.Summarized("Two", 6))
    for state in (once, twice):
        first, second, *_ = sent(state)
        assert first == "Hello" and second.endswith(state.timeline.summary)
    steps = [it for id in "de" for it in (asks(id), *runs(id))]
    later = after(twice, *ANSWERED, queued("Next"), e.TurnStarted(), *steps)
    first, second, *_ = sent(after(later, e.Summarized("Three", 12)))
    assert first == "Next" and second.endswith("Three")


def test_a_summary_that_fails_inside_a_turn_is_not_asked_for_again_at_once():
    steps = [it for id in "abc" for it in (asks(id), *runs(id, "x" * 4000))]
    state = in_turn(*steps, compaction=CompactionSpec(2000, 2, within_turn=True))
    assert isinstance(core.decide(state), core.Summarize)
    assert core.decide(after(state, e.SummaryFailed(PROBLEM))) == CallModel()


def test_an_overflow_that_no_summary_mends_ends_the_turn():
    overflow = e.ModelFailed(Fault(PROBLEM, "overflow"))
    state = in_turn(*ANSWERED, HELLO, e.TurnStarted(), overflow, compaction=CompactionSpec(9000, 2))
    assert core.decide(state) == core.Summarize(2)
    failed = after(state, e.SummaryFailed(PROBLEM))
    assert core.decide(failed) == core.Record((e.TurnEnded(2, PROBLEM),))


def test_a_summary_asked_for_after_a_failure_is_kept_if_it_spares_the_reopened_turn():
    failed = [HELLO, e.TurnStarted(), e.TurnEnded(2, PROBLEM), e.CompactionRequested(2), e.Paused()]
    assert core.decide(in_turn(*ANSWERED, *failed, e.Resumed(reopens=True))) == core.Summarize(2)


def test_the_estimate_follows_the_providers_own_count():
    counted = in_turn(evolve(ANSWER, usage=Usage(900, 100)))
    assert counted.history.tokens == 1000
    assert in_turn(evolve(ANSWER, usage=Usage(900, 100), context_tokens=400)).history.tokens == 500
    assert 0 < in_turn(ANSWER).history.tokens < 10


def test_distilling_that_failed_covers_the_same_messages_next_time():
    state = in_turn(*ANSWERED, e.Distilled(2, problem=PROBLEM), distill_every=1)
    assert core.decide(state) == core.AwaitUser()
    state = after(state, HELLO, e.TurnStarted(), ANSWER, e.TurnEnded(2))
    assert core.decide(state) == core.Distill(0, 4)


def read_in_chunks(state, answers):
    """The prompt that each child is given, and the command that ends their job."""
    prompts = []
    for answer in answers:
        [action] = work(state)
        name, prompt = action.command.child, action.command.prompt
        reply = e.ModelReplied(said("assistant", answer), usage=Usage(9, 1))
        steps = (e.ChildStep(name, it) for it in (reply, e.TurnEnded(1)))
        state = after(state, e.ChildStarted(name, Config(), prompt, action.command.chunk), *steps)
        prompts.append(prompt)
    [action] = work(state)
    return prompts, action.command


def test_the_facts_of_every_chunk_are_kept_and_their_tokens_add_up():
    state = opened(queued("x" * 50_000), e.TurnStarted(), *ANSWERED, distill_every=1)
    prompts, remember = read_in_chunks(state, ["one", "two", "three"])
    assert "".join(prompts) == f"user: {'x' * 50_000}\nassistant: Hi"
    assert remember.text.split()[-3:] == ["one", "two", "three"]
    assert remember.done.usage == Usage(27, 3)


@pytest.mark.parametrize(("answer", "outcome"), [("Short", e.Summarized), (" ", e.SummaryFailed)])
def test_the_end_of_a_summary_says_what_it_used(answer, outcome):
    _, command = read_in_chunks(in_turn(*ANSWERED, e.CompactionRequested(2)), [answer])
    assert [(type(it), it.usage) for it in command.events] == [(outcome, Usage(9, 1))]


def test_a_summary_made_by_a_shell_of_ones_own_is_counted():
    assert in_turn(*ANSWERED, e.Summarized("s", 2, Usage(9, 1))).analytics.usage == Usage(9, 1)


@pytest.mark.parametrize(
    "answer",
    [
        'entity: Zoë is "the boss"',
        r'[{"kind": "entity", "text": "Zo\u00eb is \"the boss\""}, {"entity": "cut sh',
    ],
)
def test_facts_are_read_from_lines_or_from_json(answer):
    assert read_facts(answer) == [Fact("entity", 'Zoë is "the boss"')]


def test_no_model_is_asked_to_distill_nothing():
    blank = e.Imported((Message("user", (Text("Paid"),), source="app"),))
    state = opened(blank, e.TurnStarted(), e.Answered(""), e.TurnEnded(1), distill_every=1)
    [action] = work(state)
    assert (action.command.text, action.command.done) == ("", e.Distilled(1))


@pytest.mark.parametrize(
    ("meanwhile", "is_known"),
    [([], True), ([e.Reset()], True), ([e.Configured(Config(models=(ModelSpec("big"),)))], False)],
)
def test_the_window_that_an_overflow_showed_is_known_until_the_models_change(meanwhile, is_known):
    overflow = e.ModelFailed(Fault(PROBLEM, "overflow", window=4000))
    state = in_turn(overflow, e.TurnEnded(1, Problem("cancelled", "")), *meanwhile)
    config = evolve(state.config, compaction=CompactionSpec(90_000, 2, within_turn=True))
    steps = [it for id in "abc" for it in (asks(id), *runs(id, "x" * 8000))]
    state = after(state, e.Configured(config), HELLO, e.TurnStarted(), *steps)
    assert isinstance(core.decide(state), core.Summarize) == is_known


def test_a_summary_that_worked_does_not_hold_back_the_next():
    steps = [it for id in "abcd" for it in (asks(id), *runs(id, "x" * 4000))]
    spec = CompactionSpec(2000, 2, within_turn=True)
    assert isinstance(
        core.decide(in_turn(*steps, e.Summarized("s", 3), compaction=spec)), core.Summarize
    )
