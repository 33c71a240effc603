"""From what a function returned, or what a model got wrong, to a `ToolResult`."""

import inspect
import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from itertools import islice
from typing import Any

import msgspec
from attrs import evolve
from returns.result import Failure, Success

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Document, Image, Text, ToolCall, ToolResult
from turnfold.core.values.problem import words_of
from turnfold.core.values.results import NO_OUTPUT

from . import Deferred, OutcomeUnknown

_MAX_ITEMS = 100_000  # an iterator may have no end, and a result is capped well before this


_Written = tuple[str, bool]  # a text, and whether it is a value's JSON


def _written(value: Any) -> _Written:
    """JSON if it can be, and else the value's own text. Raises if it has neither."""
    if isinstance(value, (str, Text)):
        return value.text if isinstance(value, Text) else str.__str__(value), False
    try:
        return dump(value), True
    except (TypeError, ValueError):
        return _written_loosely(value)


def _written_loosely(value: Any) -> _Written:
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
        return str(value), False
    return (data, False) if isinstance(data, str) else (dump(data), True)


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


_MEDIA = (Image, Document)
_CONTENT = (Text, *_MEDIA)


def outcome_of(call: ToolCall, value: Any) -> ToolResult | Deferred:
    inner = value.unwrap() if type(value) is Success else value
    return inner if isinstance(inner, Deferred) else result_of(call, value)


def result_of(call: ToolCall, value: Any) -> ToolResult:
    try:
        return as_result(call.id, value)
    except OutcomeUnknown:
        raise
    except Exception as error:  # an iterator or a `__str__` is the user's code
        # Say that it ran, or the model will take the effect for undone and ask for it again.
        lost = f"{call.name} ran, but its result was lost: {words_of(error)}"
        return ToolResult(call.id, lost, True, is_lost=True)


def as_result(call_id: str, value: Any, *, is_error: bool = False) -> ToolResult:
    """Raises for a value that cannot be one."""
    if type(value) is str:
        return ToolResult(call_id, value, is_error)
    if value is None:
        return ToolResult(call_id, NO_OUTPUT, is_error, is_json=True)
    if type(value) is Success:
        return as_result(call_id, value.unwrap(), is_error=is_error)
    if type(value) is Failure:
        return as_result(call_id, _reason(value.failure()), is_error=True)
    if isinstance(value, ToolResult):
        return evolve(value, call_id=call_id, is_error=is_error or value.is_error)
    if isinstance(value, Deferred):
        raise TypeError("Deferred is no result")
    items = value if isinstance(value, (list, tuple)) else (value,)
    for item in items:
        if isinstance(item, _CONTENT):
            return _of_content(call_id, items, is_error)
    text, is_json = _written(value)
    return ToolResult(call_id, text, is_error, is_json=is_json)


def _of_content(call_id: str, items: Sequence[Any], is_error: bool) -> ToolResult:
    media = tuple([item for item in items if isinstance(item, _MEDIA)])
    prose = [_written(item)[0] for item in items if not isinstance(item, _MEDIA)]
    return ToolResult(call_id, "\n".join(prose), is_error, attachments=media)


def invalid_arguments(call: ToolCall, spec: ToolSpec, faults: Exception) -> ToolResult:
    advice = f"Correct them and call it again. The schema is: {spec.schema}"
    heading = f"Invalid arguments, so {call.name} was not run:"
    return ToolResult(call.id, f"{heading}\n{faults}\n{advice}", True)


def _reason(failure: Any) -> Any:
    if isinstance(failure, OutcomeUnknown):
        raise failure
    is_exception = isinstance(failure, BaseException)
    return f"{type(failure).__name__}: {failure}" if is_exception else failure
