"""A model's final answer as a value of the caller's type."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from returns.result import Failure, Result, Success

from turnfold.core.schema import Schema, options_of
from turnfold.core.schema.subsets import hoist, strict, with_definitions
from turnfold.core.schema.values import admits
from turnfold.core.values.jsontext import STRING, dump, escape_controls, is_json, parse

from .shapes import shape_of

# Finding the answer in a model's text, which may also hold examples and citations like [1].


_FENCED = re.compile(r"```\w*\r?\n(.*)```", re.DOTALL)
_OPENING = re.compile(r"""\{\s*["'}]|\{\s*\w+\s*:|\[\s*(?:[-\d"'\[\]{]|true|false|null)""")
_TOKEN = re.compile(rf"{STRING}|[\[\]{{}}]")
_FIRST_KEY = re.compile(r"""\{\s*["']([^"']*)""")
_STARTS_A_LINE = re.compile(r"(\n|```\w*)[ \t]*\Z")
_ENDS_A_LINE = re.compile(r"[ \t]*(\r?\n|```|\Z)")
_COULD_BE_PROSE = re.compile(r"\[[\d\s,\[\]-]*\]|\{\s*\}")  # [1], [2, 3], [ ] and {}
_LEAD_IN = re.compile(r"(\A|:|\bis|\bare)\s*\Z")
_CITES = re.compile(r"(?i)\b(see|sources?|ref(erence)?s?|citations?)( is| are)?\W*\Z")
_LOOK_BACK = 40  # characters


class _Candidate(NamedTuple):
    source: str
    stands_alone: bool  # on lines of its own, or in a fence
    before: str


def find_answer(text: str, keys: Sequence[Collection[str]], openings: str) -> str:
    """The JSON that the model meant as its answer, valid or not. Raises `ValueError` if unsure.

    Args:
        keys: Groups of keys that mark an object as an answer, the surest group first.
        openings: The brackets with which an answer may start if it has no such key.
    """
    text = text.strip().removeprefix("\ufeff")
    fenced = _FENCED.fullmatch(text)
    if is_json(whole := escape_controls(fenced[1] if fenced else text)):
        return whole
    candidates = list(_candidates(f"\n{text}"))
    for group in keys:
        if attempts := [it for it in candidates if not _keys(it.source).isdisjoint(group)]:
            # A model that corrects itself means what it said last. But what follows an answer
            # that was set apart may as well be an example.
            apart = [it for it in attempts if it.stands_alone]
            return _the_one([attempts[-1], *apart[-1:]])
    fitting = [it for it in candidates if it.source[0] in openings]
    apart = [it for it in fitting if it.stands_alone]
    return _the_one(apart or [it for it in fitting if not _is_prose(it)])


def _the_one(candidates: list[_Candidate]) -> str:
    if not candidates:
        raise ValueError("It holds no JSON answer")
    if len({"".join(it.source.split()) for it in candidates}) > 1:
        raise ValueError("It holds more than one answer")
    return candidates[0].source


def _is_prose(candidate: _Candidate) -> bool:
    source, _, before = candidate
    if source[0] == "[" and (before[-1].isalnum() or before[-1] in "_)]"):  # as in row["id"]
        return True
    is_announced = "," in source and _LEAD_IN.search(before) and not _CITES.search(before)
    return bool(_COULD_BE_PROSE.fullmatch(source)) and not is_announced


def _candidates(text: str) -> Iterator[_Candidate]:
    """The outermost stretches that start out as JSON. A piece of a broken one is no answer."""
    end = 0
    while opening := _OPENING.search(text, end):
        start = opening.start()
        end = _end_of_brackets(text, start)
        before = text[max(0, start - _LOOK_BACK) : start]
        stands_alone = bool(_STARTS_A_LINE.search(before) and _ENDS_A_LINE.match(text, end))
        yield _Candidate(escape_controls(text[start:end]), stands_alone, before)


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return len(text)


def _keys(source: str) -> set[str]:
    """An object's keys, or the first of them if it is broken."""
    if not (first := _FIRST_KEY.match(source)):
        return set()
    return set(parse(source)) if is_json(source) else {first[1]}


# The type that an answer must have.

T = TypeVar("T")

_BOX = "value"


class OutputType(Generic[T]):
    """`schema` is what the model is asked for, and `parse` reads its answer.

    Providers want an object at the top, so any other type is asked for as `{"value": ...}`.
    With `native`, the schema is one that a provider's own structured output can enforce.
    """

    def __init__(self, annotation: type[T], native: bool = False) -> None:
        try:
            schema, self._convert = shape_of(annotation)
            shown = strict(schema) if native else schema
        except TypeError as error:
            kind = "a native" if native else "an"
            raise TypeError(f"{annotation!r} cannot be {kind} output type: {error}") from error
        self._boxed = shown.get("type") != "object"
        self.schema: str = dump(_box(shown) if self._boxed else shown)
        options = list(options_of(schema, schema))
        fields = {name for option in options for name in option.get("properties", ())}
        self._keys = [{_BOX}, fields] if self._boxed else [fields]
        self._openings = "".join(
            pair[0] for pair in ("[]", "{}") if any(admits(it, parse(pair)) for it in options)
        )

    def parse(self, text: str) -> Result[T, str]:
        """Read the answer, even with a fence or prose round it. A failure is for the model."""
        try:
            data = parse(find_answer(text, self._keys, self._openings))
            if self._boxed and isinstance(data, dict) and list(data) == [_BOX]:
                data = data[_BOX]
            return Success(self._convert(data))
        except ValueError as fault:
            return Failure(
                f"Your answer could not be used. {fault}. "
                f"Answer again, with only JSON that fits this schema: {self.schema}"
            )


def _box(schema: Schema) -> Schema:
    definitions: Schema = {}
    box = {"type": "object", "properties": {_BOX: hoist(schema, definitions)}, "required": [_BOX]}
    return with_definitions(box | {"additionalProperties": False}, definitions)
