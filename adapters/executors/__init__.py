"""Executors: where the commands of a workspace or a skill run."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from attrs import field, frozen

StrPath = str | os.PathLike[str]


def _path(path: StrPath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else _path(path)


def resolved_paths(paths: Iterable[StrPath]) -> tuple[Path, ...]:
    if isinstance(paths, str | os.PathLike):  # its first character, "/", would allow everything
        raise TypeError(f"expected a list of paths, as in [{os.fspath(paths)!r}]")
    return tuple(map(_path, paths))


def _environment(variables: Mapping[str, str]) -> Mapping[str, str]:
    for name, value in variables.items():
        if not isinstance(value, str) or not name or "=" in name or "\0" in name + value:
            raise ValueError(f"environment variable {name!r} needs a plain name and a text value")
    return MappingProxyType(dict(variables))


@frozen(kw_only=True)
class ExecutionContext:
    """Where and how commands and file tools work. Paths are made absolute, links resolved."""

    skills_root: Path | None = field(default=None, converter=_optional_path)  # is read-only
    working_directory: Path = field(default=Path(), converter=_path)
    environment: Mapping[str, str] = field(factory=dict, converter=_environment, repr=False)
    timeout: float = field(default=30.0)
    allowed_paths: tuple[Path, ...] = field(default=(), converter=resolved_paths)  # also writable
    network_access: bool | None = None  # None leaves it to the executor
    needs_approval: bool = False  # for commands and file writes

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise ValueError("timeout must be a positive number of seconds")


@frozen
class CommandResult:
    output: str  # stdout and stderr, as they were interleaved
    exit_code: int | None  # None if the command was cut off; the output ends with the reason
    ended_processes: bool = field(default=False, kw_only=True)  # which it had left running


class Executor(Protocol):
    def check(self, context: ExecutionContext) -> None:
        """Raise if commands cannot be run as `context` asks. Called before any is."""

    async def run(
        self, command: str, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> CommandResult:
        """Run a shell command that may read the `skills` folders. Cancelling this ends it."""

    async def cleanup(self) -> None:
        """Release what commands left behind. None is running, but more may come later."""
