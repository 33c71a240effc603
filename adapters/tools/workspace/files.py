"""Reading, replacing and listing files, within the paths that a model may use.

A path is checked with its links resolved. It is then opened one folder at a time with links
refused, so a command that swaps in a link between the check and the use gains nothing. Windows can
do neither that nor lock a folder: there, paths are opened whole, and only this process's writes
take turns.
"""

import os
import re
import secrets
import stat
import threading
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from ...executors.reach import git_settings, is_inside

try:
    import fcntl
except ImportError:
    _POSIX = False
else:
    _POSIX = True

MAX_FILE_BYTES = 10_000_000
MAX_LISTED = 1000
_LONGEST_PATH = 4096

_writing = threading.Lock()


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
        if is_inside(self._resolve(given), self.read_only):
            raise Refused(f"{given} is part of a skill, and skills are read-only")
        path = self._within(given, self.writable)
        gits = filter(os.path.exists, (folder / ".git" for folder in path.parents))
        settings = (it for git in gits for it in git_settings(git))
        if is_inside(path, (it for it in settings if it not in self.writable)):
            raise Refused(f"{given} decides what git runs, so it is for the user to change")
        return path

    def _resolve(self, given: str) -> Path:
        if "\0" in given:
            raise Refused("a path cannot hold a NUL character")
        if len(given) > _LONGEST_PATH:
            raise Refused(f"a path cannot be longer than {_LONGEST_PATH:,} characters")
        return Path(os.path.realpath(_as_saved(self.writable[0] / os.path.expanduser(given))))

    def _within(self, given: str, folders: tuple[Path, ...]) -> Path:
        path = self._resolve(given)
        if not is_inside(path, folders):
            allowed = ", ".join(map(self.shown, self.writable))
            raise Refused(f"{given} is outside the allowed folders: {allowed}")
        return path


def _as_saved(path: Path) -> Path:
    """The one file whose name looks the same, if none has this very name.

    macOS puts U+202F in a screenshot's name and decomposes accents, which a model cannot see.
    """
    found = Path(path.anchor)
    for name in path.parts[1:]:
        alike = []
        if not os.path.lexists(found / name):
            with suppress(OSError):
                alike = [it for it in os.listdir(found) if _looks(it) == _looks(name)]
        found /= alike[0] if len(alike) == 1 else name
    return found


def _looks(name: str) -> str:
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", name))


def _flags(*names: str) -> int:
    """Those that this system has."""
    return sum(getattr(os, name, 0) for name in names)


_FOLDER = _flags("O_DIRECTORY", "O_NOFOLLOW")
_PASS_THROUGH = _flags("O_PATH")  # which needs no right to list the folder
_READ = _flags("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")  # or a named pipe would wait for ever
_CREATE = _flags("O_WRONLY", "O_CREAT", "O_EXCL", "O_BINARY")
_OVERWRITE = _flags("O_WRONLY", "O_TRUNC") | _READ


class _Folder(NamedTuple):
    descriptor: int | None
    path: Path  # from the descriptor, if there is one


def read(path: Path) -> bytes:
    with _opened(path.parent) as folder:
        return _read(folder, path.name)


def write(path: Path, content: Callable[[bytes | None], bytes], *, create: bool = False) -> bytes:
    """Replace a file whole with what `content` makes of its present bytes, and give that.

    With `create`, a file that is missing, or too large to read, gives None.
    """
    with _opened(path.parent, create=create) as folder, _locked(folder):
        at, target = folder.descriptor, folder.path / path.name
        status = present = None
        with suppress(*([FileNotFoundError] if create else [])):
            status = os.stat(target, dir_fd=at, follow_symlinks=False)
            _require_file(status.st_mode)
            # Renaming asks only the folder's leave, and root needs none.
            if not (status.st_mode & 0o222 and os.access(target, os.W_OK, dir_fd=at)):
                raise Unfit("read-only")
            if not create or status.st_size <= MAX_FILE_BYTES:
                present = _read(folder, path.name)
        data, draft = content(present), folder.path / f".turnfold-{secrets.token_hex(8)}"
        descriptor = os.open(draft, _CREATE, 0o666, dir_fd=at)
        try:
            with open(descriptor, "wb") as file:
                can_replace = status is None or _make_like(status, descriptor)
                file.write(data)
            if can_replace:
                os.replace(draft, target, src_dir_fd=at, dst_dir_fd=at)
            else:
                with open(os.open(target, _OVERWRITE, dir_fd=at), "wb") as file:
                    file.write(data)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=at)
    return data


def _make_like(original: os.stat_result, descriptor: int) -> bool:
    """Give a draft the owner and the mode of a file. False if we may not give it away."""
    if not _POSIX:
        return True
    try:
        os.chown(descriptor, original.st_uid, original.st_gid)
    except OSError:
        return False
    os.chmod(descriptor, original.st_mode & 0o777)
    return True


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
