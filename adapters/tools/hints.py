"""Looking inside annotations."""

import dataclasses
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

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
