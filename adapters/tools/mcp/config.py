"""The usual `mcpServers` file."""

import io
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote, urlsplit

from attrs import field, frozen

from turnfold.core.values.jsontext import STRING_IN_PROSE
from turnfold.core.values.text import decode

from ...secrets import is_web_address, query_spellings, sounds_secret

# What `${...}` and `~` stand for in a server's entry.


MAX_LENGTH = 1_000_000  # of all that the variables of an entry expand to, and of an envFile

_REFERENCE = re.compile(
    r"\$\{(?P<outer>env:|localEnv:)?(?P<name>\w++|/)"
    r"(?::-(?P<default>(?:\$\{[^{}]*+\}|[^}]){0,4096}+))?\}"
    # What only another program could fill in. A shell's own forms, such as ${1%/*}, pass through.
    r"|(?P<foreign>\$\{(?:\w++[:.][A-Za-z_][\w:. -]*+|\{[\w. ]*+\})\})"
)
_BARE = re.compile(r"(Bearer )?(?:\$([A-Z_][A-Z0-9_]*)|%([A-Z_][A-Z0-9_]*)%)")
_HOME = re.compile(r"\A(--?[\w-]+=)?~(?=[/\\]|\Z)")


def workspace_of(config: Path | None) -> Path:
    """The project that a config belongs to. An editor keeps it in a folder such as `.vscode`."""
    if config is None:
        return Path.cwd()
    folder = Path(os.path.abspath(config.expanduser())).parent
    project = folder.parent if folder.name.startswith(".") else folder
    return Path.cwd() if project == Path(os.path.expanduser("~")) else project


def with_home(text: str) -> str:
    return _HOME.sub(lambda found: (found[1] or "") + os.path.expanduser("~"), text)


class Variables:
    """An entry's own, then the environment's, then the editors'. Errors never quote a value."""

    def __init__(self, workspace: Path, env: Mapping[str, str], env_file: str | None) -> None:
        self._places = {
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": os.path.expanduser("~"),
            "cwd": os.getcwd(),
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        self._room = MAX_LENGTH
        self._written = dict(env)
        self._values: dict[str, str] = {}
        self._from_file: dict[str, str] = {}
        if env_file:
            for name, value, is_literal in _read_env_file(
                workspace / with_home(self.expand(env_file))
            ):
                self._from_file[name] = value if is_literal else with_home(self.expand(value))
            self._values.clear()  # they were found without the file

    def own(self) -> dict[str, str]:
        return self._from_file | {name: self._own(name) for name in list(self._written)}

    def expand(self, text: str, *, places: bool = True) -> str:
        def fill(found: re.Match[str]) -> str:
            value = self._value(found, places)
            self._room -= len(value)
            if self._room < 0:
                raise ValueError(f"its variables expand to more than {MAX_LENGTH:,} characters")
            return value

        return _REFERENCE.sub(fill, text)

    def expand_places(self, text: str) -> str:
        """What `expand` left, so that a command line is split before a path brings spaces in."""
        return _REFERENCE.sub(lambda found: self._places.get(found["name"], found[0]), text)

    def expand_setting(self, text: str) -> str:
        """A whole value may also be `$NAME` or `%NAME%`. If that is not set, it is plain text."""
        bare = _BARE.fullmatch(text)
        if bare and (value := self._lookup(bare[2] or bare[3])) is not None:
            return (bare[1] or "") + value
        return self.expand(text)

    def _value(self, found: re.Match[str], places: bool) -> str:
        if found["foreign"]:
            raise ValueError(f"it uses {found[0]}, which cannot be filled in here: use ${{NAME}}")
        name = found["name"]
        value = os.environ[name] if found["outer"] and name in os.environ else self._lookup(name)
        if value is None and name in self._places:
            return self._places[name] if places else found[0]
        if not value and found["default"] is not None:
            return self.expand(found["default"], places=places)
        if value is None:
            raise ValueError(f"it uses the environment variable {name}, which is not set")
        return value

    def _lookup(self, name: str) -> str | None:
        if name in self._written:
            return self._own(name)
        return self._from_file.get(name, os.environ.get(name))

    def _own(self, name: str) -> str:
        if name not in self._values:
            text = self._written.pop(name)  # meanwhile, so that "${PATH}:/more" means the outer one
            self._values[name] = with_home(self.expand_setting(text))
            self._written[name] = text
        return self._values[name]


def _read_env_file(path: Path) -> list[tuple[str, str, bool]]:
    """Each name and value of an envFile, and whether single quotes keep the value as it is."""
    from dotenv.parser import parse_stream

    try:
        with path.open("rb") as file:
            data = file.read(MAX_LENGTH + 1)
    except OSError as error:
        raise ValueError(f"its envFile {path}: {error.strerror}") from None
    if len(data) > MAX_LENGTH:
        raise ValueError(f"its envFile {path} is larger than {MAX_LENGTH:,} bytes")
    found = []
    for name, value, (text, line), is_faulty in parse_stream(io.StringIO(decode(data))):
        if is_faulty:
            line += text[: len(text) - len(text.lstrip())].count("\n")
            raise ValueError(f"its envFile {path}, line {line}: expected NAME=value")
        if name and value is not None:
            found.append((name, value, text.partition("=")[2].lstrip().startswith("'")))
    return found


# Where a server is, and which of its settings must never be shown.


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


# Reading the file.


MAX_BYTES = 10_000_000

# Comments, and what comes along from a web page: a Markdown fence, no-break spaces.
_COMMENT = re.compile(rf"({STRING_IN_PROSE})|(?://|```)[^\n]*|/\*.*?(?:\*/|\Z)|\xa0", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({STRING_IN_PROSE})|,(?=\s*+[\]}}])")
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
    if not text.strip():
        raise ValueError("it is empty")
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
