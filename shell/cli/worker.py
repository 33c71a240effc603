"""`turnfold worker` drives an agent's conversations, and `check` tries new code on them first."""

import asyncio
import concurrent.futures
import contextlib
import logging
import signal
import sys
from typing import Any

import click

from turnfold.adapters.stores import IndexedStore
from turnfold.adapters.stores.opening import open_store
from turnfold.core.views.status import Status

from ..agent import Agent
from ..bridge import block
from ..host import RETRY_FOR, Host, Opener, logger, opener_of
from ..terminal_text import one_line, table
from ..worker import Worker
from .common import chosen_queue, imported, note, store_option, temporal_options, use_existing

_MAY_HAVE_OPEN_WORK: tuple[Status, ...] = (
    "working",
    "awaiting_approval",
    "waiting",
    "paused",
    "failed",
)

_agent_option = click.option(
    "--agent",
    metavar="MODULE:NAME",
    required=True,
    help="An Agent, or a function of id= and store= that gives an AsyncConversation.",
)


@click.command()
@_agent_option
@store_option
@temporal_options
@click.option(
    "--concurrency",
    metavar="N",
    type=click.IntRange(1, 100_000),
    default=100,
    show_default=True,
    help="How many conversations to drive at once.",
)
@click.option(
    "--grace",
    metavar="SECONDS",
    type=click.IntRange(0, 86_400),
    default=25,
    show_default=True,
    help="How long running turns may go on after SIGTERM or Ctrl-C.",
)
@click.option(
    "--retry-for",
    metavar="SECONDS",
    type=click.IntRange(0, 365 * 86_400),
    default=RETRY_FOR,
    show_default=True,
    help="How long a turn waits out a provider's outage before it fails.",
)
@click.option(
    "--name",
    "names",
    metavar="NAME",
    multiple=True,
    help="An agent that the --agent function gives. Needed if another agent serves the store.",
)
def worker(
    agent: str,
    store: str,
    temporal: str | None,
    task_queue: str,
    concurrency: int,
    grace: int,
    retry_for: int,
    names: tuple[str, ...],
) -> None:
    """Drive the agent's conversations that have work, or those that Temporal hands out."""
    queue = chosen_queue(temporal, task_queue)
    loaded = load_agent(agent)
    if names and (isinstance(loaded, Agent) or not all(names)):
        raise click.UsageError("--name is for a function in place of the agent, and is not empty")
    options: dict[str, Any] = {"names": names or None, "retry_for": retry_for}
    if not logging.getLogger().handlers:  # unless the agent's module has set logging up
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logger.setLevel(logging.INFO)
    stopped = _stop_signal()

    async def serve() -> None:
        until = asyncio.wrap_future(stopped)
        if queue is None:
            async with Worker(
                loaded, store=opened, concurrency=concurrency, grace=grace, **options
            ):
                logger.info("serving the store")
                await until
                logger.info("stopping: running turns have %g s to finish", grace)
        else:
            from ..temporal.worker import TemporalWorker

            on_temporal = TemporalWorker(Host(loaded, opened, **options), queue)
            await on_temporal.run(until, concurrency=concurrency, grace=grace)

    with contextlib.closing(open_store(store)) as opened:
        # Not `asyncio.run`, which at exit would wait for a tool that has outlasted the grace.
        block(serve())


@click.command()
@_agent_option
@store_option
def check(agent: str, store: str) -> None:
    """List the conversations with open work that this code would break. No tool runs."""
    from ..dry_runs import breaks_of

    found = load_agent(agent)
    rows: list[tuple[str, ...]] = []
    others: set[str] = set()

    async def look(opened: IndexedStore) -> int:
        host, count = Host(found, opened), 0
        for status in _MAY_HAVE_OPEN_WORK:
            for info in await opened.list_logs(agent=host.owners, status=status):
                if (breaks := await breaks_of(host, info.id)) is not None:
                    rows.extend((one_line(info.id), one_line(it, 400)) for it in breaks)
                    count += 1
        if not await opened.list_logs(agent=host.owners, limit=1):  # it may have been renamed
            for status in _MAY_HAVE_OPEN_WORK:
                logs = await opened.list_logs(status=status)
                others.update(one_line(info.agent) for info in logs if info.agent)
        return count

    count = use_existing(store, look, read_only=True)
    if rows:
        click.echo(table(("ID", "PROBLEM"), rows))
        sys.exit(1)
    note(f"This code breaks none of its conversations with open work, of which there are {count}.")
    if others:
        note(
            f"It has no conversation in this store, and would not take up those of "
            f"{', '.join(sorted(others))}. If it has been renamed, give it its old name with name=."
        )


def load_agent(reference: str) -> Agent | Opener:
    found: Any = imported(reference)
    try:
        return found if isinstance(found, Agent) else opener_of(found)
    except TypeError:
        message = f"{reference} is neither an Agent nor a function that takes id= and store="
        raise click.ClickException(message) from None


def _stop_signal() -> concurrent.futures.Future[None]:
    """The first SIGTERM or Ctrl-C asks us to stop. A second one kills us, which is safe too."""
    stopped: concurrent.futures.Future[None] = concurrent.futures.Future()
    signals = (signal.SIGINT, signal.SIGTERM)

    def stop(*_: object) -> None:
        for each in signals:
            signal.signal(each, signal.SIG_DFL)
        stopped.set_result(None)

    for each in signals:
        signal.signal(each, stop)
    return stopped
