"""The log format: one line of JSON, `{v, seq, id, at, type, data}`, for each event.

`data` holds the event's fields by name, less those at their default, so a default is part of the
format. Unknown fields are ignored. An unknown type or a newer version is `unsupported_log`.
"""

from collections.abc import Callable, Iterator
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs
import msgspec
from returns.result import Failure, Result, Success

from ..values.events import GROUP_PREFIX, Event
from ..values.messages import Document, Image, Opaque, Text, ToolCall, ToolResult, Transfer
from ..values.problem import Problem

FORMAT_VERSION = 1

_ENVELOPE = ("seq", "id", "at")
_PART_TYPES: dict[type, str] = {
    Text: "text",
    Image: "image",
    Document: "document",
    ToolCall: "tool_call",
    ToolResult: "tool_result",
    Transfer: "transfer",
    Opaque: "opaque",
}

Convert = Callable[[Any], Any]


class _Unsupported(ValueError):
    """Written by a newer release."""


def encode_event(event: Event) -> str:
    """One line, without its newline."""
    data = to_data(event)
    envelope = {name: data.pop(name, getattr(event, name)) for name in _ENVELOPE}
    line = {"v": FORMAT_VERSION, **envelope, "type": event.type, "data": data}
    return msgspec.json.encode(line).decode()


def decode_event(line: str | bytes) -> Result[Event, Problem]:
    try:
        record = msgspec.json.decode(line)
    except (ValueError, RecursionError) as error:
        return Failure(Problem("corrupt_log", f"not JSON: {error}"))
    return read_record(record)


def read_record(record: object) -> Result[Event, Problem]:
    """An event from its line's parsed JSON."""
    try:
        if not isinstance(record, dict) or type(record.get("v")) is not int:
            raise ValueError("not a log line: it has no format version")
        if record["v"] != FORMAT_VERSION:
            raise _Unsupported(f"format {record['v']}, where this release reads {FORMAT_VERSION}")
        read = _event_reader(record["type"])
        envelope = {"seq": record["seq"], "id": record["id"], "at": record["at"]}
        return Success(read(record["data"] | envelope))
    except _Unsupported as error:
        return Failure(Problem("unsupported_log", f"{error}; upgrade turnfold"))
    except KeyError as error:
        return Failure(Problem("corrupt_log", f"the field {error} is missing"))
    except (ValueError, TypeError) as error:
        return Failure(Problem("corrupt_log", str(error)))


def to_data(value: Any) -> dict[str, Any]:
    """A value of the core as plain JSON data."""
    data = {}
    for name, key, default, write in _field_writers(value.__class__):
        item = getattr(value, name)
        if item is not default and item != default:
            data[key] = item if write is None else write(item)
    return data


def from_data(annotation: Any, data: object) -> Any:
    """The inverse of `to_data`. Raises `ValueError` or `TypeError`, naming the field."""
    return _reader(annotation)(data)


@cache
def _field_writers(cls: type) -> list[tuple[str, str, object, Convert | None]]:
    return [
        (field.name, field.alias, field.default, _writer(field.type))
        for field in attrs.fields(cls)
        if field.init
    ]


def _writer(annotation: Any) -> Convert | None:
    """How to write a value of this type; None if it is JSON already."""
    if annotation is Event:  # one event inside another, as in a group's log
        return lambda event: {"type": event.type, "data": to_data(event)}
    if attrs.has(annotation):
        return to_data
    if get_origin(annotation) is tuple:
        write = _writer(get_args(annotation)[0])
        return list if write is None else lambda items: [write(item) for item in items]
    options = _options(annotation)
    if len(options) > 1:
        return lambda part: {"type": _PART_TYPES[type(part)], **to_data(part)}
    return _writer(options[0]) if options else None


@cache
def _event_reader(name: str) -> Convert:
    cls: Any
    for cls in _subclasses(Event):
        if vars(cls).get("type") == name:
            return _reader(cls)
    raise _Unsupported(f"the event type {name!r} is unknown")


def _subclasses(cls: type[Event]) -> Iterator[type[Event]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


@cache
def _reader(annotation: Any) -> Convert:
    if annotation is Event:
        return _read_nested
    if attrs.has(annotation):
        return _object_reader(annotation)
    if get_origin(annotation) is tuple:
        read = _reader(get_args(annotation)[0])
        return lambda items: tuple([read(item) for item in _expect(list, items)])
    if get_origin(annotation) is Literal:
        return lambda value: _choose(get_args(annotation), value)
    options = _options(annotation)
    if len(options) > 1:
        readers = {_PART_TYPES[option]: _reader(option) for option in options}
        return lambda data: readers[_choose(readers, _expect(dict, data).get("type"))](data)
    if options:
        read = _reader(options[0])
        return lambda value: None if value is None else read(value)
    if annotation is float:
        return lambda value: float(value) if type(value) is int else _expect(float, value)
    return lambda value: _expect(annotation, value)


def _read_nested(record: Any) -> Any:
    if _expect(str, _expect(dict, record)["type"]).startswith(GROUP_PREFIX):
        raise ValueError("a group's events do not nest")
    return _event_reader(record["type"])(record["data"])


def _object_reader(cls: Any) -> Convert:
    fields = {
        field.alias: (field.type, _reader(field.type)) for field in attrs.fields(cls) if field.init
    }

    def read(data: Any) -> Any:
        arguments = {}
        for key, value in _expect(dict, data).items():
            if key in fields:
                expected, read_field = fields[key]
                try:
                    arguments[key] = value if type(value) is expected else read_field(value)
                except (ValueError, TypeError) as error:
                    raise type(error)(f"{key}: {error}") from None
        return cls(**arguments)

    return read


def _options(annotation: Any) -> list[Any]:
    """The members of a union, other than None."""
    is_union = get_origin(annotation) in (Union, UnionType)
    return [each for each in get_args(annotation) if each is not NoneType] if is_union else []


def _expect(expected: type, value: Any) -> Any:
    if type(value) is not expected:
        raise TypeError(f"expected {expected.__name__}, found {type(value).__name__}")
    return value


def _choose(choices: Any, value: Any) -> Any:
    if _expect(str, value) not in choices:
        raise _Unsupported(f"{value[:50]!r} is none of {', '.join(choices)}")
    return value
