"""`view`, `create_file` and `str_replace`. A model reads their docstrings."""

import codecs
import hashlib
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeVar

import platformdirs
from attrs import evolve, frozen
from msgspec import Meta
from returns.result import Failure, Result, Success

from turnfold.core.values.messages import Image
from turnfold.core.values.text import LINE_END, decode, encoding_of

from ...executors.output import as_shown
from ...stores.in_memory import MemoryStore
from .. import ToolContext
from .files import MAX_LISTED, Refused, Unfit, Workspace, listing, read, write

T = TypeVar("T")

_Path = Annotated[str, "Absolute, or relative to the working directory."]
_Range = Annotated[
    Annotated[list[int], Meta(min_length=2, max_length=2)] | None,
    "The first and last line to show, counted from 1. A last line of -1 means the end.",
]
_REMEMBERED_SECONDS = 30 * 86_400


class Seen:
    """What each file held when the model of one conversation last looked at it, or wrote it.

    A stored conversation may wait for an approval and go on in another process. So its notes are
    also kept in the user's cache folder, which is on the same machine as the files.
    """

    def __init__(self, context: ToolContext) -> None:
        self._id, self._notes = context.conversation_id, dict[Path, str]()
        self._folder: Path | None = None
        if context._store is not None and not isinstance(context._store, MemoryStore):
            self._folder = platformdirs.user_cache_path("turnfold") / "seen"
            with suppress(OSError):
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                for note in self._folder.iterdir():
                    if note.stat().st_mtime < time.time() - _REMEMBERED_SECONDS:
                        note.unlink()

    def note(self, path: Path, data: bytes) -> None:
        self._notes[path] = _digest(data)
        if file := self._file(path):
            with suppress(OSError):
                file.write_text(self._notes[path])

    def has_changed(self, path: Path, data: bytes) -> bool:
        noted = self._notes.get(path)
        if file := self._file(path):
            with suppress(OSError):
                noted = file.read_text()
        return noted not in (None, _digest(data))

    def _file(self, path: Path) -> Path | None:
        return self._folder and self._folder / _digest(ascii((self._id, str(path))).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


@frozen
class FileTools:
    _workspace: Workspace
    _seen: Callable[[ToolContext], Seen]
    _outputs: Callable[[ToolContext], tuple[Path, ...]]  # of the conversation's own commands

    def view(
        self, path: _Path, context: ToolContext, view_range: _Range = None
    ) -> Result[str | Image, str]:
        """Show a text file with line numbers, a picture, or a folder two levels deep."""

        def show() -> str | Image:
            outputs = self._outputs(context)
            workspace = evolve(self._workspace, read_only=self._workspace.read_only + outputs)
            target = workspace.readable_path(path)
            if target.is_dir():
                names = list(islice(listing(target, levels=2), MAX_LISTED + 1))
                names[MAX_LISTED:] = ["[more are not shown]"] * (len(names) > MAX_LISTED)
                return "\n".join([f"{workspace.shown(target)}/", *names])
            self._seen(context).note(target, data := read(target))
            if data:
                with suppress(ValueError):  # it is no picture
                    return Image(data)
            is_output = target.parent in outputs  # which we wrote, as UTF-8
            text = as_shown(data.decode(errors="replace")) if is_output else decode(data)
            return _numbered(text, view_range)

        return _attempt(path, show)

    def create_file(self, path: _Path, file_text: str, context: ToolContext) -> Result[str, str]:
        """Write a file, making its folders. An existing file is replaced."""

        def create() -> str:
            target, seen = self._workspace.writable_path(path), self._seen(context)

            def content(present: bytes | None) -> bytes:
                if present is not None and seen.has_changed(target, present):
                    raise Refused(f"{path} has changed since you last saw it: view it again first")
                return rewritten(present, file_text)

            seen.note(target, write(target, content, create=True))
            return f"Wrote {self._workspace.shown(target)}"

        return _attempt(path, create)

    def str_replace(
        self, path: _Path, old_str: str, new_str: str, context: ToolContext
    ) -> Result[str, str]:
        """Replace old_str, which must occur exactly once in the file, with new_str."""

        def edit() -> str:
            target, seen = self._workspace.writable_path(path), self._seen(context)
            was_known = False

            def content(present: bytes | None) -> bytes:
                nonlocal was_known
                was_known = not seen.has_changed(target, present or b"")
                return replaced_once(present or b"", old_str, new_str)

            data = write(target, content)
            if was_known:  # or else it still holds a change that the model has not seen
                seen.note(target, data)
            return f"Edited {self._workspace.shown(target)}"

        return _attempt(path, edit)


def _attempt(path: str, action: Callable[[], T]) -> Result[T, str]:
    try:
        return Success(action())
    except Refused as refusal:
        return Failure(str(refusal))
    except Unfit as kind:
        return Failure(f"{path} is {kind}")
    except OSError as error:
        return Failure(f"{path}: {error.strerror}")


def _numbered(text: str, view_range: list[int] | None) -> str:
    if "\0" in text:
        raise Refused("this is a binary file: use bash_tool on it")
    if not text:
        return "(empty file)"
    lines = text.removesuffix("\n").split("\n")
    first, last = view_range or (1, -1)
    if not 1 <= first <= len(lines) or (last != -1 and last < first):
        raise Refused(f"view_range {view_range} does not fit: the lines are 1 to {len(lines)}")
    shown = lines[first - 1 : None if last == -1 else last]
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(shown, first))


