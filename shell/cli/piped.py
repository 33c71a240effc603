"""A chat with no terminal: a message a line on stdin, and answers on stdout.

What comes down a pipe may be anyone's text, so no line is a command or a verdict.
"""

import asyncio
import codecs
import contextlib
import sys
import threading
from collections.abc import Iterator

from turnfold.adapters.tools import saved_text
from turnfold.core.values.messages import Message, ToolCall

from ..errors import LoopError
from .activity import notice_line
from .common import note
from .plain import PlainOutput
from .session import Session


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
