"""The usual `mcpServers` file."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from ...urls import is_web_address
from ..saved_text import decode
from .server import Server
from .variables import Variables, with_home, workspace_of

MAX_BYTES = 10_000_000

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
# Comments, and what comes along from a web page: a Markdown fence, no-break spaces.
_COMMENT = re.compile(rf"({_STRING})|(?://|```)[^\n]*|/\*.*?(?:\*/|\Z)|\xa0", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_WINDOWS_PATH = re.compile(r"(?<![^\s\"'=])(?:[A-Za-z]:|\.{1,2}|\\|~)\\[^\s\"']")
_WINDOWS_PROGRAM = re.compile(r'[A-Za-z]:[\\/](?:(?! -)[^":])*?\.(?:exe|cmd|bat)(?=\s|$)', re.I)
_ELSEWHERE = ("ssh", "wsl")  # in their arguments, `~` is another machine's home


def read_servers(config: str | os.PathLike[str] | Mapping[str, Any]) -> list[Server]:
    """The servers that are not disabled. Raises `ValueError`, which never quotes a value."""
    source = "the MCP config" if isinstance(config, Mapping) else os.fspath(config)
    if source.lstrip().startswith("{"):
        raise ValueError("the MCP config must be a path or a mapping, not JSON text")
    try:
        entries = _entries(config if isinstance(config, Mapping) else _read(Path(config)))
        workspace = workspace_of(None if isinstance(config, Mapping) else Path(config))
        return [
            _server(name, entry, workspace)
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
        # As text, so that an argument 3.10 does not become 3.1.
        return json.loads(text, object_pairs_hook=_without_repeats, parse_float=str)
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
    disabled, enabled = (str(entry.get(key)).strip().lower() for key in ("disabled", "enabled"))
    return disabled in ("true", "yes", "on", "1") or enabled in ("false", "no", "off", "0")


def _server(name: str, entry: Any, workspace: Path) -> Server:
    try:
        if not isinstance(entry, Mapping) or not _has_address(entry):
            raise ValueError('it needs a "command" or a "url"')
        if str(entry.get("type") or entry.get("transport")).lower() in ("sse", "ws", "websocket"):
            raise ValueError("only the stdio and streamable HTTP transports are supported")
        if entry.get("command") and _url_in(entry):
            raise ValueError('it has both a "command" and a "url"')
        env_file = _text(entry.get("envFile") or "", "envFile")
        variables = Variables(workspace, _texts(entry, "env"), env_file)
        return (_program if entry.get("command") else _endpoint)(name, entry, variables)
    except ValueError as error:
        raise ValueError(f"server {name!r}: {error}") from None


def _program(name: str, entry: Mapping[str, Any], variables: Variables) -> Server:
    line = variables.expand(_text(entry["command"], "command"), places=False).strip()
    given = entry.get("args") or []
    if not isinstance(given, list | tuple):
        raise ValueError('"args" must be a list')
    words = [os.path.expanduser(variables.expand_places(line))]
    if (" " in line or line[:1] in ('"', "'")) and not shutil.which(words[0]):
        words = [variables.expand_places(word) for word in _split(line)]
    command, *args = [*words, *(variables.expand(_text(arg, "args")) for arg in given)]
    if not command:
        raise ValueError('its "command" is empty')
    is_local = PureWindowsPath(command).stem.lower() not in _ELSEWHERE
    cwd = variables.expand(_text(entry.get("cwd") or "", "cwd"))
    return Server(
        name=name,
        command=with_home(command),
        args=tuple(map(with_home, args) if is_local else args),
        env=variables.own(),
        cwd=os.path.expanduser(cwd) or None,
    )


def _split(line: str) -> list[str]:
    """A whole command line. In one for Windows, a backslash is part of a path."""
    if os.name != "nt" and not _WINDOWS_PATH.search(line):
        return shlex.split(line)
    program = _WINDOWS_PROGRAM.match(line)  # as in C:\Program Files, which few put in quotes
    lexer = shlex.shlex(line[program.end() :] if program else line, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters, lexer.quotes = True, "", "", '"'
    return [program[0], *lexer] if program else list(lexer)


def _endpoint(name: str, entry: Mapping[str, Any], variables: Variables) -> Server:
    url = variables.expand(_text(_url_in(entry), "url")).strip()
    if not is_web_address(url):
        raise ValueError('"url" must be an http:// or https:// address')
    written = _texts(entry, "headers")
    headers = {key: variables.expand_setting(value).strip() for key, value in written.items()}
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
    return str(os.fspath(value))
