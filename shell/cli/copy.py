"""`turnfold copy`: from one store to another."""

import asyncio

import click

from turnfold.adapters.stores.copying import copy_store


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
        f"Copied {_count(copied.logs, 'log')} ({_count(copied.events, 'event')}) "
        f"and {_count(copied.facts, 'fact')}; {_count(copied.unchanged, 'log')} needed no change."
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
