"""`turnfold run`: one prompt, one answer."""

import json
import sys
from typing import Any, TextIO

import attrs
import click

from turnfold.adapters.tools import saved_text
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.replies import Reply

from ..errors import LoopError
from . import activity
from .common import note
from .exchange import Exchange
from .options import Options, shared_options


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
    with options.agent_on_console() as agent:
        exchange = Exchange(agent, options, None if as_json else stdout)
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
