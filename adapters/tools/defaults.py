"""A parameter's default, which may be wrapped in pydantic's `Field(...)`."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from .hints import is_field
from .schemas import Schema

_NONE = inspect.Parameter.empty


class Declared(NamedTuple):
    annotation: Any
    default: Any = _NONE
    factory: Callable[[], Any] | None = None  # set if Python would not pass the default itself


def declared(annotation: Any, default: Any) -> Declared:
    if is_field(default):
        annotation, default = Annotated[annotation, default], _NONE
    notes = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    fields = [note for note in notes if is_field(note) and not note.is_required()]
    if default is not _NONE or not fields:
        return Declared(annotation, default)
    field = fields[-1]
    if getattr(field, "default_factory_takes_validated_data", False):
        raise TypeError("its default_factory must take no arguments")
    factory = partial(field.get_default, call_default_factory=True)
    return Declared(annotation, _NONE if field.default_factory else field.default, factory)


def stated_default(default: Any) -> Schema:
    # Only plain defaults are shown: a set has no fixed order, and an object may hold anything.
    shown = isinstance(default, str | int | float) and default == default
    return {"default": default} if shown else {}
