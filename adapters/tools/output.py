"""A model's final answer as a value of the caller's type."""

from typing import Generic, TypeVar

from returns.result import Failure, Result, Success

from turnfold.core.values.jsontext import dump, parse

from .answers import find_answer
from .mending import admits, options_of
from .schemas import Schema, hoist, with_definitions
from .shapes import shape_of
from .strict import strict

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
