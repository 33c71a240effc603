"""Every request is valid for every provider, whatever has been done to the history."""

import json
from collections import Counter

import pytest
from attrs import evolve

from support.walks import SeededDice, seeded_log, states_of
from support.wire_rules import violations
from turnfold.adapters.models.presets import _PRESETS
from turnfold.core import CallModel, ModelReplied, ModelSpec, decide
from turnfold.core.context.history import History
from turnfold.core.context.request import build_request
from turnfold.core.providers import encode_request
from turnfold.core.values.events import ModelCalled
from turnfold.core.values.messages import Opaque
from turnfold.testing.promises import unpaired
from turnfold.testing.samples import prefix_digest
from turnfold.testing.walk import Walk

MODELS = [
    *(ModelSpec(provider, "m", preset.dialect) for provider, preset in _PRESETS.items()),
    *(ModelSpec("local", "m", dialect) for dialect in ("anthropic", "openai", "openai-responses")),
    ModelSpec("google", "gemini-3-pro", "google"),
    *(
        ModelSpec("bedrock", name, "bedrock")
        for name in ("anthropic.claude", "amazon.nova", "meta.x")
    ),
]
SEEDS = range(60)


def signatures(message):
    for part in message.parts:
        if isinstance(part, Opaque) and part.bound:
            block = json.loads(part.json)
            yield block.get("reasoning_details", [block])[0]["signature"]


def misplaced_thinking(request):
    """A generated model signs each thought with a digest of all that it had been sent."""
    return [
        position
        for position, message in enumerate(request.messages)
        for signature in signatures(message)
        if signature != prefix_digest(request, position)
    ]


def check(request):
    assert list(unpaired(request.messages)) == []
    assert misplaced_thinking(request) == []
    assert len(request.messages) == len(list(request.messages))
    assert request.messages[-1] == list(request.messages)[-1]
    for model in MODELS:
        body = json.loads(encode_request(evolve(request, model=model)))
        assert violations(model.dialect, body, model.provider, model.name) == [], model


def requests_of(log):
    states = states_of(log)
    for event in log:
        if isinstance(event, ModelCalled) and not states[event.seq].turn.run:
            yield states[event.basis], build_request(states[event.basis], event.model)


@pytest.mark.parametrize("seed", range(200, 210))
def test_each_request_that_a_walk_comes_to_is_valid(seed):
    walk, dice = Walk(), SeededDice(seed)
    for _ in range(60):
        before = walk.state
        walk.move(dice)
        if walk.state is not before and isinstance(command := decide(walk.state), CallModel):
            check(build_request(walk.state, command.model))


@pytest.mark.slow
def test_long_walks_make_only_valid_requests_in_every_mix():
    met = Counter()
    for seed in SEEDS:
        for state, request in requests_of(seeded_log(seed)):
            check(request)
            roles = {message.role for message in request.messages}
            met.update(
                window=len(request.messages) < state.history.length
                and state.setup.history_mode.mode != "full",
                summary=bool(state.timeline.summary),
                withdrawal=bool(state.history.withdrawn),
                transfer="transfer" in roles,
                thinking=any(any(signatures(message)) for message in request.messages),
                paused=state.turn.step.stop == "paused",
            )
    assert min(met.values()) >= 10, met


def test_thinking_is_kept_while_nothing_before_it_changes():
    """Dropping it always would be valid too, but Claude needs it within a turn of tool use."""
    kept = 0
    for seed in SEEDS:
        log = seeded_log(seed)
        states = states_of(log)
        for reply in log:
            if isinstance(reply, ModelReplied) and any(signatures(reply.message)):
                calls = reply.message.tool_calls
                since = log[reply.basis : reply.seq + 2 * len(calls)]
                after = states[since[-1].seq]
                is_quiet = all(it is reply or it.type.startswith("tool_") for it in since)
                if (
                    calls
                    and is_quiet
                    and not after.turn.calls
                    and after.setup.history_mode.mode == "full"
                ):
                    assert reply.message in list(build_request(after).messages)
                    kept += 1
    assert kept >= 3


def test_thinking_sent_under_an_edited_prefix_would_be_noticed(monkeypatch):
    monkeypatch.setattr(History, "edited", lambda history, seq: history)
    with pytest.raises(AssertionError):
        for seed in SEEDS:
            for _, request in requests_of(seeded_log.__wrapped__(seed)):
                assert misplaced_thinking(request) == []
