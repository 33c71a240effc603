"""Many versions of a long text, kept in space that grows only with what changes.

Each request repeats nearly all of the one before, so writing every one out would make the page
quadratic. A version is stored as slices of an earlier version, joined with what is new.
"""

from collections.abc import Hashable, Iterator

# A slice `[start, stop]` of the base, or new bytes as Latin-1 text: one character for each byte.
Piece = tuple[int, int] | str
Version = tuple[int, list[Piece]]  # the index of its base, or -1; and its pieces

_PROBES = (2048, 256, 24)  # longest first, so that repetitive text is matched at the right place


class Versions:
    def __init__(self) -> None:
        self.stored: list[Version] = []
        self._latest: dict[Hashable, tuple[int, bytes]] = {}

    def add(self, text: bytes, lane: Hashable) -> int:
        """Store `text` against the latest of its `lane`, and give its index."""
        base, old = self._latest.get(lane, (-1, b""))
        if base >= 0 and text == old:
            return base
        self.stored.append((base, list(_pieces(old, text))))
        self._latest[lane] = (len(self.stored) - 1, text)
        return len(self.stored) - 1


def _pieces(old: bytes, new: bytes) -> Iterator[Piece]:
    """Mostly a history has just grown, and nothing lies between the common head and tail."""
    head = _agreement(old, 0, new, 0)
    tail = _agreement_backward(old[head:], len(old) - head, new[head:], len(new) - head)
    if head:
        yield 0, head
    for piece in _search(old[head : len(old) - tail], new[head : len(new) - tail]):
        yield piece if isinstance(piece, str) else (head + piece[0], head + piece[1])
    if tail:
        yield len(old) - tail, len(old)


def _search(old: bytes, new: bytes) -> Iterator[Piece]:
    """Find what has only moved, as when a window slides or the system prompt changes."""
    done = at = 0  # the pieces so far cover `new[:done]`
    while at + _PROBES[-1] <= len(new):
        probes = (old.find(new[at : at + size]) for size in _PROBES)
        found = next((index for index in probes if index >= 0), None)
        if found is None:
            at += max(_PROBES[-1], (at - done) // 2)  # stride faster through what is new
            continue
        back = min(_agreement_backward(old, found, new, at), at - done)
        ahead = _agreement(old, found, new, at)
        if at - back > done:
            yield new[done : at - back].decode("latin-1")
        yield found - back, found + ahead
        done = at = at + ahead
    if done < len(new):
        yield new[done:].decode("latin-1")


def _agreement(old: bytes, old_at: int, new: bytes, new_at: int) -> int:
    """For how many bytes the two are the same from these positions on."""
    low, high, view = 0, min(len(old) - old_at, len(new) - new_at), memoryview(old)
    while low < high:
        middle = (low + high + 1) // 2
        if new.startswith(view[old_at + low : old_at + middle], new_at + low):
            low = middle
        else:
            high = middle - 1
    return low


def _agreement_backward(old: bytes, old_end: int, new: bytes, new_end: int) -> int:
    """For how many bytes the two are the same up to these positions."""
    low, high, view = 0, min(old_end, new_end), memoryview(old)
    while low < high:
        middle = (low + high + 1) // 2
        if new.endswith(view[old_end - middle : old_end - low], 0, new_end - low):
            low = middle
        else:
            high = middle - 1
    return low
