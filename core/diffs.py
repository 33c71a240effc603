"""A difference between two texts, short enough to read in a failed test."""

from collections.abc import Sequence
from difflib import unified_diff
from itertools import zip_longest

import msgspec

MAX_LINES = 60
MAX_LINE_CHARS = 300
_MAX_COMPARED_LINES = 2_000  # `difflib` is quadratic at worst


def diff(recorded: str, today: str) -> str:
    """A unified diff that begins near the first difference, however long the texts are."""
    laid = laid_out(recorded), laid_out(today)
    old, new = (text.split("\n") for text in (laid if laid[0] != laid[1] else (recorded, today)))
    first = _first_difference(old, new)
    column = _first_difference(*("".join(lines[first : first + 1]) for lines in (old, new)))
    start = max(first - MAX_LINES, 0)
    old, new = (lines[start : start + _MAX_COMPARED_LINES] for lines in (old, new))
    lines = list(unified_diff(old, new, "recorded", "today", lineterm=""))
    shown = [_excerpt(line, column) for line in lines[:MAX_LINES]]
    return "\n".join([*shown, "..."] if len(lines) > MAX_LINES else shown)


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
