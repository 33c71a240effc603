"""A Python type as a model meets it: a JSON Schema, and a converter from JSON data.

msgspec does the work. Types that belong to pydantic go to pydantic, which their owner has
already imported.
"""

import dataclasses
import inspect
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache, partial
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import attrs
import msgspec

from turnfold.core.schema import Schema
from turnfold.core.schema.subsets import has_union_of_objects, hoist, tidy, with_definitions
from turnfold.core.schema.values import mended, unknown_fields
from turnfold.core.values.jsontext import dump

# Looking inside annotations.


_PYDANTIC_PACKAGES = ("pydantic", "pydantic_core", "annotated_types")


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union, or else the one type."""
    if get_origin(annotation) is Annotated:
        return alternatives(get_args(annotation)[0])
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def description_in(annotation: Any) -> str:
    """The text of an `Annotated[T, "text"]`, which may be optional."""
    if get_origin(annotation) is Annotated:
        return " ".join(note for note in get_args(annotation)[1:] if isinstance(note, str))
    members = alternatives(annotation)
    return " ".join(filter(None, map(description_in, members))) if len(members) > 1 else ""


def fields_in(annotation: Any, seen: set[type]) -> Iterator[tuple[type, str, Any]]:
    """Class, name and annotation of each field at any depth, short of pydantic's own models."""
    for argument in get_args(annotation):
        yield from fields_in(argument, seen)
    if isinstance(annotation, type) and annotation not in seen and not _is_pydantic(annotation):
        seen.add(annotation)
        for name, field in get_type_hints(annotation, include_extras=True).items():
            yield annotation, name, field
            yield from fields_in(field, seen)


def needs_pydantic(annotation: Any) -> bool:
    """Whether it names a pydantic type, or has a constraint anywhere that msgspec would ignore."""
    if any(map(_is_pydantic, _parts(annotation))):
        return True
    parts = (
        part
        for owner, name, field in fields_in(annotation, set())
        for part in (*_parts(field), *_field_default(owner, name))
    )
    return any(_is_pydantic(part) and not isinstance(part, type) for part in parts)


def is_field(value: Any) -> bool:
    """Whether it is what pydantic's `Field(...)` gives."""
    return any(kind.__name__ == "FieldInfo" for kind in type(value).__mro__)


def _field_default(owner: type, name: str) -> list[Any]:
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return [field.default for field in fields if field.name == name and is_field(field.default)]


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _parts(argument)


def _is_pydantic(part: Any) -> bool:
    if isinstance(part, type) and hasattr(part, "__pydantic_validator__"):
        return True
    owner = part if isinstance(part, type) else type(part)  # an alias borrows its origin's module
    return owner.__module__.partition(".")[0] in _PYDANTIC_PACKAGES


# Arguments after conversion: writing them as JSON again, and comparing them.


Place = tuple[Any, ...]  # the keys and indexes that lead to a part of a value


def json_form(value: Any) -> Any:
    """JSON data that probably converts back to `value`. Sets are sorted, so that it is stable."""
    if not _can_be_shown(value):
        raise TypeError(f"{type(value).__name__} has no JSON form")
    if _is_model(value) and type(value).__pydantic_root_model__:
        return json_form(value.root)
    if isinstance(value, msgspec.Struct) and value.__struct_config__.array_like:
        return [json_form(item) for item in (_fields(value) or {}).values()]
    if (fields := _fields(value)) is not None:
        shown = {key: item for key, item in fields.items() if _can_be_shown(item)}
        return msgspec.to_builtins({k: json_form(v) for k, v in shown.items()}, str_keys=True)
    if isinstance(value, set | frozenset):
        return sorted(map(json_form, value), key=dump)
    if isinstance(value, list | tuple):
        return [json_form(item) for item in value]
    return msgspec.to_builtins(value, enc_hook=_text)


def are_equal(one: Any, other: Any) -> bool:
    """Equal field by field, whether or not their classes define equality."""
    return not differences(one, other)


def differences(one: Any, other: Any) -> set[Place]:
    parts, others = dict(_converted_parts(one)), dict(_converted_parts(other))
    return {at for at in parts.keys() & others.keys() if not _same(parts[at], others[at])}


def lost_a_field(written: Any, value: Any) -> bool:
    """Whether the JSON that `value` was converted from has a field that `value` has not."""
    if isinstance(written, list) and isinstance(value, set | frozenset):
        return any(all(lost_a_field(item, member) for member in value) for item in written)
    if _is_model(value) and type(value).__pydantic_root_model__:
        return lost_a_field(written, value.root)
    if isinstance(written, list) and isinstance(value, Sequence):
        return any(map(lost_a_field, written, value))
    if not isinstance(written, dict) or (fields := _fields(value)) is None:
        return False
    if written.keys() <= fields.keys():
        return any(lost_a_field(item, fields[key]) for key, item in written.items())
    if isinstance(value, Mapping) and not any(type(key) is str for key in fields) and fields:
        return any(map(lost_a_field, written.values(), fields.values()))  # keys were converted
    return True


def _same(one: Any, other: Any) -> bool:
    with suppress(TypeError, ValueError):  # an array has no one truth
        is_alike = isinstance(one, bool) == isinstance(other, bool)
        return one is other or (is_alike and bool(one == other))
    return False


def _converted_parts(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each plain value within, and the outline of each container."""
    if (fields := _fields(value)) is not None:
        yield place, (dict if isinstance(value, Mapping) else type(value), set(fields))
    elif isinstance(value, list | tuple):
        fields = dict(enumerate(value))
        yield place, (list, len(value))
    else:
        yield place, value
    for key, item in (fields or {}).items():
        yield from _converted_parts(item, (*place, key))


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """What a mapping or a record holds, under the names that a model writes."""
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if _is_model(value):
        named = {_alias(f) or name: getattr(value, name) for name, f in kind.model_fields.items()}
        return named | (value.model_extra or {})
    if isinstance(value, msgspec.Struct):
        config = value.__struct_config__
        tag = {config.tag_field: config.tag} if config.tag_field else {}
        return tag | {f.encode_name: getattr(value, f.name) for f in msgspec.structs.fields(kind)}
    if dataclasses.is_dataclass(kind):
        return {f.name: getattr(value, f.name, msgspec.UNSET) for f in dataclasses.fields(kind)}
    if attrs.has(kind):
        return {f.name: getattr(value, f.name, msgspec.UNSET) for f in attrs.fields(kind)}
    return None


def _is_model(value: Any) -> bool:
    return hasattr(type(value), "__pydantic_root_model__")


def _alias(field: Any) -> str | None:
    choices = getattr(field.validation_alias, "choices", [field.validation_alias])
    return next((choice for choice in choices if isinstance(choice, str)), None)


def _can_be_shown(value: Any) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    is_opaque = type(value) is object or callable(value) or hasattr(value, "get_secret_value")
    return value is not msgspec.UNSET and not is_opaque


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


# A type's shape, by msgspec or by pydantic.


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
    if paths := unknown_fields(schema, value):
        raise Invalid(f"Unknown field `{paths[0]}`")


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
