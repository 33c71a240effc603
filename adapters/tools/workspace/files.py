"""Reading, replacing and listing files, within the paths that a model may use."""

import os
import secrets
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

# The paths that a model may read and write, checked with their links resolved.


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


# Reading, replacing and listing files whose paths have been checked.
#
# A path is opened one folder at a time with links refused, so a command that swaps in a link
# between
# the check and the use gains nothing. Windows can do neither that nor lock a folder: there, paths
# are opened whole, and only this process's writes take turns.


try:
    import fcntl
except ImportError:
    _POSIX = False
else:
    _POSIX = True

MAX_FILE_BYTES = 10_000_000
MAX_LISTED = 1000

_writing = threading.Lock()


def _flags(*names: str) -> int:
    """Those that this system has."""
    return sum(getattr(os, name, 0) for name in names)


_FOLDER = _flags("O_DIRECTORY", "O_NOFOLLOW")
_PASS_THROUGH = _flags("O_PATH")  # which needs no right to list the folder
_READ = _flags("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")  # or a named pipe would wait for ever
_CREATE = _flags("O_WRONLY", "O_CREAT", "O_EXCL", "O_BINARY")


class _Folder(NamedTuple):
    descriptor: int | None
    path: Path  # from the descriptor, if there is one


def read(path: Path) -> bytes:
    with _opened(path.parent) as folder:
        return _read(folder, path.name)


def write(path: Path, content: bytes | Callable[[bytes], bytes]) -> None:
    """Replace a file whole, with `content` or with what it makes of the file's present bytes."""
    with _opened(path.parent, create=isinstance(content, bytes)) as folder, _locked(folder):
        data = content if isinstance(content, bytes) else content(_read(folder, path.name))
        at, target = folder.descriptor, folder.path / path.name
        draft = folder.path / f".turnfold-{secrets.token_hex(8)}"
        descriptor = os.open(draft, _CREATE, 0o666, dir_fd=at)
        try:
            with open(descriptor, "wb") as file:
                with suppress(FileNotFoundError):
                    mode = os.stat(target, dir_fd=at, follow_symlinks=False).st_mode
                    _require_file(mode)
                    os.chmod(descriptor if _POSIX else draft, mode & 0o777)
                file.write(data)
            os.replace(draft, target, src_dir_fd=at, dst_dir_fd=at)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=at)


def listing(path: Path, levels: int) -> Iterator[str]:
    """Relative names, a folder's with a slash. Hidden files are skipped, and links not followed."""
    with _opened(path) as (at, _), os.scandir(path if at is None else at) as entries:
        children = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    for name, is_folder in children:
        if name.startswith(".") or name in ("node_modules", "__pycache__"):
            continue
        yield f"{name}/" if is_folder else name
        if is_folder and levels > 1:
            with suppress(OSError):
                yield from (f"{name}/{inner}" for inner in listing(path / name, levels - 1))


def _read(folder: _Folder, name: str) -> bytes:
    descriptor = os.open(folder.path / name, os.O_RDONLY | _READ, dir_fd=folder.descriptor)
    try:
        _require_file(os.fstat(descriptor).st_mode)
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(MAX_FILE_BYTES + 1)
    finally:
        os.close(descriptor)
    if len(data) > MAX_FILE_BYTES:
        raise Unfit(f"larger than {MAX_FILE_BYTES:,} bytes: use bash_tool on it")
    return data


def _require_file(mode: int) -> None:
    if not stat.S_ISREG(mode):
        raise Unfit("a folder" if stat.S_ISDIR(mode) else "not a regular file")


@contextmanager
def _locked(folder: _Folder) -> Iterator[None]:
    if folder.descriptor is None:
        with _writing:
            yield
    else:
        fcntl.flock(folder.descriptor, fcntl.LOCK_EX)  # shuts out threads and processes alike
        yield


@contextmanager
def _opened(folder: Path, *, create: bool = False) -> Iterator[_Folder]:
    if not _POSIX:
        if create:
            folder.mkdir(parents=True, exist_ok=True)
        yield _Folder(None, folder)
        return
    descriptor = os.open("/", _PASS_THROUGH | _FOLDER)
    try:
        for name in (*folder.parts[1:], "."):
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            access = os.O_RDONLY if name == "." else _PASS_THROUGH
            outer, descriptor = descriptor, os.open(name, access | _FOLDER, dir_fd=descriptor)
            os.close(outer)
        yield _Folder(descriptor, Path())
    finally:
        os.close(descriptor)
