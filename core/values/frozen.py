"""Values and collections that never change in place, and are cheap to change into new ones."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, TypeVar, overload

from attrs import fields

from .jsontext import clean_data, dump, parse

T = TypeVar("T")
V = TypeVar("V")

_new, _set = object.__new__, object.__setattr__


def copy_with(value: T, /, **changes: object) -> T:
    """Like `attrs.evolve`, for a class with `slots=False`, but it skips `__init__` and converters.

    No type checker sees a wrong field here, so that raises, and the tests reach every call.
    """
    known = value.__dict__
    merged = {**known, **changes}  # unlike `|`, it gives a dict that Python reads quickly
    if len(merged) != len(known):
        raise TypeError(f"{type(value).__name__} has no field {min(changes.keys() - known)!r}")
    copy = _new(type(value))
    _set(copy, "__dict__", merged)
    return copy


class Value:
    """Compared and shown by all its fields. Making these for each class slows a start."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return len(vars(self))  # weak, but equal for equal values, and the same in every process

    def __repr__(self) -> str:
        pairs = (f"{it.name}={getattr(self, it.name)!r}" for it in fields(type(self)))  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(pairs)})"


_BLOCK = 128


class Vector(Sequence[T]):
    """As cheap to extend when long as when short. Start from `EMPTY`. It equals a like list.

    pyrsistent's vector is not that cheap. In its C form, the garbage collector visits every item of
    each new version; in its Python form, each slice copies the whole. Here, versions share blocks.
    """

    __slots__ = ("_blocks", "_tail")

    def __init__(self, blocks: tuple[tuple[T, ...], ...] = (), tail: tuple[T, ...] = ()) -> None:
        self._blocks, self._tail = blocks, tail  # the tail is shorter than a block

    def extend(self, items: tuple[T, ...]) -> "Vector[T]":
        tail = self._tail + items
        if len(tail) < _BLOCK:
            return Vector(self._blocks, tail)
        full = len(tail) - len(tail) % _BLOCK
        blocks = tuple(tail[at : at + _BLOCK] for at in range(0, full, _BLOCK))
        return Vector(self._blocks + blocks, tail[full:])

    def set(self, index: int, item: T) -> "Vector[T]":
        number, offset = divmod(range(len(self))[index], _BLOCK)
        *blocks, tail = (
            (*block[:offset], item, *block[offset + 1 :]) if at == number else block
            for at, block in enumerate((*self._blocks, self._tail))
        )
        return Vector(tuple(blocks), tail)

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK + len(self._tail)

    def __iter__(self) -> Iterator[T]:
        return chain(*self._blocks, self._tail)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> "Vector[T]": ...
    def __getitem__(self, index: int | slice) -> "T | Vector[T]":
        if isinstance(index, slice):
            return EMPTY.extend(self._slice(index))
        if not self._blocks:
            return self._tail[index]
        number, offset = divmod(range(len(self))[index], _BLOCK)
        return self._block(number)[offset]

    def _slice(self, index: slice) -> tuple[T, ...]:
        start, stop, step = index.indices(len(self))
        if step != 1 or not self._blocks:
            return tuple(self)[index]
        first, offset = divmod(start, _BLOCK)
        span = chain.from_iterable(map(self._block, range(first, stop // _BLOCK + 1)))
        return tuple(span)[offset : offset + max(stop - start, 0)]

    def _block(self, number: int) -> tuple[T, ...]:
        return self._blocks[number] if number < len(self._blocks) else self._tail

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Vector | list):
            return NotImplemented
        return tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return len(self)  # weak, but equal for equal vectors, and the same in every process

    def __repr__(self) -> str:
        return repr(list(self))


EMPTY: Vector[Any] = Vector()


_RECENT = 32  # the most entries that adding one has to copy


class Map(Mapping[str, V]):
    """As cheap to add to when large as when small. Start from `NO_ENTRIES`.

    It is a few plain dicts that versions share, each at most half the size of the one before.
    Unlike pyrsistent's map, it keeps its order, which is the same in every process.
    """

    __slots__ = ("_older", "_recent")

    def __init__(self, older: tuple[dict[str, V], ...], recent: dict[str, V]) -> None:
        self._older, self._recent = older, recent

    def update(self, entries: Mapping[str, V]) -> "Map[V]":
        older, recent = self._older, {**self._recent, **entries}
        if len(recent) < _RECENT:
            return Map(older, recent)
        while older and len(older[-1]) < 2 * len(recent):
            older, recent = older[:-1], older[-1] | recent
        return Map((*older, recent), {})

    def __contains__(self, key: object) -> bool:
        for layer in self._older:
            if key in layer:
                return True
        return key in self._recent

    def __getitem__(self, key: str) -> V:
        for layer in (self._recent, *reversed(self._older)):
            if key in layer:
                return layer[key]
        raise KeyError(key)

    def to_dict(self) -> dict[str, V]:
        merged: dict[str, V] = {}
        for layer in (*self._older, self._recent):
            merged |= layer
        return merged

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Map) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return len(self)  # weak, but equal for equal maps, and the same in every process


NO_ENTRIES: Map[Any] = Map((), {})


class JsonObject:
    """The user's state or metadata, which is cheap to change however large it is.

    Start from `NO_VALUES`, or from `JsonObject.of` a dict.
    """

    __slots__ = ("_members", "_text")

    def __init__(self, members: "Map[JsonObject | str]") -> None:
        self._members = members  # anything but an object is kept as its JSON text
        self._text: str | None = None

    @classmethod
    def of(cls, data: dict[str, Any]) -> "JsonObject":
        return cls(NO_ENTRIES.update({name: _member(value) for name, value in data.items()}))

    @property
    def text(self) -> str:
        if self._text is None:
            members = self._members.to_dict().items()
            pairs = (f"{dump(name)}:{_text(value)}" for name, value in members)
            self._text = f"{{{','.join(pairs)}}}"
        return self._text

    def set(self, path: str, json: str) -> "JsonObject":
        """Put a value at a dotted path; itself if it is there. `ValueError` if it cannot go."""
        names = path.split(".")
        if not all(names):
            raise ValueError(f"the key {path!r} has an empty part")
        clean_data({}, depth=len(names) - 1)  # raises if the path alone is too deep
        return self._set(path, names, _member(clean_data(parse(json), depth=len(names))))

    def _set(self, path: str, names: list[str], value: "JsonObject | str") -> "JsonObject":
        name, *deeper = names
        if deeper:
            inner = self._members.get(name, NO_VALUES)
            if isinstance(inner, str):
                raise ValueError(
                    f"cannot set {path!r}: {name!r} holds a value that is not an object"
                )
            value = inner._set(path, deeper, value)
            is_there = value is inner
        else:
            is_there = self._members.get(name) == value
        return self if is_there else JsonObject(self._members.update({name: value}))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JsonObject) and self.text == other.text

    def __hash__(self) -> int:
        return len(self.text)


def _member(value: Any) -> JsonObject | str:
    return JsonObject.of(value) if isinstance(value, dict) else dump(value)


def _text(member: JsonObject | str) -> str:
    return member if isinstance(member, str) else member.text


NO_VALUES = JsonObject(NO_ENTRIES)
