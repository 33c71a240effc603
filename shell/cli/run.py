"""`turnfold run`: one prompt, one answer."""

import json
import os
import sys
from functools import reduce
from typing import Any, TextIO

import attrs
import click
from attrs import evolve

from turnfold import Agent, Conversation, LoopError, Progress, Reply, ToolCall
from turnfold.core import CallBackgrounded, State
from turnfold.core.values.exchange import Bill
from turnfold.core.values.text import decode
from turnfold.core.views.replies import reply_of_turn
from turnfold.core.views.status import status_of

from ..errors import or_raise, unwrap
from ..session import session_of
from . import activity, approval
from .activity import Driving, PlainOutput
from .approval import Verdict
from .common import default_store, note
from .options import SETUP, STRANDED, Options, last_setup, shared_options, warn_of_missing_tools

_NOBODY_TO_ASK = "It needs the user's approval, and there is no way to ask for it."


class Exchange:
    """One prompt, seen through its approvals and its calls in the background."""

    def __init__(
        self, agent: Agent, options: Options, store: str | None, stdout: TextIO | None
    ) -> None:
        self._agent, self._options, self._output = agent, options, PlainOutput(stdout)
        self._driving = Driving()
        self._trust = approval.Trust(options)
        self._cannot_write: OSError | None = None
        self.store = store
        self.chat = Conversation(
            agent,
            id=options.id,
            store=self.store,
            compaction=options.compaction(),
            on_delta=self._output.on_delta if stdout else None,
            on_progress=self._on_progress,
            on_message=self._driving.on_message,
            on_error=self._on_error,
        )

    def answer(self, prompt: str | None) -> Reply:
        with self.chat, self._options.saving_log(self.chat.events, self.store):
            if prompt is None and not self.chat.events():
                raise LoopError("invalid_input", f"there is no conversation {self.chat.id!r}")
            warn_of_missing_tools(self.chat, self._agent)
            self._remember_setup()
            try:
                reply = self._answer_in_full(prompt)
                self.chat.close()  # a driver that went on alone may still be calling us back
                self._output.on_reply(reply)
            except KeyboardInterrupt:
                if self._driving.is_ours:
                    self.chat.cancel()
                raise
            finally:
                if self._cannot_write:
                    raise self._cannot_write
                self._output.end_reply()
        return reply

    def _remember_setup(self) -> None:
        if self._options.strands_calls(self._state()):
            unwrap(self.chat.cancel())
            note(STRANDED)
        if self.store is not None and last_setup(self._state()) != self._options.setup:
            self.chat.update_metadata(SETUP, self._options.setup)  # a send will report a failure

    def _answer_in_full(self, prompt: str | None) -> Reply:
        """The end of a call in the background starts a turn, which is part of the answer."""
        start = len(self.chat.events())
        first = self._run_turn(prompt)
        if not any(isinstance(event, CallBackgrounded) for event in self.chat.events()[start:]):
            return first
        while status_of(state := self._state()).has_work:
            self._run_turn(None)
        numbers = range(first.metadata.get("turn", state.turns_begun), state.turns_begun + 1)
        replies = [or_raise(reply_of_turn(state, number)) for number in numbers]
        return reduce(_joined, filter(None, replies))

    def _run_turn(self, prompt: str | None) -> Reply:
        # An approval may belong to an earlier turn. The key asks again for this prompt's reply.
        chat, key = self.chat, os.urandom(16).hex()
        while True:
            reply = unwrap(chat.resume() if prompt is None else chat.send_message(prompt, key=key))
            if not reply.pending or (verdict := self._verdict(call := reply.pending[0])) is None:
                return reply
            unwrap(
                chat.approve(call.id) if verdict.approves else chat.deny(call.id, verdict.reason)
            )

    def _verdict(self, call: ToolCall) -> Verdict | None:
        """None leaves the call for a later run."""
        if self._trust.covers(call, self._state()):
            return Verdict(True)
        self._output.end_reply()
        if sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
            verdict = _ask(call, approval.request(call, self._state(), self._options.folder))
            self._trust.learn(call, self._state(), verdict)
            return verdict
        if self.store is None:
            why = call.warning or "--yes would approve it."
            note(f"Denied {call.name}: there is no terminal to ask on. {why}")
            return Verdict(False, reason=_NOBODY_TO_ASK)
        return None

    def _state(self) -> State:
        state: State = session_of(self.chat).state
        return state

    def _on_progress(self, progress: Progress) -> None:
        self._driving.on_progress(progress)
        self._output.on_progress(progress)

    def _on_error(self, error: LoopError) -> None:
        """A failed turn comes back as a result. Only a callback's failure is news."""
        if isinstance(error.__cause__, OSError) and error.kind == "handler_error":
            self._cannot_write = error.__cause__
            self.chat.cancel()
        elif error.kind == "handler_error":
            note(f"warning: {error.message}")


