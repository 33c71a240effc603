"""Where a server is, and which of its settings must never be shown."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote, urlsplit

from attrs import field, frozen

from ...redaction import sounds_secret
from ...urls import query_spellings

_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_SHORTEST_SECRET = 8  # for a value whose name does not say that it is one


@frozen(kw_only=True)
class Server:
    """A `command` to start, or a `url` to call. Any field but the name may hold a secret."""

    name: str
    command: str = field(default="", repr=False)
    args: tuple[str, ...] = field(default=(), repr=False)
    env: Mapping[str, str] = field(factory=dict, repr=False)
    cwd: str | None = field(default=None, repr=False)
    url: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(factory=dict, repr=False)

    def __str__(self) -> str:
        where = urlsplit(self.url).netloc.rpartition("@")[2] if self.url else self.command
        return f"MCP server {self.name!r} ({where})"

    def secrets(self) -> Iterator[str]:
        url = urlsplit(self.url)
        flags = [*zip(self.args, self.args[1:], strict=False)]
        flags += [(name, value) for name, _, value in (arg.partition("=") for arg in self.args)]
        yield from (value for name, value in flags if name[:1] == "-" and sounds_secret(name))
        for name, value in (*self.env.items(), *self.headers.items(), *query_spellings(url.query)):
            if sounds_secret(name) or len(value) >= _SHORTEST_SECRET:
                yield from (value, value.removeprefix("Bearer "))
        for text in (self.url, *self.args, *self.env.values()):
            for password in _URL_PASSWORD.findall(text):
                yield from (password, unquote(password))
        yield url.query
        yield from (step for step in url.path.split("/") if len(step) >= 2 * _SHORTEST_SECRET)
