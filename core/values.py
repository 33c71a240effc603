"""What every value in the core is built from."""

from typing import TYPE_CHECKING

from attrs import field, frozen

from .jsontext import clean

__all__ = ["Problem", "evolve"]

if TYPE_CHECKING:
    from attrs import evolve
else:
    _new, _set = object.__new__, object.__setattr__

    def evolve(value, **changes):
        """`attrs.evolve` for classes with `slots=False`, without running `__init__` again.

        A step copies about ten values, and this is several times quicker than `attrs.evolve`.
        """
        copy = _new(type(value))
        _set(copy, "__dict__", value.__dict__ | changes)
        return copy


@frozen
class Problem:
    """An expected failure. It is a value, not an exception, so states that hold one compare."""

    kind: str
    message: str = field(converter=clean)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
