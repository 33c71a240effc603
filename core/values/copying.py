"""A quick copy, for the values that every step copies."""

from typing import TypeVar

T = TypeVar("T")

_new, _set = object.__new__, object.__setattr__


def copy_with(value: T, /, **changes: object) -> T:
    """Like `attrs.evolve`, for a class with `slots=False`, but it skips `__init__` and converters.

    No type checker sees a wrong field here, so that raises, and the tests reach every call.
    """
    known = value.__dict__
    fields = {**known, **changes}  # unlike `|`, it gives a dict that Python reads quickly
    if len(fields) != len(known):
        raise TypeError(f"{type(value).__name__} has no field {min(changes.keys() - known)!r}")
    copy = _new(type(value))
    _set(copy, "__dict__", fields)
    return copy
