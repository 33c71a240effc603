"""Arguments after conversion: writing them as JSON again, and comparing them."""

import dataclasses
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs
import msgspec

from turnfold.core.values.jsontext import dump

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
    parts, others = dict(_parts(one)), dict(_parts(other))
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


def _parts(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Each plain value within, and the outline of each container."""
    if (fields := _fields(value)) is not None:
        yield place, (dict if isinstance(value, Mapping) else type(value), set(fields))
    elif isinstance(value, list | tuple):
        fields = dict(enumerate(value))
        yield place, (list, len(value))
    else:
        yield place, value
    for key, item in (fields or {}).items():
        yield from _parts(item, (*place, key))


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
