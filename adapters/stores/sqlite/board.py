"""Live text in plain files beside the store, one for each reply in flight, never synced.

A file's first line is `NAME BASIS`, and each later one is `START PIECES`. It stays out of the
database, whose one writer at a time is needed for appends.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from .. import StoreError
from ..live import Attempt
from ..relay import Chunk
from ..rows import fingerprint
from .locks import FileLocks


class FileBoard:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._locks = FileLocks(database)

    @cached_property
    def _prefix(self) -> str:
        return f"{os.path.realpath(self._database)}-live-"

    def _path(self, id: str) -> str:
        return f"{self._prefix}{fingerprint(id):x}"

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
        self.remove([id])
        mode = self._database.stat().st_mode & 0o666 if self._database.exists() else 0o600
        return open(self._path(id), "xb", opener=lambda path, flags: os.open(path, flags, mode))

    def fetch(self, known: Mapping[str, Attempt | None]) -> Iterator[Chunk]:
        for id, attempt in known.items():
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


def _header(file: BinaryIO) -> tuple[str, int]:
    """No name, if the line is not whole yet."""
    line = file.readline(100).decode(errors="replace")
    name, _, basis = line.rstrip().partition(" ")
    return (name, int(basis)) if line.endswith("\n") and basis.isdecimal() else ("", 0)
