"""Reading the URL of a model or an MCP server, which may hold secrets."""

from collections.abc import Iterator
from urllib.parse import unquote, unquote_plus, urlsplit


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def query_spellings(query: str) -> Iterator[tuple[str, str]]:
    """Each name with its value, in every form that a server may echo: as sent, and decoded."""
    for pair in query.split("&"):
        name, _, value = pair.partition("=")
        for spelling in (value, unquote(value), unquote_plus(value)):
            yield unquote_plus(name), spelling
