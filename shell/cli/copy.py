"""`turnfold copy`: from one store to another."""

import asyncio

import click

from turnfold.adapters.stores.copying import copy_store
from turnfold.core.views.replay.narration import counted


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy(source: str, target: str) -> None:
    """Copy conversations, groups and memory from one store to another.

    Each is a SQLite file or a postgresql:// URL. FROM is left as it is, and TO gains only what
    it lacks, so a copy can be repeated or continued.
    """
    copied = asyncio.run(copy_store(source, target))
    click.echo(
        f"Copied {counted(copied.logs, 'log')} ({counted(copied.events, 'event')}) "
        f"and {counted(copied.facts, 'fact')}; {counted(copied.unchanged, 'log')} needed no change."
    )
