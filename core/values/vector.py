"""An immutable sequence that is as cheap to extend when long as when short.

pyrsistent's vector is not. In its C form, the garbage collector visits every item of each new
version; in its Python form, each slice copies the whole. Here, versions share full blocks of items.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar, overload

T = TypeVar("T")

_BLOCK = 128


class Vector(Sequence[T]):
    """Start from `EMPTY`. A vector equals a list of the same items."""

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
