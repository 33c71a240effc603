"""Converters for the scalars that users' own models and tools put into events.

Python takes 1 for True and 5.0 for 5. The log does not, so they are settled as a value is made.
"""

from typing import Any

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
