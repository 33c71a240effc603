"""A difference between two texts, short enough to read in a failed test."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import msgspec

MAX_LINES = 60
MAX_LINE_CHARS = 300
_CONTEXT = 3
_MAX_COMPARED_LINES = 2_000  # `difflib` is quadratic at worst


def diff(recorded: str, today: str) -> str:
    """Lines marked `-` and `+`, from the first difference on, however long the texts are."""
    laid = laid_out(recorded), laid_out(today)
    old, new = (text.split("\n") for text in (laid if laid[0] != laid[1] else (recorded, today)))
    first = _first_difference(old, new)
    column = _first_difference(*("".join(lines[first : first + 1]) for lines in (old, new)))
    last = _first_difference(old[first:][::-1], new[first:][::-1])  # counted from the end
    start, spare = max(first - _CONTEXT, 0), max(last - _CONTEXT, 0)
    old, new = (lines[start : len(lines) - spare][:_MAX_COMPARED_LINES] for lines in (old, new))
    lines = ["--- recorded", "+++ today", *_hunks(old, new, start)]
    shown = [_excerpt(line, column) for line in lines[:MAX_LINES]]
    return "\n".join([*shown, "..."] if len(lines) > MAX_LINES else shown)


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        yield f"@@ line {skipped + hunk[0][1] + 1} @@"
        for tag, old_start, old_stop, new_start, new_stop in hunk:
            yield from (f"{' ' if tag == 'equal' else '-'}{it}" for it in old[old_start:old_stop])
            yield from (f"+{it}" for it in new[new_start:new_stop] if tag != "equal")


def laid_out(text: str) -> str:
    """JSON with one value a line, so that a diff points at the change. Other text as it is."""
    try:
        return msgspec.json.format(text)
    except (ValueError, RecursionError):
        return text


def _first_difference(old: Sequence[str], new: Sequence[str]) -> int:
    return next((at for at, (one, other) in enumerate(zip_longest(old, new)) if one != other), 0)


def _excerpt(line: str, column: int) -> str:
    start = max(min(column - MAX_LINE_CHARS // 2, len(line) - MAX_LINE_CHARS), 1)
    stop = start + MAX_LINE_CHARS
    return line[0] + "..." * (start > 1) + line[start:stop] + "..." * (stop < len(line))
