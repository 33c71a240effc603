"""The paths that a model may read and write, checked with their links resolved."""

import os
from pathlib import Path

from attrs import frozen


class Refused(Exception):
    """Why a file was left alone. The message is meant for the model."""


class Unfit(Exception):
    """What a file is, that keeps it from being read or replaced: "a folder", say."""


@frozen
class Workspace:
    writable: tuple[Path, ...]  # the first is the working directory
    read_only: tuple[Path, ...]
    relative: bool  # results name paths from the working directory, and so hold in any other

    def shown(self, path: Path) -> str:
        if self.relative and path.is_relative_to(self.writable[0]):
            return path.relative_to(self.writable[0]).as_posix()
        return str(path)

    def readable_path(self, given: str) -> Path:
        return self._within(given, (*self.writable, *self.read_only))

    def writable_path(self, given: str) -> Path:
        if any(self._resolve(given).is_relative_to(folder) for folder in self.read_only):
            raise Refused(f"{given} is part of a skill, and skills are read-only")
        return self._within(given, self.writable)

    def _resolve(self, given: str) -> Path:
        if "\0" in given:
            raise Refused("a path cannot hold a NUL character")
        return Path(os.path.realpath(self.writable[0] / os.path.expanduser(given)))

    def _within(self, given: str, folders: tuple[Path, ...]) -> Path:
        path = self._resolve(given)
        if not any(path.is_relative_to(folder) for folder in folders):
            allowed = ", ".join(map(self.shown, self.writable))
            raise Refused(f"{given} is outside the allowed folders: {allowed}")
        return path
