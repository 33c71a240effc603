"""`turnfold chat`: a long-lived agent in the terminal."""

import asyncio
import codecs
import contextlib
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from typing import Any, TextIO

import click
from attrs import evolve

from turnfold import Agent, LoopError, Message, ToolCall
from turnfold.core.values.text import decode

from .activity import (
    AWAITING_APPROVAL,
    AWAITING_RESULT,
    PlainOutput,
    left_pending,
    left_waiting,
    notice_line,
)
from .common import default_store, note
from .live_chat import Frontend, LiveChat, latest_chat_file
from .options import Options, shared_options, stored_state, warn_of_missing_tools


@click.command()
@shared_options
@click.option(
    "--continue", "-c", "latest", is_flag=True, help="Go on with this folder's latest chat."
)
def chat(latest: bool, **chosen: Any) -> None:
    """Talk with an agent. The conversation is saved, and --continue or --id goes on with it.

    Type while the agent works, to steer it. Esc interrupts the turn, Ctrl-D finishes what is queued
    and leaves, and /help lists the commands. With no terminal, each line of stdin is a message.
    """
    options, stdout = Options(**chosen), sys.stdout
    store = default_store() if options.store is None else options.store
    if latest:
        options = evolve(options, id=_latest_chat(options, store))
    options = options.continuing(store)
    with options.agent_on_console() as agent:
        sys.exit(asyncio.run(_converse(agent, options, store, stdout)))


def _latest_chat(options: Options, store: str) -> str:
    if options.id is not None:
        raise click.UsageError("give --continue or --id, not both")
    with contextlib.suppress(FileNotFoundError):
        id = latest_chat_file(store, options.folder).read_text(encoding="utf-8")
        if id and stored_state(id, store).seq:
            return id
    raise click.ClickException(f"{options.folder} has no chat to continue: see `turnfold list`")


async def _converse(agent: Agent, options: Options, store: str, stdout: TextIO) -> int:
    """Give the exit code."""
    frontend = _frontend(stdout)
    async with LiveChat(agent, frontend, options, store) as session:
        with options.saving_log(lambda: session.chat.events(), store):  # /model replaces `chat`
            warn_of_missing_tools(session.chat, agent)
            await session.run()
    state, id = session.state, session.chat.id
    if state.pending_approvals:
        note(left_pending(state.pending_approvals[0], id))
        return AWAITING_APPROVAL
    if state.deferred_calls:
        note(left_waiting(state.deferred_calls[0], id))
        return AWAITING_RESULT
    if state.paused:
        note("The conversation is paused. What you sent is kept until it is resumed.")
    if state.seq and options.id is None:
        note(f"To continue, add --id {shlex.quote(id)}")
    return 1 if session.follower.has_failed and isinstance(frontend, Piped) else 0


def _frontend(stdout: TextIO) -> Frontend:
    is_terminal = sys.stdin and sys.stdin.isatty() and stdout.isatty()
    if not is_terminal or os.environ.get("TERM") in ("dumb", "unknown"):
        return Piped(stdout)
    from .terminal import Terminal

    return Terminal(stdout)


class Piped(PlainOutput):
    """A chat with no terminal: a message a line on stdin, and answers on stdout.

    What comes down a pipe may be anyone's text, so no line is a command or a verdict.
    """

    async def serve(self, session: LiveChat) -> None:
        loop = asyncio.get_running_loop()

        def send(line: str) -> None:
            session.tasks.start_action(session.queue(line))

        def read() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed
                try:
                    for line in filter(str.strip, _lines()):
                        loop.call_soon_threadsafe(send, line)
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
        self.next_reply()
        note(f"error: {error.message}")


def _lines() -> Iterator[str]:
    if sys.stdin is None:
        return
    # A reader of our own: at exit, Python aborts if a thread is still inside sys.stdin.
    with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
        for data in stdin:
            # A file is read as one text. So is UTF-16, whose lines do not end at a byte of 10.
            if stdin.seekable() or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                data += stdin.read()
            yield from decode(data).split("\n")
