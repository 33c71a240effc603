"""`turnfold list`: the logs in a store."""

from collections.abc import Sequence
from datetime import UTC, datetime

import click

from turnfold.adapters.stores import LogInfo

from . import sources
from .common import note, one_line, store_option


@click.command("list")
@click.option("--user", metavar="ID", help="Only this user's conversations.")
@store_option
def list_logs(user: str | None, store: str) -> None:
    """List the conversations and groups in a store, the most recently changed first."""
    logs: Sequence[LogInfo] = ()
    if sources.is_store_named() or sources.exists(store):
        logs = sources.use_existing(store, lambda opened: opened.list_logs(user_id=user))
    if not logs:
        note("There are no conversations.")
        return
    rows = [("ID", "KIND", "USER", "EVENTS", "UPDATED (UTC)"), *map(_row, logs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _row(info: LogInfo) -> tuple[str, ...]:
    try:
        updated = f"{datetime.fromtimestamp(info.updated_at // 1000, UTC):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # a forked file may hold any number
        updated = str(info.updated_at)
    return one_line(info.id), info.kind, one_line(info.user_id or "-"), str(info.length), updated
