"""A model's final answer as a value of the caller's type."""

import json
import re
from collections.abc import Iterator
from typing import Generic, TypeVar

from returns.result import Failure, Result, Success

from turnfold.core.values.jsontext import dump, parse

from .schemas import Schema, hoist, with_definitions
from .shapes import shape_of

T = TypeVar("T")

_MAX_CANDIDATES = 50  # brackets tried as the start of the JSON, so that the search stays linear
_BOX = "value"


class OutputType(Generic[T]):
    """`schema` is what the model is asked for, and `parse` reads its answer.

    Providers want an object at the top, so any other type is asked for as `{"value": ...}`.
    """

    def __init__(self, annotation: type[T]) -> None:
        try:
            schema, self._convert = shape_of(annotation)
        except TypeError as error:
            raise TypeError(f"{annotation!r} cannot be an output type: {error}") from error
        self._boxed = schema.get("type") != "object"
        self.schema: str = dump(_box(schema) if self._boxed else schema)

    def parse(self, text: str) -> Result[T, str]:
        """Read the answer, even with a fence or prose round it. A failure is for the model."""
        fault = "It holds no JSON"
        # From the last, since a model that corrects itself means what it said last.
        longest = -1
        for source in reversed(list(_json_in(text))):
            try:
                data = parse(source)
                if self._boxed and isinstance(data, dict) and list(data) == [_BOX]:
                    data = data[_BOX]
                return Success(self._convert(data))
            except ValueError as error:
                if len(source) > longest:
                    fault, longest = str(error), len(source)
        return Failure(
            f"Your answer could not be used. {fault}. "
            f"Answer again, with only JSON that fits this schema: {self.schema}"
        )


def _box(schema: Schema) -> Schema:
    definitions: Schema = {}
    box = {"type": "object", "properties": {_BOX: hoist(schema, definitions)}, "required": [_BOX]}
    return with_definitions(box | {"additionalProperties": False}, definitions)


def _json_in(text: str) -> Iterator[str]:
    """The outermost stretches of `text` that are JSON, or that start out as JSON and break."""
    text = text.strip().removeprefix("\ufeff")
    fenced = re.fullmatch(r"```\w*\n(.*)```", text, re.DOTALL)
    whole = fenced[1] if fenced else text
    if _is_json(whole):
        yield whole
        return
    position = 0
    for _ in range(_MAX_CANDIDATES):
        if not (opening := _OPENING.search(text, position)):
            return
        start = opening.start()
        try:
            position = json.JSONDecoder().raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            # Skip all of a broken value: a piece from inside it is not the answer.
            position = _end_of_brackets(text, start)
        yield text[start:position]


_OPENING = re.compile(r"""\{\s*["'}]|\{\s*\w+\s*:|\[\s*(?:[-\d"'\[\]{]|true|false|null)""")
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return len(text)


def _is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True
