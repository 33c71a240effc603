"""Values refuse what they cannot hold, and a state prints as its counts."""

import attrs
import pytest
from pyrsistent import PMap, PVector

from support.walks import seeded_log, states_of
from turnfold import Document, Image, ToolCall, ToolResult
from turnfold.core import Config, State, replay
from turnfold.core.values import events as e
from turnfold.core.values.frozen import Map, Vector, copy_with
from turnfold.core.values.messages import said
from turnfold.core.values.results import listed
from turnfold.core.views.progress import open_call

QUEUED = [e.Opened(), e.Configured(Config()), e.InputQueued(said("user", "My PIN is 1234"))]


@pytest.mark.parametrize("kind", [Image, Document])
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "is empty: it has no bytes of data, and no url"),
        ({"data": b"%PDF-", "url": "https://example.com/a"}, "takes either data or a url"),
        ({"data": "Café", "media_type": "text/plain"}, "data must be bytes or base64 text"),
        ({"data": b"\0\1\2\3"}, "data is of no known type: give its media_type"),
    ],
)
def test_an_attachment_that_cannot_be_sent_is_refused_at_once(kind, fields, cause):
    with pytest.raises(ValueError, match=cause):
        kind(**fields)


def test_a_quick_copy_refuses_a_field_that_does_not_exist():
    assert copy_with(State(), seq=4).seq == 4
    with pytest.raises(TypeError, match="State has no field 'pasued'"):
        copy_with(State(), pasued=True)


def test_an_id_must_be_text():
    with pytest.raises(TypeError, match="expected text, not int"):
        ToolCall(7, "add")


def test_the_repr_of_a_state_leaves_out_what_was_said():
    assert repr(replay(QUEUED).unwrap()) == "<State seq=3 messages=0 queued=1>"


def test_asking_for_a_call_that_is_not_open_is_a_mistake():
    with pytest.raises(KeyError, match="c1"):
        open_call(replay([*QUEUED, e.TurnStarted()]).unwrap(), "c1")


def test_of_very_many_calls_a_model_is_told_the_first_and_the_last():
    calls = [(ToolCall(str(n), "refund", {"order": n}), "done") for n in range(150)]
    lines = listed(calls).splitlines()
    assert (len(lines), lines[50]) == (101, "- and 50 more")
    assert lines[:50] + lines[51:] == listed(calls[:50] + calls[100:]).splitlines()


def changeable_parts(value, path, seen):
    if id(value) in seen:
        return
    seen[id(value)] = value
    if isinstance(value, list | dict | set):
        yield path
    elif attrs.has(type(value)):
        for name in (it.name for it in attrs.fields(type(value)) if it.name[0] != "_"):
            with pytest.raises(attrs.exceptions.FrozenInstanceError):
                setattr(value, name, None)
            yield from changeable_parts(getattr(value, name), f"{path}.{name}", seen)
    elif isinstance(value, tuple | PVector | Vector | PMap | Map):
        for item in value.values() if isinstance(value, PMap | Map) else value:
            yield from changeable_parts(item, path, seen)


@pytest.mark.parametrize("seed", range(5))
def test_no_part_of_a_state_or_an_event_can_be_changed_in_place(seed):
    log = seeded_log(seed)
    credit = e.Credit(ToolCall("a", "pay"), ToolResult("a", "paid"), at=0)
    assert set(changeable_parts((credit, *log, *states_of(log)), "", {})) == set()
