"""`turnfold worker`: drive conversations for clients that do not."""

import asyncio
import concurrent.futures
import contextlib
import logging
import signal
from typing import Any

import click

from turnfold.adapters.stores.opening import open_store

from ..agent import Agent
from ..bridge import block
from ..host import RETRY_FOR, Host, Opener, logger, opener_of
from ..worker import DriverPool, Worker
from .common import imported, store_option
from .temporal_options import chosen_queue, temporal_options


@click.command()
@click.option(
    "--agent",
    metavar="MODULE:NAME",
    required=True,
    help="An Agent, or a function of id= and store= that gives an AsyncConversation.",
)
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

            on_temporal = TemporalWorker(DriverPool(Host(loaded, opened, **options)), queue)
            await on_temporal.run(until, concurrency=concurrency, grace=grace)

    with contextlib.closing(open_store(store)) as opened:
        # Not `asyncio.run`, which at exit would wait for a tool that has outlasted the grace.
        block(serve())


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
