"""Keeping keys and passwords out of errors and logs, and reading URLs that may hold them."""

import logging
import re
from collections.abc import Iterable, Iterator
from html.entities import codepoint2name
from urllib.parse import unquote, unquote_plus, urlsplit
from weakref import WeakSet

_SECRET_NAME = re.compile(r"key|auth|token|secret|sig|pass|cookie|credential|code", re.IGNORECASE)


def sounds_secret(name: str) -> bool:
    """Of a header, a variable, a flag or a query's parameter."""
    return _SECRET_NAME.search(name) is not None


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = sorted(set(filter(None, values)), key=len, reverse=True)

    def redact(self, text: str, mark: str = "[hidden]", *, inside_words: bool = False) -> str:
        for secret in self._values:
            # A stand-in key such as "x" must not take letters out of other words.
            edge = "{}" if inside_words or len(secret) >= 8 else r"(?<!\w){}(?!\w)"
            text = re.sub(edge.format("".join(map(_spellings, secret))), mark, text)
        return text

    def hide_in_logs(self) -> None:
        """httpx logs the URL of each request, and a query may hold a key."""
        _IN_QUERIES.add(self)
        logging.getLogger("httpx").addFilter(_redact_record)
        logging.getLogger("httpx2").addFilter(_redact_record)


_IN_QUERIES: WeakSet[Secrets] = WeakSet()


def _redact_record(record: logging.LogRecord) -> bool:
    original = message = record.getMessage()
    for secrets in list(_IN_QUERIES):
        message = secrets.redact(message)
    if message != original:
        record.msg, record.args = message, ()
    return True


def _spellings(character: str) -> str:
    """A server may echo a character as it is, or escaped for a URL, for JSON or for HTML."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    in_url = "".join(f"%(?:25)*{byte:02x}" for byte in character.encode("utf-8", "replace"))
    escapes = [in_url, rf"\\{{1,4}}u{code:04x}", f"&#x0*{code:x};", f"&#0*{code};"]
    escapes += [f"&{codepoint2name[code]};"] if code in codepoint2name else []
    literal = "[+ ]" if character in "+ " else rf"\\{{0,4}}{re.escape(character)}"
    return f"(?:(?i:{'|'.join(escapes)})|{literal})"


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
