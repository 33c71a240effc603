"""Users' and models' text, made safe to show on a terminal."""

import json
import re
from collections.abc import Iterable, Sequence

# Control characters (but for tab and newline), the marks that reorder text, and lone surrogates.
_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def safe(text: str) -> str:
    """`text` with whatever a terminal would act on spelt out, as in `\\x1b`.

    With rich, wrap it in `Text` as well, so that it is not read as markup.
    """
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int | None = None) -> str:
    """`text` as one safe line, of at most `limit` characters."""
    line = safe(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else f"{line[: limit - 3]}..."


def exactly(value: object) -> str:
    """JSON on one line, with nothing cut, and all that is invisible spelt out."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """In columns. Each cell must be one safe line already."""
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
