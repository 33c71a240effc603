"""The commands for calls that wait: `approvals`, `approve`, `deny` and `resolve`.

They need no agent. Each stores its input and returns, and whoever drives next goes on from there.
"""

import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import click

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.core.values import events as e
from turnfold.core.values.jsontext import clean, dump, parse
from turnfold.core.values.messages import ToolCall, ToolResult

from ..answerers import RemoteHandle
from ..errors import LoopError
from ..session import store_result, store_verdict
from .common import describe, note, one_line, store_option
from .logs import exists, is_store_named, no_such_log, print_table, use_existing
from .temporal_options import chosen_queue, temporal_options

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _not_empty(_: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and (not text or text != clean(text)):
        raise click.BadParameter("it must be text, and not empty", param=parameter)
    return text


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    try:
        if text is not None and not isinstance(value := parse(text), dict):
            raise ValueError(f"it is a {type(value).__name__}")
        return None if text is None else dump(value)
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
            rows.extend(_rows(await _existing(RemoteHandle(id, opened, user or None))))
            return
        for info in await opened.list_logs(user_id=user, status="awaiting_approval"):
            try:
                await (handle := RemoteHandle(info.id, opened)).refresh()
                rows.extend(_rows(handle))
            except StoreError as error:  # which must not hide the rest
                unreadable.append(describe(error))

    if id is not None or is_store_named() or exists(store):
        use_existing(store, gather)
    if rows:
        print_table(("ID", "CALL", "USER", "TOOL", "ARGUMENTS"), rows)
    if unreadable:
        raise click.ClickException("; ".join(unreadable))
    if not rows:
        note("No call awaits approval.")


def _rows(handle: RemoteHandle) -> list[tuple[str, ...]]:
    id, user = handle.log.id, handle.state.setup.user_id or "-"
    return [
        (*map(one_line, (id, call.id, user, call.name)), _exactly(call.checked_arguments))
        for call in handle.state.pending_approvals
    ]


def _exactly(arguments: dict[str, Any]) -> str:
    """JSON on one line, with nothing cut, and all that is invisible spelt out."""
    text = json.dumps(arguments, ensure_ascii=False)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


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
def approve(id: str, call_id: str, by: str | None, arguments: str | None, **place: Any) -> None:
    """Let a call of the conversation ID run."""
    call = _judge(id, e.CallApproved(call_id, by=by, arguments=arguments), **place)
    if call is None:
        click.echo(f"{one_line(call_id)} was already approved.")
    else:
        given = call.checked_arguments if arguments is None else parse(arguments)
        click.echo(f"Approved {one_line(call.name)} {_exactly(given)}")


@click.command()
@_on_a_call
@_by_option
@click.option("--reason", metavar="TEXT", default="", help="What the model is told.")
@store_option
@temporal_options
def deny(id: str, call_id: str, by: str | None, reason: str, **place: Any) -> None:
    """Refuse a call of the conversation ID."""
    call = _judge(id, e.CallDenied(call_id, reason, by=by), **place)
    if call is None:
        click.echo(f"{one_line(call_id)} was already denied.")
    else:
        click.echo(f"Denied {one_line(call.name)} {_exactly(call.checked_arguments)}")


@click.command()
@_on_a_call
@click.argument("result")
@click.option("--error", "is_error", is_flag=True, help="The call has failed, and RESULT says why.")
@store_option
@temporal_options
def resolve(id: str, call_id: str, result: str, is_error: bool, **place: Any) -> None:
    """Give a deferred call of the conversation ID its RESULT: any text, or - to read stdin."""
    if result == "-":
        try:
            result = sys.stdin.buffer.read().decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError as error:
            raise LoopError("invalid_input", f"stdin is not UTF-8 text: {error}") from error
    given = ToolResult(call_id, result, is_error)
    _append(id, lambda handle: store_result(handle, given), **place)
    click.echo(f"Resolved {one_line(call_id)}.")


def _judge(id: str, verdict: e.CallApproved | e.CallDenied, **place: Any) -> ToolCall | None:
    """The call, unless it had this verdict already."""

    async def judge(handle: RemoteHandle) -> ToolCall | None:
        pending = handle.state.pending_approvals
        await store_verdict(handle, verdict)
        return next((call for call in pending if call.id == verdict.call_id), None)

    return _append(id, judge, **place)


def _append(
    id: str,
    work: Callable[[RemoteHandle], Awaitable[T]],
    store: str,
    temporal: str | None,
    task_queue: str,
) -> T:
    queue = chosen_queue(temporal, task_queue)

    async def run(opened: IndexedStore) -> T:
        return await work(await _existing(RemoteHandle(id, opened, queue=queue)))

    return use_existing(store, run)


async def _existing(handle: RemoteHandle) -> RemoteHandle:
    if not (await handle.refresh()).seq:
        raise no_such_log(handle.log.id)
    return handle
