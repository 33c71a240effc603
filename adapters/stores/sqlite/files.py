"""The files beside a SQLite store: drivers' locks, and live text.

A lock is one byte, at the hash of the log's id, of an empty file. The system frees it when its
process dies. POSIX locks belong to the process, not to the descriptor, and closing any descriptor
of a file drops them all. So the process opens each file once, however it is named, and keeps its
own record of who holds what.
"""

import contextlib
import errno
import os
import sys
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...threads import reset_after_fork
from .. import StoreError
from ..live import Attempt
from ..relay import Chunk
from ..rows import fingerprint

if sys.platform == "win32":
    import msvcrt

    # It locks at the file's position, which cannot pass the largest size of a file. Two logs that
    # share a byte only wait for each other.
    _OFFSETS = 2**31 - 1

    def _set_lock(descriptor: int, offset: int, *, held: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _OFFSETS = 2**62

    def _set_lock(descriptor: int, offset: int, *, held: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN, 1, offset)


class _OpenFile(NamedTuple):
    identity: tuple[int, int]
    descriptor: int
    taken: set[int]


class _Process:
    """The lock files that this process has open, which is while it holds a lock in them."""

    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self.files: dict[tuple[int, int], _OpenFile] = {}
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self.mutex = threading.RLock()
        while self.files:  # a child inherits descriptors but no locks
            os.close(self.files.popitem()[1].descriptor)

    def open(self, path: str) -> _OpenFile:
        with contextlib.suppress(FileNotFoundError, KeyError):
            found = os.stat(path)
            return self.files[found.st_dev, found.st_ino]
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        found = os.fstat(descriptor)
        file = _OpenFile((found.st_dev, found.st_ino), descriptor, set())
        return self.files.setdefault(file.identity, file)

    def close_if_unused(self, file: _OpenFile) -> None:
        if not file.taken:
            os.close(self.files.pop(file.identity).descriptor)


_process = _Process()


class FileLocks:
    """The locks that one store object holds. No method waits."""

    def __init__(self, database: Path) -> None:
        self._database = database
        self._path = ""
        self._held: dict[str, _OpenFile] = {}
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._held = {}

    def take(self, id: str) -> bool:
        try:
            if not self._path:
                self._database.parent.mkdir(parents=True, exist_ok=True)
                self._path = f"{os.path.realpath(self._database)}-locks"
            with _process.mutex:
                file = _process.open(self._path)
                try:
                    return self._take_in(file, id)
                finally:
                    _process.close_if_unused(file)
        except OSError as error:
            raise StoreError(
                f"cannot lock in the SQLite store {self._database}: {error}"
            ) from error

    def _take_in(self, file: _OpenFile, id: str) -> bool:
        offset = fingerprint(id) % _OFFSETS
        if offset in file.taken:
            return False
        try:
            _set_lock(file.descriptor, offset, held=True)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                return False
            raise
        file.taken.add(offset)
        self._held[id] = file
        return True

    def release(self, id: str) -> None:
        with _process.mutex:
            if file := self._held.pop(id, None):
                offset = fingerprint(id) % _OFFSETS
                with contextlib.suppress(OSError):
                    _set_lock(file.descriptor, offset, held=False)
                file.taken.remove(offset)
                _process.close_if_unused(file)

    def release_all(self) -> None:
        for id in list(self._held):
            self.release(id)


class FileBoard:
    """A folder with a file for each reply in flight, never synced.

    A file's first line is `NAME BASIS`, and each later one is `START PIECES`. It stays out of the
    database, whose one writer at a time is needed for appends.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._locks = FileLocks(database)

    @cached_property
    def _folder(self) -> str:
        return f"{os.path.realpath(self._database)}-live"

    def _path(self, id: str) -> str:
        return os.path.join(self._folder, _file_name(id))

    def post(self, chunks: Sequence[Chunk]) -> None:
        for chunk in chunks:
            line = f"{chunk.start} {chunk.pieces}\n".encode()
            with self._explaining():
                if chunk.start:
                    with open(self._path(chunk.id), "r+b") as file:
                        if _header(file)[0] == chunk.name:
                            file.seek(0, os.SEEK_END)
                            file.write(line)
                else:
                    with self._create(chunk.id) as new:
                        new.write(f"{chunk.name} {chunk.basis}\n".encode() + line)

    def _create(self, id: str) -> BinaryIO:
        """A new file, as private as the database: a reader of the old one never sees a mixture."""
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._path(id))
        mode = self._database.stat().st_mode & 0o666 if self._database.exists() else 0o600
        while True:
            os.makedirs(self._folder, mode | (mode & 0o444) >> 2, exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # whoever emptied it has just removed it
                return open(self._path(id), "xb", opener=lambda it, flags: os.open(it, flags, mode))

    def summary(self, skip: Collection[str]) -> set[str]:
        found = set()
        for name in self._names().difference(map(_file_name, skip)):
            with self._explaining(), open(os.path.join(self._folder, name), "rb") as file:
                found.add(_header(file)[0])
        return found

    def _names(self) -> set[str]:
        with self._explaining():
            return set(os.listdir(self._folder))
        return set()

    def fetch(self, known: Mapping[str, Attempt | None]) -> Iterator[Chunk]:
        names = self._names()
        for id, attempt in known.items() if names else ():
            if _file_name(id) not in names:
                continue
            with self._explaining(), open(self._path(id), "rb") as file:
                name, basis = _header(file)
                if not name:
                    continue
                if attempt and attempt.name == name and attempt.position:
                    file.seek(attempt.position)
                yield Chunk(id, name, basis, 0, "[]", file.tell())
                for line in file:
                    start, _, pieces = line.decode(errors="replace").partition(" ")
                    if not (start.isdecimal() and pieces.endswith("\n")):  # still being written
                        break
                    yield Chunk(id, name, basis, int(start), pieces, file.tell())

    def erase(self, id: str, name: str, basis: int) -> None:
        with self._explaining():
            with open(self._path(id), "rb") as file:
                found_name, found_basis = _header(file)
            if found_name == name or found_basis <= basis:
                self.remove([id])

    def remove(self, ids: Iterable[str]) -> None:
        for id in ids:
            with self._explaining():
                os.unlink(self._path(id))
        with contextlib.suppress(OSError):  # unless it holds more
            os.rmdir(self._folder)

    def claim(self, name: str) -> None:
        self._locks.take(name)

    def disclaim(self, name: str) -> None:
        self._locks.release(name)

    def is_claimed(self, name: str) -> bool:
        if was_free := self._locks.take(name):
            self._locks.release(name)
        return not was_free

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:  # there is no text, or no longer
            pass
        except OSError as error:
            raise StoreError(f"cannot keep live text beside {self._database}: {error}") from error


@lru_cache(maxsize=16_384)
def _file_name(id: str) -> str:
    return f"{fingerprint(id):x}"


def _header(file: BinaryIO) -> tuple[str, int]:
    """No name, if the line is not whole yet."""
    line = file.readline(100).decode(errors="replace")
    name, _, basis = line.rstrip().partition(" ")
    return (name, int(basis)) if line.endswith("\n") and basis.isdecimal() else ("", 0)
