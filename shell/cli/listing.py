"""`turnfold list`: the logs in a store."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import get_args

import click

from turnfold.adapters.stores import LogInfo
from turnfold.core.views.standing import Status

from . import sources
from .common import note, one_line, store_option

_HEADINGS = ("ID", "KIND", "USER", "EVENTS", "UPDATED (UTC)", "STATUS", "DUE (UTC)")


@click.command("list")
@click.option("--user", metavar="ID", help="Only this user's conversations.")
@click.option("--status", type=click.Choice(get_args(Status)), help="Only those in this state.")
@store_option
def list_logs(user: str | None, status: Status | None, store: str) -> None:
    """List the conversations and groups in a store, the most recently changed first."""
    logs: Sequence[LogInfo] = ()
    if sources.is_store_named() or sources.exists(store):
        logs = sources.use_existing(store, lambda it: it.list_logs(user_id=user, status=status))
    if logs:
        print_table(_HEADINGS, map(_row, logs))
    else:
        note(f"There are no conversations{f' whose status is {status}' if status else ''}.")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [headings, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _row(info: LogInfo) -> tuple[str, ...]:
    who = one_line(info.id), info.kind, one_line(info.user_id or "-")
    return *who, str(info.length), _time(info.updated_at), info.status or "-", _time(info.due_at)


def _time(at: int | None) -> str:
    if at is None:
        return "-"
    try:
        return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # a forked file may hold any number
        return str(at)
