"""What a URL holds, for keeping its secrets out of errors."""

from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus


def query_spellings(query: str) -> Iterator[tuple[str, str]]:
    """Each name with its value, in every form that a server may echo: as sent, and decoded."""
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        for spelling in (value, unquote(value), unquote_plus(value)):
            yield unquote_plus(name), spelling
