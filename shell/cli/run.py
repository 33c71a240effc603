"""`turnfold run`: one prompt, one answer."""

import contextlib
import json
import os
import sys
from typing import Any, TextIO

import attrs
import click

from turnfold.adapters.tools import saved_text
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.replies import Reply

from ..api.agent import Agent
from ..errors import LoopError
from ..sync.conversation import Conversation
from . import activity
from .common import default_store, note, unwrap
from .options import Options, shared_options, warn_of_missing_tools
from .plain import PlainOutput

_NOBODY_TO_ASK = "It needs the user's approval, and there is no way to ask for it."


@click.command()
@click.argument("prompt", required=False)
@shared_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and do not stream.")
def run(prompt: str | None, as_json: bool, **chosen: Any) -> None:
    """Answer PROMPT: the answer goes to stdout, and tool calls to stderr.

    A PROMPT of - is read from stdin. With --id and no PROMPT, finish what that conversation has
    left to do. Nothing is saved unless there is a --store, an --id or $TURNFOLD_STORE.
    """
    options, stdout = Options(**chosen), sys.stdout
    if prompt == "-":
        prompt = saved_text.decode(sys.stdin.buffer.read()) if sys.stdin else ""
    if prompt is None and options.id is None:
        raise click.UsageError("give a PROMPT, or - to read it from stdin")
    if prompt is not None and not prompt.strip():
        raise click.UsageError("the prompt is empty")
    with contextlib.redirect_stdout(sys.stderr), options.agent(asks=not options.yes) as agent:
        exchange = _Exchange(agent, options, None if as_json else stdout)
        try:
            reply = exchange.answer(prompt)
        except LoopError as error:
            if as_json:
                failure = {"kind": error.kind, "message": error.message}
                _print_json({"id": exchange.chat.id, "status": "failed", "error": failure}, stdout)
            raise
    if as_json:
        _print_json({"id": exchange.chat.id, **_as_data(reply)}, stdout)
    if reply.pending:
        note(activity.left_pending(reply.pending[0], exchange.chat.id))
        sys.exit(activity.AWAITING_APPROVAL)
    if reply.status == "paused":
        raise click.ClickException("the conversation is paused: run this with no PROMPT to resume")
    if exchange.store is not None and options.id is None:
        note(f"To continue, add --id {exchange.chat.id}")


class _Exchange:
    def __init__(self, agent: Agent, options: Options, stdout: TextIO | None) -> None:
        self._agent, self._options, self._output = agent, options, PlainOutput(stdout)
        self._cannot_write: OSError | None = None
        self.store = options.store
        if self.store is None and (options.id or os.environ.get("TURNFOLD_STORE", "").strip()):
            self.store = default_store()
        self.chat = Conversation(
            agent,
            id=options.id,
            store=self.store,
            on_delta=self._output.on_delta if stdout else None,
            on_progress=self._output.on_progress,
            on_error=self._on_error,
        )

    def answer(self, prompt: str | None) -> Reply:
        with self.chat, self._options.saving_log(self.chat.events, self.store):
            if prompt is None and not self.chat.events():
                raise LoopError("invalid_input", f"there is no conversation {self.chat.id!r}")
            warn_of_missing_tools(self.chat, self._agent)
            try:
                reply = self._see_through(prompt)
                self._output.on_reply(reply)
            finally:
                if self._cannot_write:
                    raise self._cannot_write
                self._output.end_reply()
        return reply

    def _see_through(self, prompt: str | None) -> Reply:
        # An approval may belong to an earlier turn. The key asks again for this prompt's reply.
        chat, key = self.chat, os.urandom(16).hex()
        while True:
            reply = unwrap(chat.resume() if prompt is None else chat.send_message(prompt, key=key))
            self._output.end_reply()
            if not reply.pending:
                return reply
            call = reply.pending[0]
            if self._options.yes:
                unwrap(chat.approve(call.id))
            elif sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
                unwrap(
                    chat.approve(call.id) if _ask(call) else chat.deny(call.id, activity.DECLINED)
                )
            elif self.store is None:
                note(f"Denied {call.name}: there is no terminal to ask on. --yes would approve it.")
                unwrap(chat.deny(call.id, _NOBODY_TO_ASK))
            else:
                return reply

    def _on_error(self, error: LoopError) -> None:
        """A failed turn comes back as a result. Only a callback's failure is news."""
        if isinstance(error.__cause__, OSError) and error.kind == "handler_error":
            self._cannot_write = error.__cause__
            self.chat.cancel()
        elif error.kind == "handler_error":
            note(f"warning: {error.message}")


def _ask(call: ToolCall) -> bool:
    click.echo(activity.approval_request(call), err=True)
    _discard_typed_ahead()
    while True:
        click.echo(activity.approval_question(call), err=True, nl=False)
        line = saved_text.decode(sys.stdin.buffer.readline())
        if not line.endswith("\n"):  # the end of input
            click.echo(err=True)
            return False
        if (verdict := activity.read_verdict(line)) is not None:
            return verdict


def _discard_typed_ahead() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _as_data(reply: Reply) -> dict[str, Any]:
    def calls(made: tuple[ToolCall, ...]) -> list[dict[str, Any]]:
        return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in made]

    return {
        "status": reply.status,
        "content": reply.content,
        "tool_calls": calls(reply.tool_calls),
        "pending": calls(reply.pending),
        "usage": attrs.asdict(reply.usage),
        "model": reply.metadata.get("model"),
    }


def _print_json(data: dict[str, Any], stdout: TextIO) -> None:
    print(json.dumps(data), file=stdout, flush=True)
