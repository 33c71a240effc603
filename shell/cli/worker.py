"""`turnfold worker`: drive conversations for clients that do not."""

import asyncio
import concurrent.futures
import contextlib
import importlib
import logging
import os
import signal
import sys

import click

from turnfold.adapters.stores.opening import open_store

from ..bridge import block
from ..worker import DriverPool, Opener, Worker, logger, opener_of
from .common import store_option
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
def worker(
    agent: str, store: str, temporal: str | None, task_queue: str, concurrency: int, grace: int
) -> None:
    """Drive every conversation in the store that has work, or those that Temporal hands out."""
    queue = chosen_queue(temporal, task_queue)
    opener = load_agent(agent)
    if not logging.getLogger().handlers:  # unless the agent's module has set logging up
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logger.setLevel(logging.INFO)
    stopped = _stop_signal()

    async def serve() -> None:
        until = asyncio.wrap_future(stopped)
        if queue is None:
            async with Worker(opener, store=opened, concurrency=concurrency, grace=grace):
                logger.info("serving the store")
                await until
                logger.info("stopping: running turns have %g s to finish", grace)
        else:
            from ..temporal.worker import TemporalWorker

            on_temporal = TemporalWorker(DriverPool(opener, opened), queue)
            await on_temporal.run(until, concurrency=concurrency, grace=grace)

    with contextlib.closing(open_store(store)) as opened:
        # Not `asyncio.run`, which at exit would wait for a tool that has outlasted the grace.
        block(serve())


def load_agent(reference: str) -> Opener:
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise click.UsageError("--agent is MODULE:NAME, as in support.desk:agent")
    sys.path.insert(0, os.getcwd())
    try:
        found = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise click.ClickException(f"cannot load {reference}: {cause}") from error
    try:
        return opener_of(found)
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
