"""Drivers' locks: one byte each, at the hash of the log's id, in an empty file beside the store.

The system frees them when their process dies. POSIX locks belong to the process, not to the
descriptor, and closing any descriptor of a file drops them all. So the process opens each file
once, however it is named, and keeps its own record of who holds what.
"""

import contextlib
import errno
import os
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from .. import StoreError
from ..forks import reset_after_fork
from ..rows import fingerprint

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, *, held: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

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
        offset = fingerprint(id)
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
                offset = fingerprint(id)
                with contextlib.suppress(OSError):
                    _set_lock(file.descriptor, offset, held=False)
                file.taken.remove(offset)
                _process.close_if_unused(file)

    def release_all(self) -> None:
        for id in list(self._held):
            self.release(id)
