"""An immutable mapping that is as cheap to add to when large as when small.

It is a few plain dicts that versions share, each at most half the size of the one before. Unlike
pyrsistent's map, it keeps its order, which is the same in every process.
"""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

V = TypeVar("V")

_RECENT = 32  # the most entries that adding one has to copy


class Map(Mapping[str, V]):
    """Start from `NO_ENTRIES`."""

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
