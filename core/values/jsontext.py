"""Text, numbers and JSON on their way into the log.

Values in the core keep JSON as text: it is immutable, compares by value and keeps its key order.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

MAX_DEPTH = 100
_TOO_DEEP = f"JSON is nested more than {MAX_DEPTH} levels deep"
_CONTROL = re.compile(r"[\x00-\x1f]")

# Patterns for a quoted string, which may be left open. Inside prose, it then ends with its line.
STRING = r'"(?:[^"\\]++|\\(?s:.))*+"?'
STRING_IN_PROSE = r'"(?:[^"\\\n]++|\\.)*+"?'


def clean(text: str) -> str:
    """Replace lone surrogates, which no store or provider accepts, with U+FFFD."""
    if not isinstance(text, str):
        raise TypeError(f"expected text, not {type(text).__name__}")
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_data(value: Any, depth: int = 0) -> Any:
    """Copy JSON-like data with its text cleaned. Raises `ValueError` if it is nested too deep."""
    if isinstance(value, str):
        return clean(value)
    if not isinstance(value, Mapping | list | tuple):
        return value
    if depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, Mapping):
        return {clean_data(key): clean_data(item, depth + 1) for key, item in value.items()}
    return [clean_data(item, depth + 1) for item in value]


def parse(text: str | bytes) -> Any:
    """Read JSON from outside. Raises `ValueError` if it is malformed or nested too deep."""
    if isinstance(text, bytes):
        text = text.decode("utf-8-sig", "replace")
    try:
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            # The slower parser takes lone surrogates, and says where the text is wrong.
            return clean_data(json.loads(text, parse_constant=_refuse, parse_float=_finite))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    could_be_deep = len(text) > MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH
    return clean_data(value) if could_be_deep else value


def dump(value: Any) -> str:
    """Write compact JSON. Raises `TypeError` or `ValueError` for what JSON cannot hold."""
    try:
        return _encoder.encode(value).decode()
    except (UnicodeError, RecursionError):
        return _encoder.encode(clean_data(value)).decode()


def escape_controls(text: str) -> str:
    """Escape the raw newlines, tabs and the like that models leave inside JSON strings."""
    if not _CONTROL.search(text):
        return text
    return re.sub(STRING, lambda string: _CONTROL.sub(_escaped, string[0]), text)


def _escaped(character: re.Match[str]) -> str:
    return dump(character[0])[1:-1]


def is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def is_object(text: str) -> bool:
    try:
        return isinstance(parse(text), dict)
    except ValueError:
        return False


def mend_object(text: str) -> str:
    """The JSON object that a model meant, if it left raw newlines in it or quoted it whole.

    Any other text comes back unchanged.
    """
    meant = escape_controls(text)
    if meant.lstrip().startswith('"'):
        with suppress(ValueError):
            meant = escape_controls(parse(meant))
    return meant if meant != text and is_object(meant) else text


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # pydantic, which we do not import
        return value.model_dump(mode="json")
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def _finite(literal: str) -> float:
    number = float(literal)
    return number if abs(number) != float("inf") else _refuse(literal)


def _refuse(literal: str) -> NoReturn:
    raise ValueError(f"{literal} is not a JSON number")


_encoder = msgspec.json.Encoder(enc_hook=_plain)


# Converters for the scalars that users' own models and tools put into events.
#
# Python takes 1 for True and 5.0 for 5. The log does not, so they are settled as a value is made.


_CENTURY = 100 * 365 * 86_400


def flag(value: Any) -> bool:
    return bool(value)


def optional_flag(value: Any) -> bool | None:
    return None if value is None else bool(value)


def whole(value: Any) -> int:
    """A count that a provider left out, as None, is 0."""
    if type(value) is int:
        return value
    try:
        return round(float(value or 0))
    except OverflowError:
        raise ValueError(f"{value!r} is not a count") from None


def optional_whole(value: Any) -> int | None:
    return None if value is None else whole(value)


def optional_seconds(value: Any) -> float | None:
    """A wait such as `inf` or `sys.maxsize`, which no deadline could hold, has no limit."""
    if value is None or value > _CENTURY:
        return None
    return value if type(value) is int else float(value)


LENIENT = (str, flag, optional_flag, whole, optional_whole)


# How much of a model's context a text takes. A *size* is in quarters of a token.


CHARS_PER_TOKEN = 4


def size_of(text: str) -> int:
    """An ASCII character counts 1. Others count by their bytes: a Chinese one is about a token."""
    if text.isascii():
        return len(text)
    return len(text) + (len(text.encode()) - len(text)) * 4 // 3


def tokens_in(size: int) -> int:
    return -(-size // CHARS_PER_TOKEN)
