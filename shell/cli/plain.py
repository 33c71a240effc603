"""Output with no cursor movement: the model's words on stdout, and all the rest on stderr."""

import asyncio
import codecs
import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import TextIO

import click
from attrs import evolve

from turnfold.core.values import text as saved_text
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Message, ToolCall
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..errors import LoopError
from ..terminal_text import safe
from .activity import (
    DISCARDED,
    is_output,
    labelled,
    notice_line,
    output_line,
    output_text,
    progress_line,
)
from .common import note
from .session import Session

_MOST_REMEMBERED = 100_000  # characters of a running call's output


class _ProgressLines:
    """A running call's output in whole lines, and then its result without what those have shown."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}  # by the call's id
        self._unfinished: dict[str, str] = {}

    def of(self, progress: Progress) -> str | None:
        about = progress.metadata
        if is_output(progress):
            return self._of_output(about["call_id"], output_text(progress), about.get("subagent"))
        if progress.type == "tool_result":
            self._unfinished.pop(about["call_id"], None)
            shown, result = self._shown.pop(about["call_id"], "").strip(), about["result"]
            if shown and f"{result.strip()}\n".startswith(f"{shown}\n"):
                rest = result.strip().removeprefix(shown)
                progress = evolve(progress, metadata={**about, "result": rest})
        return progress_line(progress)

    def _of_output(self, id: str, text: str, subagent: str | None) -> str | None:
        lines, newline, rest = (self._unfinished.get(id, "") + text).rpartition("\n")
        self._unfinished[id] = rest[:_MOST_REMEMBERED]
        if not newline:
            return None
        self._shown[id] = (self._shown.get(id, "") + lines + newline)[:_MOST_REMEMBERED]
        return labelled("\n".join(map(output_line, lines.split("\n"))), subagent)


class PlainOutput:
    def __init__(self, stdout: TextIO | None) -> None:
        """With no `stdout`, only progress is shown."""
        self._stdout = stdout
        self._lines = _ProgressLines()
        self._line_is_open = False
        self._said: list[str] = []  # by the latest attempt at a reply
        self._ahead = ""  # written by an attempt that failed, and not yet said again
        self._held = ""  # a carriage return, until we know whether a newline follows

    def on_delta(self, delta: Delta) -> None:
        if self._stdout is None:
            return
        if delta.type == "text":
            self._say(delta.text)
        elif delta.type == "reset":
            self._ahead, self._said = "".join(self._said) + self._ahead, []

    def on_progress(self, progress: Progress) -> None:
        is_subagents = "subagent" in progress.metadata
        if progress.type == "thinking" and not is_subagents:
            self.next_reply()
        elif lines := self._lines.of(progress):
            # A pipe's line stays open for a retry to carry on, and through news of the background.
            follows_reply = progress.type == "tool_execution" and not is_subagents
            if follows_reply or (self._stdout and self._stdout.isatty()):
                self.end_reply()
            click.echo(lines, err=True)

    def on_reply(self, reply: Reply) -> None:
        if self._stdout and not self._said and reply.status == "done":  # it was not streamed to us
            self._say(reply.content)
        self.end_reply()
        self._said = []

    def next_reply(self) -> None:
        """What comes next is from another call of the model."""
        if self._said:
            self.end_reply()
        self._said = []

    def end_reply(self) -> None:
        if self._ahead:
            self._start_again()
        self._end_line()

    def _say(self, text: str) -> None:
        """What is written cannot be taken back, but a retry that repeats it can carry on."""
        shared = min(len(text), len(self._ahead))
        if text[:shared] == self._ahead[:shared]:
            self._ahead = self._ahead[shared:]
            self._write(text[shared:])
        else:
            self._start_again()
            self._write(text)
        self._said.append(text)

    def _start_again(self) -> None:
        self._ahead = ""
        self._end_line()
        note(DISCARDED)
        self._write("".join(self._said))

    def _end_line(self) -> None:
        if self._line_is_open:
            self._write("\n")

    def _write(self, text: str) -> None:
        if self._stdout is None or not text:
            return
        text, self._held = self._held + text, "\r" if text.endswith("\r") else ""
        self._line_is_open = not text.endswith("\n")
        try:
            self._stdout.write(safe(text.removesuffix("\r")))
            self._stdout.flush()
        except OSError:
            self._stdout = None  # a closed pipe or a full disk is reported once
            raise


# A chat with no terminal: a message a line on stdin, and answers on stdout.
#
# What comes down a pipe may be anyone's text, so no line is a command or a verdict.


class Piped(PlainOutput):
    async def serve(self, session: Session) -> None:
        loop = asyncio.get_running_loop()

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                try:
                    for line in filter(str.strip, _lines()):
                        loop.call_soon_threadsafe(session.queue, line)
                finally:
                    loop.call_soon_threadsafe(session.leave)

        # A daemon, since a read cannot be cancelled and must not hold up the exit.
        threading.Thread(target=read, name="turnfold-stdin", daemon=True).start()
        try:
            await asyncio.Future()
        finally:
            self.end_reply()

    async def ask(self, call: ToolCall, request: str) -> None:
        """No line of input is an answer: whoever wrote it had not seen the call."""
        self.end_reply()
        note(f"{call.name} needs approval, and there is no terminal to ask on.")

    def on_input(self, message: Message) -> None:
        if message.source is not None:
            note(notice_line(message.text))

    def on_answer(self, text: str) -> None:
        self.end_reply()

    def on_error(self, error: LoopError) -> None:
        self.end_reply()
        self.next_reply()
        note(f"error: {error.message}")


def _lines() -> Iterator[str]:
    if sys.stdin is None:
        return
    # A reader of our own: at exit, Python aborts if a thread is still inside sys.stdin.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
        for data in stdin:
            if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                data += stdin.read()  # its lines do not end at a byte of 10
            yield from saved_text.decode(data).split("\n")
