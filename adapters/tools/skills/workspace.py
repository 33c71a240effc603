"""The files that a model may read and write.

A path is checked with its links resolved, then opened one folder at a time with links refused,
so a command that swaps in a link between the check and the use gains nothing.
"""

import fcntl
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import frozen

MAX_FILE_BYTES = 10_000_000
MAX_LISTED = 1000

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY)  # which needs no right to list the folder


class Refused(Exception):
    """Why a file was left alone. The message is meant for the model."""


@frozen
class Workspace:
    writable: tuple[Path, ...]  # the first is the working directory
    read_only: tuple[Path, ...]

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
            allowed = ", ".join(map(str, self.writable))
            raise Refused(f"{given} is outside the allowed folders: {allowed}")
        return path


def read(path: Path) -> bytes:
    with _opened(path.parent) as folder:
        return _read(path, folder)


def write(path: Path, content: bytes | Callable[[bytes], bytes]) -> None:
    """Replace a file whole, with `content` or with what it makes of the file's present bytes."""
    with _opened(path.parent, create=isinstance(content, bytes)) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)  # shuts out other threads and processes alike
        data = content if isinstance(content, bytes) else content(_read(path, folder))
        draft = f".turnfold-{secrets.token_hex(8)}"
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
        try:
            with open(descriptor, "wb") as file:
                with suppress(FileNotFoundError):
                    mode = os.stat(path.name, dir_fd=folder, follow_symlinks=False).st_mode
                    _require_file(path, mode)
                    os.fchmod(descriptor, mode & 0o777)
                file.write(data)
            os.replace(draft, path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def listing(path: Path, levels: int) -> Iterator[str]:
    """Relative names, a folder's with a slash. Hidden files are skipped, and links not followed."""
    with _opened(path) as folder, os.scandir(folder) as entries:
        children = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    for name, is_folder in children:
        if name.startswith(".") or name in ("node_modules", "__pycache__"):
            continue
        yield f"{name}/" if is_folder else name
        if is_folder and levels > 1:
            with suppress(OSError):
                yield from (f"{name}/{inner}" for inner in listing(path / name, levels - 1))


def _read(path: Path, folder: int) -> bytes:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        _require_file(path, os.fstat(descriptor).st_mode)
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    finally:
        os.close(descriptor)
    if len(data) > MAX_FILE_BYTES:
        raise Refused(f"{path} is larger than {MAX_FILE_BYTES:,} bytes: use bash_tool on it")
    return data


def _require_file(path: Path, mode: int) -> None:
    if not stat.S_ISREG(mode):
        raise Refused(f"{path} is {'a folder' if stat.S_ISDIR(mode) else 'not a regular file'}")


@contextmanager
def _opened(folder: Path, *, create: bool = False) -> Iterator[int]:
    descriptor = os.open("/", _PASS_THROUGH | _FOLDER)
    try:
        for name in (*folder.parts[1:], "."):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            access = os.O_RDONLY if name == "." else _PASS_THROUGH
            outer, descriptor = descriptor, os.open(name, access | _FOLDER, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)
