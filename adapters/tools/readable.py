"""Whatever a function returned, as text that a model can read."""

import inspect
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from turnfold.core.values.jsontext import dump

_MAX_ITEMS = 100_000  # an iterator may have no end, and a result is capped well before this


def readable(value: Any) -> str:
    """JSON if it can be, and else the value's own text. Raises if it has neither."""
    with suppress(TypeError, ValueError):
        return dump(value)
    if type(value) is object or inspect.isawaitable(value) or inspect.isasyncgen(value):
        raise TypeError(f"{type(value).__name__} cannot be written as JSON")
    opened: dict[int, Any] = {}  # it holds the objects, so that no id is used twice

    def plain(item: Any) -> Any:
        if (data := _as_data(item)) is not NotImplemented:
            return _with_text_keys(data)
        if any({"__str__", "__repr__"} & vars(kind).keys() for kind in type(item).__mro__[:-1]):
            return repr(item) if isinstance(item, BaseException) else str(item)
        # Objects may refer to each other, so each is opened only once.
        attributes = {} if id(item) in opened else _public_attributes(item)
        opened[id(item)] = item
        return _with_text_keys(attributes) or f"<{type(item).__name__}>"

    try:
        data = msgspec.to_builtins(_with_text_keys(value), enc_hook=plain, str_keys=True)
    except (TypeError, ValueError, RecursionError):
        if isinstance(value, Iterator):  # it is spent, and its text would not show what it held
            raise
        return str(value)
    return data if isinstance(data, str) else dump(data)


def _as_data(value: Any) -> Any:
    """Values that tools often return, and whose JSON form is plain to see."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type):
        return NotImplemented
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    if hasattr(value, "_asdict"):  # rows that act as named tuples
        return value._asdict()
    if isinstance(value, Sequence) and hasattr(value, "keys"):  # `sqlite3.Row`
        pairs = list(zip(value.keys(), value, strict=True))
        return named if len(named := dict(pairs)) == len(pairs) else pairs  # a join repeats names
    if hasattr(value, "keys") and hasattr(value, "items") and hasattr(value, "__getitem__"):
        return dict(value.items())  # records and data frames
    if isinstance(value, Iterator | Set | ValuesView | deque | range):
        items = list(islice(value, _MAX_ITEMS + 1))
        return items if len(items) <= _MAX_ITEMS else [*items[:-1], "(and more)"]
    return NotImplemented


def _public_attributes(value: Any) -> dict[str, Any]:
    slots = [name for name, _ in inspect.getmembers(type(value), inspect.ismemberdescriptor)]
    names = [name for name in (*getattr(value, "__dict__", ()), *slots) if not name.startswith("_")]
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def _with_text_keys(value: Any) -> Any:
    """JSON has no place for a key that is a tuple or `None`."""
    if isinstance(value, dict):
        return {
            str(key) if isinstance(key, tuple | bool | None) else key: _with_text_keys(item)
            for key, item in value.items()
        }
    return [_with_text_keys(item) for item in value] if isinstance(value, list | tuple) else value
