"""Signed thinking is sent back only while all that came before it is as it was."""

import pytest

from support.states import (
    HELLO,
    PAY,
    in_turn,
    opened,
)
from turnfold import Message, core
from turnfold.core import Config, ModelSpec, Text, build_request
from turnfold.core.machine import intents
from turnfold.core.values import events as e
from turnfold.core.values.messages import Opaque

THOUGHT = Message("assistant", (Opaque("scripted", "{}", bound=True), Text("Hi")))


def keeps_thinking(state):
    return THOUGHT in list(build_request(state).messages)


@pytest.mark.parametrize(
    ("change", "is_kept"),
    [
        ({"max_iterations": 3}, True),
        ({"instructions": "New"}, False),
        ({"tools": (PAY,)}, False),
        ({"output_schema": "{}"}, False),
        ({"models": (ModelSpec("other"),)}, False),
    ],
)
def test_a_deploy_drops_signed_thinking_only_if_it_changes_what_was_sent(change, is_kept):
    state = in_turn(e.ModelReplied(THOUGHT), e.TurnEnded(1), e.Configured(Config(**change)))
    assert keeps_thinking(state) == is_kept


@pytest.mark.parametrize(("is_shared", "json"), [(True, "1"), (True, "2"), (False, "2")])
def test_a_value_drops_signed_thinking_only_if_the_model_sees_it_change(is_shared, json):
    values = [
        e.ValueSet("state", "a", "1"),
        e.ModelReplied(THOUGHT),
        e.ValueSet("state", "a", json),
    ]
    assert keeps_thinking(in_turn(*values, share_state=is_shared)) == (json == "1" or not is_shared)


@pytest.mark.parametrize(("basis", "is_kept"), [(4, False), (5, True)])
def test_thinking_is_dropped_if_the_prefix_changed_while_the_model_thought(basis, is_kept):
    state = in_turn(e.ValueSet("state", "a", "1"), e.ModelReplied(THOUGHT, basis=basis))
    assert keeps_thinking(state) == is_kept


@pytest.mark.parametrize("same_prefix", [True, False])
def test_imported_thinking_is_sent_only_under_the_prefix_that_it_was_signed_for(same_prefix):
    imported = e.Imported((THOUGHT, HELLO.message), same_prefix=same_prefix)
    assert keeps_thinking(opened(imported)) == same_prefix


def test_a_history_that_is_carried_on_keeps_its_thinking():
    opening = intents.answer(Config(), [HELLO.message, THOUGHT, HELLO.message])
    assert keeps_thinking(core.replay(opening).unwrap())
