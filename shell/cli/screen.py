"""What a terminal chat makes of the conversation: its transcript, and calls' live output."""

import asyncio
import contextlib
import io
from collections.abc import Callable, Collection
from typing import TextIO

from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Message
from turnfold.core.views.progress import Progress

from ..errors import LoopError
from . import activity
from .common import one_line
from .transcript import Transcript

_LIVE_LINES, _LIVE_CHARACTERS = 8, 4_000  # of a running call's output
_CANNOT_RETRY = ("store_error", "conflict", "invalid_input", "lock_lost")


class Screen:
    def __init__(self, stdout: TextIO, redraw: Callable[[], None]) -> None:
        self.transcript, self._redraw = Transcript(stdout), redraw
        self._output: dict[str, tuple[str, str | None]] = {}  # by call: its end, and its subagent

    def on_input(self, message: Message) -> None:
        self.transcript.add_input(message)
        self._redraw()

    def on_delta(self, delta: Delta) -> None:
        if delta.type == "text":
            self.transcript.add_reply(delta.text)
        elif delta.type == "reset":
            self.transcript.discard_reply()
        self._redraw()

    def next_reply(self) -> None:
        self.transcript.end_reply()
        self._redraw()

    def on_progress(self, progress: Progress) -> None:
        about = progress.metadata
        if activity.is_output(progress):
            text = self._output.get(about["call_id"], ("",))[0] + activity.output_text(progress)
            self._output[about["call_id"]] = text[-_LIVE_CHARACTERS:], about.get("subagent")
        elif line := activity.progress_line(progress):
            self.note(line, "red" if about.get("is_error") else "dim")

    def on_answer(self, text: str) -> None:
        if not text.strip():
            self.note("(no answer)")

    def on_error(self, error: LoopError) -> None:
        self.transcript.end_reply()
        if error.kind == "cancelled":
            self.note("Cancelled.", "yellow")
        else:
            self.note(f"error: {one_line(error.message)}", "red")
            if error.kind not in _CANNOT_RETRY:
                self.note("/retry tries again.")

    def note(self, text: str, style: str = "dim") -> None:
        self.transcript.add_line(text, style)
        self._redraw()

    def live_output(self, running: Collection[str]) -> list[str]:
        """The last lines that these calls have shown. A call's result takes their place."""
        self._output = {id: each for id, each in self._output.items() if id in running}
        return [
            activity.labelled(activity.output_line(line.rstrip("\r").rpartition("\r")[2]), subagent)
            for text, subagent in self._output.values()
            for line in text.removesuffix("\n").split("\n")[-_LIVE_LINES:]
        ]


class StrayOutput(io.StringIO):
    """What tools and libraries print, from any thread, shown a line at a time."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show, self._loop, self._partial = show, asyncio.get_running_loop(), ""

    def write(self, text: str) -> int:
        if not isinstance(text, str):  # click tries bytes, to see what kind of stream this is
            raise TypeError(f"write() takes str, not {type(text).__name__}")
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._collect, text)
        return len(text)

    def _collect(self, text: str) -> None:
        lines, _, self._partial = (self._partial + text).rpartition("\n")
        if lines:
            self._show(lines)
