"""Text as editors and shells really save it."""

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16's, which it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def decode(data: bytes) -> str:
    """UTF-8, or what a byte order mark says, or else Windows-1252; with "\\n" for line ends."""
    marked = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    text = data.decode(marked or "utf-8", "replace")
    # One bad byte does not make a file of UTF-8 into something else.
    if not marked and "\ufffd" in text and data.decode("utf-8", "ignore").isascii():
        text = data.decode("cp1252", "replace")
    return text.lstrip("\ufeff").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
