"""Hypothesis strategies for messages, replies and whole logs."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from turnfold.core.schema import inlined
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Response
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message

from . import samples
from .walk import Walk

T = TypeVar("T")

TEXT = st.sampled_from(samples.AWKWARD_TEXT) | st.text(max_size=20)


class DrawnDice:
    """Choices that Hypothesis makes, and so can shrink."""

    def __init__(self, draw: Callable[[st.SearchStrategy[Any]], Any]) -> None:
        self._draw = draw

    def pick(self, options: Sequence[T]) -> T:
        index: int = self._draw(st.integers(0, len(options) - 1))
        return options[index]

    def text(self) -> str:
        text: str = self._draw(TEXT)
        return text


@st.composite
def user_messages(draw: st.DrawFn) -> Message:
    """What a user may send: awkward text, images and documents, and never only blanks."""
    return samples.user_message(DrawnDice(draw))


@st.composite
def responses(draw: st.DrawFn) -> Response:
    """What a model may reply, for a `ScriptedModel`: text, thinking and calls, good and bad."""
    return samples.response(DrawnDice(draw))


@st.composite
def event_logs(draw: st.DrawFn, *, max_moves: int = 60) -> list[Event]:
    """A valid log, cut off at any point. A move is one step of the driver, or one user's act."""
    walk, dice = Walk(), DrawnDice(draw)
    walk.move(dice)
    # Asking before each move lets the shrinker delete moves. Most logs use the whole allowance.
    for _ in range(max_moves - 1):
        if dice.pick(range(4 * max_moves)) == 0:
            break
        walk.move(dice)
    return walk.events


# Values that fit a JSON Schema, for the arguments and answers of a generated model.


_PLAIN = {"type", "properties", "required", "additionalProperties", "title", "description"}
_MAX_RECURSION = 2  # how deep a type may be nested within itself


@lru_cache(maxsize=256)
def valid_under(schema_json: str) -> st.SearchStrategy[Any]:
    # `from_schema` refuses recursion. Nothing fits `False`, so a list there stays empty.
    schema = inlined(parse(schema_json), lambda _: False, times=_MAX_RECURSION)
    if schema.get("type") != "object" or not schema.keys() <= _PLAIN:
        return from_schema(schema)
    # `from_schema` analyses an object's properties again at every draw, which is slow.
    optional = {name: from_schema(it) for name, it in schema.get("properties", {}).items()}
    required = {name: optional.pop(name, st.none()) for name in schema.get("required", ())}
    return st.fixed_dictionaries(required, optional=optional)
