"""`view`, `create_file` and `str_replace`. Their docstrings are what the model reads."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Annotated, TypeVar

from attrs import frozen
from msgspec import Meta
from returns.result import Failure, Result, Success

from turnfold.core.values.messages import Image

from ..saved_text import decode
from .files import MAX_LISTED, listing, read, write
from .paths import Refused, Unfit, Workspace

T = TypeVar("T")

_Path = Annotated[str, "Absolute, or relative to the working directory."]
_Range = Annotated[
    Annotated[list[int], Meta(min_length=2, max_length=2)] | None,
    "The first and last line to show, counted from 1. A last line of -1 means the end.",
]
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


@frozen
class FileTools:
    _workspace: Workspace

    def view(self, path: _Path, view_range: _Range = None) -> Result[str | Image, str]:
        """Show a text file with line numbers, a picture, or a folder two levels deep."""

        def show() -> str | Image:
            target = self._workspace.readable_path(path)
            if target.is_dir():
                names = list(islice(listing(target, levels=2), MAX_LISTED + 1))
                names[MAX_LISTED:] = ["[more are not shown]"] * (len(names) > MAX_LISTED)
                return "\n".join([f"{self._workspace.shown(target)}/", *names])
            data = read(target)
            if target.suffix.lower() in _PICTURES and data:
                with suppress(ValueError):  # it is not what its name says
                    return Image(data)
            return _numbered(decode(data), view_range)

        return _attempt(path, show)

    def create_file(self, path: _Path, file_text: str) -> Result[str, str]:
        """Write a file, making its folders. An existing file is replaced."""

        def create() -> str:
            write(target := self._workspace.writable_path(path), file_text.encode())
            return f"Wrote {self._workspace.shown(target)}"

        return _attempt(path, create)

    def str_replace(self, path: _Path, old_str: str, new_str: str) -> Result[str, str]:
        """Replace old_str, which must occur exactly once in the file, with new_str."""

        def edit() -> str:
            target = self._workspace.writable_path(path)
            write(target, lambda data: _replace_once(data, old_str.encode(), new_str.encode()))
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


def _replace_once(data: bytes, old: bytes, new: bytes) -> bytes:
    """Works on bytes, so that the rest of the file stays exactly as it was saved."""
    if not old:
        raise Refused("old_str is empty")
    if 0 < data.count(b"\r\n") == data.count(b"\n"):  # `view` showed these line ends as "\n"
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    first = data.find(old)
    if first < 0:
        raise Refused("old_str is not in the file: it must match exactly, with no line numbers")
    if data.find(old, first + 1) >= 0:
        times = max(data.count(old), 2)  # `count` misses a match that overlaps another
        raise Refused(f"old_str occurs {times} times: add the text round it until it is unique")
    return data.replace(old, new)
