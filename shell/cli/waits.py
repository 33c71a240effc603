"""The commands for calls that wait: `approvals`, `approve`, `deny`, `resolve` and `signal`.

They need no agent. Each stores its input and returns, and whoever drives next goes on from there.
"""

import sys
from collections.abc import Awaitable, Callable
from typing import Any

import click
from returns.result import Result

from turnfold.adapters.stores import IndexedStore
from turnfold.core.values.jsontext import clean, parse
from turnfold.core.values.messages import ToolCall
from turnfold.core.values.text import decode

from ..conversation import AsyncRemoteConversation, without_waiting
from ..errors import LoopError, unwrap
from ..session import session_of
from ..terminal_text import exactly, one_line, table
from .common import (
    F,
    chosen_queue,
    describe,
    exists,
    is_store_named,
    no_such_log,
    note,
    store_option,
    temporal_options,
    use_existing,
)


def _not_empty(_: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and (not text or text != clean(text)):
        raise click.BadParameter("it must be text, and not empty", param=parameter)
    return text


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        if text is not None and not isinstance(value := parse(text), dict):
            raise ValueError(f"it is a {type(value).__name__}")
        return None if text is None else value
    except ValueError as error:
        raise click.BadParameter(f"it must be a JSON object: {error}") from error


def _on_a_call(command: F) -> F:
    id, call_id = click.argument("id", callback=_not_empty), click.argument("call_id")
    return id(call_id(command))


_by_option = click.option("--by", metavar="NAME", callback=_not_empty, help="Who has decided.")


@click.command()
@click.argument("id", required=False, callback=_not_empty)
@click.option("--user", metavar="ID", help="Only this user's conversations.")
@store_option
def approvals(id: str | None, user: str | None, store: str) -> None:
    """List the calls that await approval, in one conversation or all, as they would run."""
    rows: list[tuple[str, ...]] = []
    unreadable: list[str] = []

    async def gather(opened: IndexedStore) -> None:
        if id is not None:
            rows.extend(_rows(await _existing(id, store=opened, user_id=user or None)))
            return
        for info in await opened.list_logs(user_id=user, status="awaiting_approval"):
            try:
                async with AsyncRemoteConversation(id=info.id, store=opened) as chat:
                    rows.extend(_rows(chat))
            except LoopError as error:  # which must not hide the rest
                unreadable.append(describe(error))

    if id is not None or is_store_named() or exists(store):
        use_existing(store, gather)
    if rows:
        click.echo(table(("ID", "CALL", "USER", "TOOL", "ARGUMENTS"), rows))
    if unreadable:
        raise click.ClickException("; ".join(unreadable))
    if not rows:
        note("No call awaits approval.")


def _rows(chat: AsyncRemoteConversation) -> list[tuple[str, ...]]:
    id, user = chat.id, session_of(chat).state.setup.user_id or "-"
    return [
        (*map(one_line, (id, call.id, user, call.name)), exactly(call.checked_arguments))
        for call in chat.pending_approvals()
    ]


@click.command()
@_on_a_call
@_by_option
@click.option(
    "--arguments",
    metavar="JSON",
    callback=_json_object,
    help="Run it with these arguments instead.",
)
@store_option
@temporal_options
def approve(id: str, call_id: str, by: str | None, arguments: Any, **place: Any) -> None:
    """Let a call of the conversation ID run."""
    call = _store_input(
        id, call_id, lambda it: it.approve(call_id, by=by, arguments=arguments), **place
    )
    if call is None:
        click.echo(f"{one_line(call_id)} was already approved.")
    else:
        given = call.checked_arguments if arguments is None else arguments
        click.echo(f"Approved {one_line(call.name)} {exactly(given)}")


@click.command()
@_on_a_call
@_by_option
@click.option("--reason", metavar="TEXT", default="", help="What the model is told.")
@store_option
@temporal_options
def deny(id: str, call_id: str, by: str | None, reason: str, **place: Any) -> None:
    """Refuse a call of the conversation ID."""
    call = _store_input(id, call_id, lambda it: it.deny(call_id, reason, by=by), **place)
    if call is None:
        click.echo(f"{one_line(call_id)} was already denied.")
    else:
        click.echo(f"Denied {one_line(call.name)} {exactly(call.checked_arguments)}")


@click.command()
@_on_a_call
@click.argument("result")
@click.option("--error", "is_error", is_flag=True, help="The call has failed, and RESULT says why.")
@store_option
@temporal_options
def resolve(id: str, call_id: str, result: str, is_error: bool, **place: Any) -> None:
    """Give a deferred call of the conversation ID its RESULT: any text, or - to read stdin."""
    text = decode(sys.stdin.buffer.read()).rstrip("\n") if result == "-" else result
    _store_input(id, call_id, lambda it: it.resolve(call_id, text, is_error=is_error), **place)
    click.echo(f"Resolved {one_line(call_id)}.")


@click.command()
@click.argument("id", callback=_not_empty)
@click.argument("name", callback=_not_empty)
@click.argument("value", metavar="[JSON]", default="null")
@click.option("--key", callback=_not_empty, help="A second signal of this name and key is dropped.")
@store_option
@temporal_options
def signal(id: str, name: str, value: str, key: str | None, **place: Any) -> None:
    """Give the workflow of the conversation ID the signal NAME."""
    try:
        data = parse(value)
    except ValueError as error:
        hint = "text needs its quotes, as in '\"dented\"'"
        raise click.UsageError(f"the value is not JSON ({error}); {hint}") from error
    _store_input(id, "", lambda chat: chat.signal(name, data, key=key), **place)
    click.echo(f"Signalled {one_line(name)}.")


def _store_input(
    id: str,
    call_id: str,
    act: Callable[[AsyncRemoteConversation], Awaitable[Result[Any, LoopError]]],
    store: str,
    temporal: str | None,
    task_queue: str,
) -> ToolCall | None:
    """Gives the call, if it awaited approval until now."""
    chosen_queue(temporal, task_queue)  # which refuses bad options in the command line's words

    async def run(opened: IndexedStore) -> ToolCall | None:
        chat = await _existing(id, store=opened, temporal=temporal, task_queue=task_queue)
        pending = chat.pending_approvals()
        unwrap(await act(without_waiting(chat)))
        return next((call for call in pending if call.id == call_id), None)

    return use_existing(store, run)


async def _existing(id: str, **options: Any) -> AsyncRemoteConversation:
    chat = AsyncRemoteConversation(id=id, **options)
    unwrap(await chat.refresh())
    if not session_of(chat).state.seq:
        raise no_such_log(id)
    return chat
