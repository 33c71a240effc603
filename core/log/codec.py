"""The log format: one line of JSON, `{v, seq, id, at, type, data}`, for each event.

`data` holds the event's fields by name, less those at their default, so a default is part of the
format. Unknown fields are ignored. An unknown type or a newer version is `unsupported_log`.

Values become plain data, and come back, by their type annotations. Writing checks types as reading
does, so nothing is written that could not be read.
"""

import json
from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import attrs
import msgspec
from pyrsistent import PMap, PVector, pmap, pvector
from returns.result import Failure, Result, Success

from ..values.events import GROUP_PREFIX, Event
from ..values.frozen import EMPTY, JsonObject, Vector
from ..values.jsontext import LENIENT, parse
from ..values.messages import Blob, Document, Image, Opaque, Text, ToolCall, ToolResult, Transfer
from ..values.problem import Problem

FORMAT_VERSION = 1
ENVELOPE = ("seq", "id", "at")  # the fields that stand beside `data`

PART_TYPES: dict[type, str] = {
    Text: "text",
    Image: "image",
    Document: "document",
    ToolCall: "tool_call",
    ToolResult: "tool_result",
    Transfer: "transfer",
    Opaque: "opaque",
}

Convert = Callable[[Any], Any]


class Unsupported(ValueError):
    """Written by a newer release."""


class _Form(NamedTuple):
    write: Convert
    read: Convert


def to_data(value: Any, annotation: Any = None) -> Any:
    """Fields that are at their default are left out. Raises `TypeError` for one of a wrong type."""
    data = _form(annotation or value.__class__).write(value)
    return msgspec.to_builtins(data, enc_hook=lambda blob: _expect(Blob, blob).base64)


def from_data(annotation: Any, data: object) -> Any:
    """The inverse of `to_data`. Raises `ValueError` or `TypeError`, naming the field."""
    return _form(annotation).read(data)


def to_stored(value: Any, blobs: dict[str, Blob], without: tuple[str, ...] = ()) -> bytes:
    """As JSON that names each attachment by its digest, and loads none. They go into `blobs`."""

    def by_digest(blob: Blob) -> dict[str, object]:
        blobs[_expect(Blob, blob).digest] = blob
        return {"sha256": blob.digest, "size": blob.size}

    data = _form(value.__class__).write(value)
    for name in without:
        data.pop(name, None)
    return msgspec.json.encode(data, enc_hook=by_digest)


def parse_stored(text: bytes, blob_of: Callable[[str, int], Blob | None]) -> Any:
    """What `to_stored` wrote, ready for `from_data`. `blob_of` is given a digest and a size."""

    def with_blob(data: dict[str, Any]) -> object:
        return blob_of(data["sha256"], data["size"]) if data.keys() == {"sha256", "size"} else data

    if b'{"sha256":' in text:  # in a string, the quotes would be escaped
        return json.loads(text.decode(), object_hook=with_blob)
    return msgspec.json.decode(text)


@cache
def event_reader(name: str) -> Convert:
    cls: Any
    for cls in _subclasses(Event):
        if vars(cls).get("type") == _expect(str, name):
            return _form(cls).read
    raise Unsupported(f"the event type {name!r} is unknown")


def _subclasses(cls: type[Event]) -> Iterator[type[Event]]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


@cache
def _form(annotation: Any) -> _Form:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _SPECIAL:
        return _SPECIAL[annotation]
    if attrs.has(annotation):
        return _object(annotation)
    if origin is tuple and arguments[-1] is not ...:
        return _pair(*map(_form, arguments))
    if origin in (tuple, Vector):
        return _sequence(_form(arguments[0]), tuple if origin is tuple else _vector)
    if origin is PVector:
        return _sequence(_form(arguments[0]), pvector)
    if origin is PMap:  # its own order changes from process to process
        pairs = _sequence(_pair(*map(_form, arguments)), lambda items: pmap(dict(items)))
        return _Form(lambda mapping: pairs.write(sorted(mapping.items())), pairs.read)
    if origin in (Union, UnionType):
        return _union([each for each in arguments if each is not NoneType])

    def check(value: Any) -> Any:
        return _choose(arguments, value) if origin is Literal else _expect(annotation, value)

    return _Form(check, check)