def _joined(earlier: Reply, later: Reply) -> Reply:
    """The later answer, with the calls and the bill of both."""
    bill = Bill(earlier.usage, earlier.cost).plus(later.usage, later.cost)
    calls = earlier.tool_calls + later.tool_calls
    return evolve(later, tool_calls=calls, usage=bill.usage, cost=bill.cost)


def _ask(call: ToolCall, request: str) -> Verdict:
    click.echo(request, err=True)
    _discard_typed_ahead()
    while True:
        click.echo(approval.question(call), err=True, nl=False)
        line = decode(sys.stdin.buffer.readline())
        if not line.endswith("\n"):  # the end of input
            click.echo(err=True)
            return Verdict(False)
        if (verdict := approval.read_verdict(line)) is not None:
            return verdict


def _discard_typed_ahead() -> None:
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


@click.command()
@click.argument("prompt", required=False)
@shared_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and not the answer.")
def run(prompt: str | None, as_json: bool, **chosen: Any) -> None:
    """Answer PROMPT: the answer goes to stdout, and tool calls to stderr.

    A PROMPT of - is read from stdin. With --id and no PROMPT, finish what that conversation has
    left to do. Nothing is saved unless there is a --store, an --id or $TURNFOLD_STORE.
    """
    options, stdout = Options(**chosen), sys.stdout
    if prompt == "-":
        prompt = decode(sys.stdin.buffer.read()) if sys.stdin else ""
    if prompt is None and options.id is None:
        raise click.UsageError("give a PROMPT, or - to read it from stdin")
    if prompt is not None and not prompt.strip():
        raise click.UsageError("the prompt is empty")
    store = options.store
    if store is None and (options.id or os.environ.get("TURNFOLD_STORE", "").strip()):
        store = default_store()
    options = options.continuing(store)
    with options.agent_on_console() as agent:
        if options.yes and options.obstacle:
            note(f"warning: {options.confinement}")
        exchange = Exchange(agent, options, store, None if as_json else stdout)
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
    if reply.deferred and exchange.store is None:
        raise click.ClickException(
            f"{reply.deferred[0].name} is waiting for a result that cannot come, as nothing is "
            "saved: give --store or --id"
        )
    if reply.deferred:
        note(activity.left_waiting(reply.deferred[0], exchange.chat.id))
        sys.exit(activity.AWAITING_RESULT)
    if reply.status == "paused":
        raise click.ClickException("the conversation is paused: run this with no PROMPT to resume")
    if exchange.store is not None and options.id is None:
        note(f"To continue, add --id {exchange.chat.id}")


def _as_data(reply: Reply) -> dict[str, Any]:
    def calls(made: tuple[ToolCall, ...]) -> list[dict[str, Any]]:
        return [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in made]

    return {
        "status": reply.status,
        "content": reply.content,
        "tool_calls": calls(reply.tool_calls),
        "pending": [
            data | {"checked_arguments": call.checked_arguments}
            for data, call in zip(calls(reply.pending), reply.pending, strict=True)
        ],
        "deferred": calls(reply.deferred),
        "usage": attrs.asdict(reply.usage),
        "cost": None if reply.cost is None else float(reply.cost),
        "model": reply.metadata.get("model"),
    }


def _print_json(data: dict[str, Any], stdout: TextIO) -> None:
    print(json.dumps(data), file=stdout, flush=True)
