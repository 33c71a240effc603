"""The usual `mcpServers` file."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from attrs import field, frozen

from ...urls import is_web_address, query_spellings
from ..saved_text import decode

MAX_BYTES = 10_000_000

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
# Comments, and what comes along from a web page: a Markdown fence, no-break spaces.
_COMMENT = re.compile(rf"({_STRING})|(?://|```)[^\n]*|/\*.*?(?:\*/|\Z)|\xa0", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SOUNDS_SECRET = re.compile(r"key|token|secret|pass|auth|credential", re.IGNORECASE)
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

    def redact(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets()), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text

    def _secrets(self) -> Iterator[str]:
        url = urlsplit(self.url)
        flags = [*zip(self.args, self.args[1:], strict=False)]
        flags += [(name, value) for name, _, value in (arg.partition("=") for arg in self.args)]
        yield from (
            value for name, value in flags if name[:1] == "-" and _SOUNDS_SECRET.search(name)
        )
        for name, value in (*self.env.items(), *self.headers.items(), *query_spellings(url.query)):
            if _SOUNDS_SECRET.search(name) or len(value) >= _SHORTEST_SECRET:
                yield from (value, value.removeprefix("Bearer "))
        for text in (self.url, *self.args, *self.env.values()):
            for password in _URL_PASSWORD.findall(text):
                yield from (password, unquote(password))
        yield url.query
        yield from (step for step in url.path.split("/") if len(step) >= 2 * _SHORTEST_SECRET)


def read_servers(config: str | os.PathLike[str] | Mapping[str, Any]) -> list[Server]:
    """The servers that are not disabled. Raises `ValueError`, which never quotes a value."""
    source = "the MCP config" if isinstance(config, Mapping) else os.fspath(config)
    if source.lstrip().startswith("{"):
        raise ValueError("the MCP config must be a path or a mapping, not JSON text")
    try:
        entries = _entries(config if isinstance(config, Mapping) else _read(Path(config)))
        return [
            _server(name, entry)
            for name, entry in entries.items()
            if not (isinstance(entry, Mapping) and _is_disabled(entry))
        ]
    except OSError as error:
        raise ValueError(f"{source}: {error.strerror}") from None
    except RecursionError:
        raise ValueError(f"{source}: it is nested too deep") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _read(path: Path) -> Any:
    with path.expanduser().open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
    text = decode(data).rstrip("\x1a\0")
    for noise in (_COMMENT, _TRAILING_COMMA):  # blanked, so that an error's position holds
        text = noise.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for key, value in pairs:
        if merged.setdefault(key, value) != value:
            raise ValueError(f"{key!r} is given twice")
    return merged


def _entries(config: Any) -> Mapping[str, Any]:
    if isinstance(config, Mapping):
        for key in ("mcpServers", "mcp_servers", "servers"):
            if isinstance(config.get(key), Mapping):
                return dict(config[key])
        if config and all(isinstance(it, Mapping) and _has_address(it) for it in config.values()):
            return config
    raise ValueError('expected {"mcpServers": {"NAME": {"command": ...} or {"url": ...}}}')


def _has_address(entry: Mapping[str, Any]) -> bool:
    return bool(entry.get("command") or _url_in(entry))


def _url_in(entry: Mapping[str, Any]) -> Any:
    return entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")


def _is_disabled(entry: Mapping[str, Any]) -> bool:
    return (
        str(entry.get("disabled")).lower() == "true" or str(entry.get("enabled")).lower() == "false"
    )


def _server(name: str, entry: Any) -> Server:
    try:
        if not isinstance(entry, Mapping) or not _has_address(entry):
            raise ValueError('it needs a "command" or a "url"')
        if str(entry.get("type") or entry.get("transport")).lower() in ("sse", "ws", "websocket"):
            raise ValueError("only the stdio and streamable HTTP transports are supported")
        if entry.get("command") and _url_in(entry):
            raise ValueError('it has both a "command" and a "url"')
        return _program(name, entry) if entry.get("command") else _endpoint(name, entry)
    except ValueError as error:
        raise ValueError(f"server {name!r}: {error}") from None


def _program(name: str, entry: Mapping[str, Any]) -> Server:
    command, args = _text(entry["command"], "command").strip(), entry.get("args") or []
    if not isinstance(args, list | tuple):
        raise ValueError('"args" must be a list')
    words = [os.path.expanduser(command)]
    if " " in command and not shutil.which(words[0]):  # a whole command line
        words = shlex.split(command)
    return Server(
        name=name,
        command=words[0],
        args=(*words[1:], *(_text(arg, "args") for arg in args)),
        env=_texts(entry, "env"),
        cwd=os.path.expanduser(_text(entry["cwd"], "cwd")) if entry.get("cwd") else None,
    )


def _endpoint(name: str, entry: Mapping[str, Any]) -> Server:
    url = _text(_url_in(entry), "url").strip()
    if not is_web_address(url):
        raise ValueError('"url" must be an http:// or https:// address')
    headers = {key: value.strip() for key, value in _texts(entry, "headers").items()}
    for key, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the header {key!r} must be one line of ASCII")
    return Server(name=name, url=url, headers=headers)


def _texts(entry: Mapping[str, Any], key: str) -> dict[str, str]:
    values = entry.get(key) or {}
    if not isinstance(values, Mapping):
        raise ValueError(f'"{key}" must be an object')
    return {name: _text(value, key) for name, value in values.items() if value is not None}


def _text(value: Any, key: str) -> str:
    if isinstance(value, int | float):
        return json.dumps(value)
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f'"{key}" must hold text')
    return _VARIABLE.sub(_expand, os.fspath(value))


def _expand(reference: re.Match[str]) -> str:
    name, default = reference.groups()
    value = os.environ.get(name) if default is None else os.environ.get(name) or default
    if value is None:
        raise ValueError(f"it uses the environment variable {name}, which is not set")
    return value
