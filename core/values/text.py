"""Where bytes become text: files as editors, spreadsheets and shells really save them."""

import re

LINE_END = re.compile(r"\r\r\n|\r\n?|\n")  # the first is what two conversions make of one

# The more candidates, the more often a short file is taken for the wrong one. Windows-1250 is left
# out, since a few words of Spanish or French pass for it.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def encoding_of(data: bytes) -> str | None:
    """The name of the codec that reads `data`, or None if it is not text."""
    import chardet  # which takes as long to import as the rest of the core

    found = chardet.detect(
        data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    return found["encoding"]


def decode(data: bytes) -> str:
    """The text, with no byte order mark, and with "\\n" for every line end."""
    text = data.decode(encoding_of(data) or "utf-8", "replace")
    return LINE_END.sub("\n", text.lstrip("\ufeff"))
