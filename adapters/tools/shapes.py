"""A Python type as a model meets it: a JSON Schema, and a converter from JSON data.

msgspec does the work. Types that belong to pydantic go to pydantic, which their owner has
already imported.
"""

import inspect
import math
import os
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any, NamedTuple

import msgspec

from turnfold.core.values.jsontext import dump

from .converted import lost_a_field
from .hints import alternatives, description_in, fields_in, needs_pydantic
from .mending import mended
from .schemas import Schema, has_union_of_objects, hoist, tidy, unknown_fields, with_definitions

MAX_FAULTS = 10


class Invalid(ValueError):
    """A value does not fit its type. The message is meant for the model that wrote it."""


class Shape(NamedTuple):
    schema: Schema
    convert: Callable[[Any], Any]  # lax about "5" for 5; raises `Invalid`


def shape_of(annotation: Any) -> Shape:
    """Raises `TypeError` if JSON cannot hold the type."""
    # Only classes are cached: unions that differ in order are equal, but their schemas are not.
    return _class_shape(annotation) if isinstance(annotation, type) else _shape(annotation)


def _shape(annotation: Any) -> Shape:
    try:
        shape = (_pydantic_shape if needs_pydantic(annotation) else _msgspec_shape)(annotation)
    except (TypeError, NameError, RuntimeError) as error:  # pydantic refuses with the last
        if len(members := alternatives(annotation)) == 1:
            raise TypeError(str(error)) from error
        shape = _union_shape(members)
    described = {"description": text} if (text := description_in(annotation)) else {}
    return Shape(shape.schema | described, partial(_convert_or_mend, shape))


def _convert_or_mend(shape: Shape, value: Any) -> Any:
    try:
        return shape.convert(value)
    except Invalid:
        if (meant := mended(shape.schema, value, trust_defaults=True)) == value:
            raise
    return shape.convert(meant)


_class_shape = lru_cache(maxsize=256)(_shape)


def _msgspec_shape(annotation: Any) -> Shape:
    definitions: Schema = {}
    foreign: list[type] = []

    def describe(custom: type) -> Schema:
        if needs_pydantic(custom):
            return hoist(shape_of(custom).schema, definitions)
        if _is_path(custom):
            return {"type": "string"}
        if custom is not object:
            foreign.append(custom)
        return {"description": "Any value."}

    schema = msgspec.json.schema(annotation, schema_hook=describe)
    if foreign:
        raise TypeError(f"{getattr(foreign[0], '__name__', foreign[0])} has no JSON form")
    schema = tidy(_describe_fields(schema, annotation))
    schema = with_definitions(hoist(schema, definitions), definitions)

    def convert(value: Any) -> Any:
        if type(value) is annotation and not isinstance(value, dict | list):
            return value
        _refuse_unknown_fields(schema, value)
        try:
            return _finite(msgspec.convert(value, annotation, **_LAX))
        except msgspec.ValidationError as error:
            raise Invalid(str(error)) from None

    return Shape(schema, convert)


def _convert_custom(custom: type, value: Any) -> Any:
    if custom is object:
        return value
    return custom(value) if _is_path(custom) else shape_of(custom).convert(value)


def _is_path(custom: Any) -> bool:
    return isinstance(custom, type) and issubclass(custom, PurePath)


_LAX: dict[str, Any] = {"strict": False, "str_keys": True, "dec_hook": _convert_custom}


def _union_shape(members: tuple[Any, ...]) -> Shape:
    """The first member that fits, for a union of classes that msgspec cannot tell apart."""
    shapes = [shape_of(member) for member in members]
    definitions: Schema = {}
    schema = {"anyOf": [hoist(shape.schema, definitions) for shape in shapes]}

    def convert(value: Any) -> Any:
        faults = []
        for shape in shapes:
            try:
                return shape.convert(value)
            except Invalid as fault:
                faults.append(str(fault))
        raise Invalid(f"It fits no alternative: {'; '.join(faults)}")

    return Shape(with_definitions(schema, definitions), convert)


def _pydantic_shape(annotation: Any) -> Shape:
    try:
        import pydantic
    except ImportError:
        raise TypeError("annotated_types constraints need pydantic; use msgspec.Meta") from None

    adapter = pydantic.TypeAdapter(annotation)
    schema = tidy(_describe_fields(adapter.json_schema(), annotation))
    has_union = has_union_of_objects(schema)

    def convert(value: Any) -> Any:
        _refuse_unknown_fields(schema, value)
        try:  # from JSON, so that a strict model still takes a date as text
            converted = adapter.validate_json(dump(value))
            # If the class that was meant fails, pydantic takes another and ignores the fields.
            if has_union and lost_a_field(value, converted):
                if "extra" not in inspect.signature(adapter.validate_json).parameters:  # < 2.12
                    raise Invalid("It fits no alternative")
                converted = adapter.validate_json(dump(value), extra="forbid")
            return _finite(converted)
        except pydantic.ValidationError as error:
            faults = error.errors()[:MAX_FAULTS]
            raise Invalid("; ".join(at(fault["msg"], fault["loc"]) for fault in faults)) from None

    return Shape(schema, convert)


def _describe_fields(schema: Schema, annotation: Any) -> Schema:
    """Neither library takes the text of an `Annotated[T, "text"]` for a description."""
    for owner, name, field in fields_in(annotation, set()):
        properties = schema.get("$defs", {}).get(owner.__name__, {}).get("properties", {})
        if name in properties and (description := description_in(field)):
            properties[name] = properties[name] | {"description": description}
    return schema


def _refuse_unknown_fields(schema: Schema, value: Any) -> None:
    """Both libraries would drop a misspelt field in silence, and use the default in its place."""
    if path := next(unknown_fields(schema, value, schema), None):
        raise Invalid(f"Unknown field `{path}`")


def at(message: str, path: Any) -> str:
    """Say where in a value a fault lies, as msgspec does."""
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"{message} - at `${steps}`" if steps else message


def _finite(value: Any) -> Any:
    """Lax conversion reads "nan" as a number, which would pass any test like `amount > 100`."""
    pending = [_builtins(value)]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list | tuple):
            pending.extend(item.values() if isinstance(item, dict) else item)
        elif isinstance(item, float | Decimal) and (_is_nan(item) or math.isinf(item)):
            raise Invalid(f"Expected a finite number, got {item}")
    return value


def _is_nan(number: float | Decimal) -> bool:
    return number.is_nan() if isinstance(number, Decimal) else math.isnan(number)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


_builtins = partial(msgspec.to_builtins, builtin_types=(Decimal,), enc_hook=_plain)
_encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")


def converted_json(value: Any) -> str:
    """Converted arguments as JSON again, with every number written as a number."""
    return _encoder.encode(value).decode()