def _object(cls: Any) -> _Form:
    @cache  # not at once, as a state holds states
    def fields() -> list[tuple[str, str, object, Any, _Form]]:
        return [
            (it.name, it.alias, it.default, it.type, _lenient(it.converter) or _form(it.type))
            for it in attrs.fields(attrs.resolve_types(cls))
            if it.init
        ]

    @cache
    def readers() -> dict[str, tuple[Any, Convert]]:
        return {key: (expected, form.read) for _, key, _, expected, form in fields()}

    @cache
    def writers() -> list[tuple[str, object, tuple[str, type | None, Convert]]]:
        return [
            (name, default, (key, expected if expected in _SCALARS else None, form.write))
            for name, key, default, expected, form in fields()
        ]

    def write(value: Any) -> dict[str, Any]:
        data = {}
        for name, default, how in writers():
            if (item := getattr(value, name)) is not default and item != default:
                key, scalar, write_field = how
                data[key] = item if type(item) is scalar else write_field(item)
        return data

    def read(data: Any) -> Any:
        arguments, known = {}, readers()
        for key, value in _expect(dict, data).items():
            if key in known:
                expected, read_field = known[key]
                try:
                    arguments[key] = value if type(value) is expected else read_field(value)
                except (ValueError, TypeError) as error:
                    raise type(error)(f"{key}: {error}") from None
        return cls(**arguments)

    return _Form(write, read)


_SCALARS = (str, int, bool)


def _lenient(converter: Any) -> _Form | None:
    """Release 0.1.0 wrote these fields as users' code gave them, such as 1 for true."""
    return _Form(converter, converter) if converter in LENIENT else None


def _sequence(item: _Form, build: Convert) -> _Form:
    write, read = item
    return _Form(
        lambda items: [write(each) for each in items],
        lambda items: build([read(each) for each in _expect(list, items)]),
    )


def _vector(items: list[Any]) -> Vector[Any]:
    return EMPTY.extend(tuple(items))


def _pair(first: _Form, second: _Form) -> _Form:
    return _Form(
        lambda pair: [first.write(pair[0]), second.write(pair[1])],
        lambda pair: (first.read(pair[0]), second.read(pair[1])),
    )


def _union(options: list[Any]) -> _Form:
    if len(options) == 1:
        write, read = _form(options[0])
        return _Form(
            lambda value: None if value is None else write(value),
            lambda value: None if value is None else read(value),
        )
    forms = {PART_TYPES[option]: _form(option) for option in options}

    def write_part(part: Any) -> dict[str, Any]:
        if (name := PART_TYPES.get(type(part))) not in forms:
            raise TypeError(f"expected {', '.join(forms)}; found {type(part).__name__}")
        return {"type": name, **forms[name].write(part)}

    return _Form(
        write_part, lambda data: forms[_choose(forms, _expect(dict, data).get("type"))].read(data)
    )


def _write_nested(event: Any) -> dict[str, Any]:
    return {"type": event.type, "data": _form(event.__class__).write(event)}


def _read_nested(record: Any) -> Any:
    if _expect(str, _expect(dict, record)["type"]).startswith(GROUP_PREFIX):
        raise ValueError("a group's events do not nest")
    return event_reader(record["type"])(record["data"])


def _float(value: Any) -> Any:
    return float(value) if type(value) is int else _expect(float, value)


def _read_decimal(text: Any) -> Decimal:
    try:
        if (number := Decimal(_expect(str, text))).is_finite():
            return number
    except InvalidOperation:
        pass
    raise ValueError(f"{text[:50]!r} is not a number")


_SPECIAL: dict[Any, _Form] = {
    float: _Form(_float, _float),
    Decimal: _Form(lambda number: str(_expect(Decimal, number)), _read_decimal),
    Blob: _Form(lambda blob: blob, Blob.of),  # `to_data` and `to_stored` each write it their way
    Event: _Form(_write_nested, _read_nested),
    JsonObject: _Form(lambda values: values.text, lambda text: JsonObject.of(parse(text))),
}


def _expect(expected: type, value: Any) -> Any:
    # A subclass of `str`, such as a `StrEnum`, is written as the text that it is.
    if type(value) is not expected and not (expected is str and isinstance(value, str)):
        raise TypeError(f"expected {expected.__name__}, found {type(value).__name__}")
    return value


def _choose(choices: Any, value: Any) -> Any:
    if _expect(str, value) not in choices:
        raise Unsupported(f"{value[:50]!r} is none of {', '.join(choices)}")
    return value


def encode_event(event: Event) -> str:
    """One line, without its newline."""
    data = to_data(event)
    envelope = {name: data.pop(name, getattr(event, name)) for name in ENVELOPE}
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
            raise Unsupported(f"format {record['v']}, where this release reads {FORMAT_VERSION}")
        read = event_reader(record["type"])
        envelope = {"seq": record["seq"], "id": record["id"], "at": record["at"]}
        return Success(read(record["data"] | envelope))
    except Unsupported as error:
        return Failure(Problem("unsupported_log", f"{error}; upgrade turnfold"))
    except KeyError as error:
        return Failure(Problem("corrupt_log", f"the field {error} is missing"))
    except (ValueError, TypeError, RecursionError) as error:
        return Failure(Problem("corrupt_log", str(error)))
