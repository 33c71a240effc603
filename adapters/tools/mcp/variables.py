"""What `${...}` and `~` stand for in a server's entry."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ..saved_text import decode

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
            for name, value, is_literal in _read(workspace / with_home(self.expand(env_file))):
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


def _read(path: Path) -> list[tuple[str, str, bool]]:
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