def replaced_once(data: bytes, old: str, new: str) -> bytes:
    """`old` is matched as `view` showed it. Every byte outside it stays as it was saved."""
    if not old:
        raise Refused("old_str is empty")
    codec, saved = _saved_text(data)
    shown, old = LINE_END.sub("\n", saved), LINE_END.sub("\n", old)
    first = shown.find(old)
    if first < 0:
        raise Refused("old_str is not in the file: it must match exactly, with no line numbers")
    if shown.find(old, first + 1) >= 0:
        times = max(shown.count(old), 2)  # `count` misses a match that overlaps another
        raise Refused(f"old_str occurs {times} times: add the text round it until it is unique")
    start, end = (
        len(saved[: _saved_index(saved, index)].encode(codec, "surrogateescape"))
        for index in (first, first + len(old))
    )
    return data[:start] + _encoded(new, codec, saved) + data[end:]


def rewritten(data: bytes | None, text: str) -> bytes:
    """`text` in the encoding, and with the mark and the line ends, of the file that it replaces."""
    if not data or encoding_of(data) is None:
        return text.encode()
    codec, saved = _saved_text(data)
    mark = "\ufeff" if saved.startswith("\ufeff") else ""
    return _encoded(mark + text.removeprefix(mark), codec, saved)


def _saved_text(data: bytes) -> tuple[str, str]:
    """A codec that neither adds nor drops a byte order mark, and the text that it reads."""
    codec = codecs.lookup(encoding_of(data) or "utf-8").name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        codec += "-le" if data.startswith(codecs.BOM_LE) else "-be"
    elif data.isascii() and not codec.startswith("utf"):  # it has no encoding of its own yet
        codec = "utf-8"
    try:
        return codec, data.decode(codec, "surrogateescape")
    except UnicodeError:
        raise Unfit(f"damaged {codec} text: use bash_tool on it") from None


def _saved_index(saved: str, shown_index: int) -> int:
    index = shown_index
    for line_end in LINE_END.finditer(saved):
        if line_end.start() >= index:
            break
        index += len(line_end[0]) - 1
    return index


def _encoded(text: str, codec: str, saved: str) -> bytes:
    """With the line end that `saved` mostly has. Where that is "\\n", any other is meant."""
    usual = Counter(LINE_END.findall(saved)).most_common(1)
    if usual and usual[0][0] != "\n":
        text = LINE_END.sub(usual[0][0], text)
    try:
        return text.encode(codec)
    except UnicodeEncodeError as error:
        raise Refused(
            f"the file is saved as {codec}, which has no {text[error.start]!r}: "
            "write that in another way, or first convert the file with iconv"
        ) from None
