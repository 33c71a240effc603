"""Calls that a stream sends more than once. Gateways mix snapshots with deltas, in every way."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from attrs import Factory, define

from turnfold.core.values.jsontext import dump, is_object, parse

from .shapes import Json


@define
class SentCall:
    """One sending of a call. `fields` is the rest of it, in its format."""

    id: str = ""
    name: str = ""
    index: int | None = None
    pieces: list[str] = Factory(list)
    fields: Json = Factory(dict)

    def add(self, arguments: Any) -> None:
        if arguments is not None:
            self.pieces.append(arguments if isinstance(arguments, str) else dump(arguments))

    @property
    def came_whole(self) -> bool:
        return len(self.pieces) <= 1

    @property
    def arguments(self) -> str:
        """The pieces joined; or, if some repeat what came before, the fullest version."""
        text = "".join(self.pieces)
        if self.came_whole or is_object(text):
            return text
        versions = _versions(self.pieces)
        fullest = max(versions, key=lambda version: len(_squeezed(version)))
        return fullest if all(_covers(fullest, each) for each in versions) else text


def once_each(calls: Iterable[SentCall]) -> list[SentCall]:
    """The first sending of each call, brought up to date by any later one."""
    kept: list[SentCall] = []
    by_index: dict[tuple[int | None, str], SentCall] = {}
    by_id: dict[tuple[str, str], SentCall] = {}
    for call in calls:
        known = (by_index.get((call.index, call.name)), by_id.get((call.id, call.name)))
        first = next((each for each in known if each and _repeats(call, each)), None)
        if first is None:
            kept.append(call)
            by_index[call.index, call.name] = by_id[call.id, call.name] = call
            continue
        first.id, first.fields = first.id or call.id, first.fields | call.fields
        if not _covers(first.arguments, call.arguments):
            first.pieces = call.pieces
    return kept


def in_place(items: Sequence[Json | SentCall], write: Callable[[SentCall], Json]) -> list[Json]:
    """A reply's items, with each call once, where it was first sent."""
    kept = set(map(id, once_each(item for item in items if isinstance(item, SentCall))))
    return [
        item.fields | write(item) if isinstance(item, SentCall) else item
        for item in items
        if id(item) in kept or not isinstance(item, SentCall)
    ]


def _repeats(later: SentCall, first: SentCall) -> bool:
    """Some servers give separate calls one id or one index, so neither is proof alone."""
    if later.id and first.id and later.id != first.id:
        return False
    new, old = later.arguments, first.arguments
    is_equal = _covers(new, old) and _covers(old, new)
    is_snapshot = later.came_whole and not first.came_whole
    if later.index != first.index and None not in (later.index, first.index):
        return bool(later.id) and later.came_whole and is_equal
    if not (later.id or first.id):
        return is_snapshot and is_equal
    return _covers(new, old) or _covers(old, new) or (is_snapshot and later.id == first.id)


def _versions(pieces: Sequence[str]) -> list[str]:
    """A new version opens after a closing brace, or with all that has come so far."""
    versions: list[list[str]] = [[]]
    so_far = ""
    for piece in pieces:
        bare = _squeezed(piece)
        if bare.startswith("{") and (so_far.endswith("}") or bare.startswith(so_far)):
            versions.append([])
            so_far = ""
        versions[-1].append(piece)
        so_far += bare
    return ["".join(version) for version in versions]


def _covers(fuller: str, part: str) -> bool:
    """Whether `part` is the start of `fuller`, or holds only arguments that `fuller` does."""
    if is_object(fuller) and is_object(part):
        return bool(parse(part).items() <= parse(fuller).items())
    return _squeezed(part) == "{}" or _squeezed(fuller).startswith(_squeezed(part))


def _squeezed(text: str) -> str:
    return "".join(text.split())
