"""What every value in the core is built from: attrs, with two of its functions made quicker."""

from operator import attrgetter
from typing import TYPE_CHECKING

import attrs

from .jsontext import clean

__all__ = ["Problem", "evolve", "frozen"]

if TYPE_CHECKING:
    from attrs import evolve, frozen
else:
    _new, _set = object.__new__, object.__setattr__

    def evolve(value, **changes):
        """`attrs.evolve` for classes without slots, which skips `__init__` and its converters.

        A step copies about twenty values, and this is several times quicker.
        """
        copy = _new(type(value))
        _set(copy, "__dict__", value.__dict__ | changes)
        return copy

    def frozen(cls=None, *, slots=False, kw_only=False):
        """`attrs.frozen`, without compiling `__eq__`, `__hash__` and `__repr__` for each class.

        That would be a fifth of the time that `import turnfold` takes.
        """
        if cls is None:
            return lambda cls: frozen(cls, slots=slots, kw_only=kw_only)
        cls = attrs.frozen(cls, slots=slots, kw_only=kw_only, eq=False, repr=False)
        fields = attrs.fields(cls)
        compared = attrgetter("__class__", *(it.name for it in fields if it.eq))
        hashed = attrgetter("__class__", *(it.name for it in fields if it.eq and it.hash is None))
        shown = [it.name for it in fields if it.repr]

        def equals(self, other):
            is_alike = other.__class__ is self.__class__
            return compared(self) == compared(other) if is_alike else NotImplemented

        def show(self):
            pairs = (f"{name}={getattr(self, name)!r}" for name in shown)
            return f"{type(self).__name__}({', '.join(pairs)})"

        cls.__eq__, cls.__hash__ = equals, lambda self: hash(hashed(self))
        cls.__repr__ = vars(cls).get("__repr__", show)
        return cls


@frozen
class Problem:
    """An expected failure. It is a value, not an exception, so states that hold one compare."""

    kind: str
    message: str = attrs.field(converter=clean)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"
