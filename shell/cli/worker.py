"""`turnfold worker`: drive the conversations that Temporal hands out."""

import asyncio
import concurrent.futures
import contextlib
import importlib
import inspect
import logging
import os
import signal
import sys
from collections.abc import Callable
from functools import partial

import click

from turnfold.adapters.stores.opening import open_store

from ..api.agent import Agent
from ..api.conversation import AsyncConversation
from ..sync.calls import block
from .common import store_option


@click.command()
@click.option(
    "--agent",
    metavar="MODULE:NAME",
    required=True,
    help="An Agent, or a function of id= and store= that gives an AsyncConversation.",
)
@store_option
@click.option("--temporal", metavar="HOST:PORT", required=True, help="The Temporal server.")
@click.option(
    "--task-queue",
    metavar="NAME",
    default="turnfold",
    show_default=True,
    help="Give each agent and store a queue of its own.",
)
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
    agent: str, store: str, temporal: str, task_queue: str, concurrency: int, grace: int
) -> None:
    """Drive conversations as a Temporal worker."""
    try:
        from ..temporal.engine import Engine
        from ..temporal.worker import ConversationWorker

        engine = Engine(temporal, task_queue)
    except ImportError as error:
        raise click.ClickException(str(error)) from error
    except ValueError as error:
        raise click.UsageError(str(error)) from error
    opener = _load(agent)
    if not logging.getLogger().handlers:  # unless the agent's module has set logging up
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("turnfold").setLevel(logging.INFO)
    stopped = _stop_signal()

    async def serve() -> None:
        until = asyncio.wrap_future(stopped)
        await ConversationWorker(opener, opened, engine).run(
            until, concurrency=concurrency, grace=grace
        )

    with contextlib.closing(open_store(store)) as opened:
        # Not `asyncio.run`, which would cancel the turns that outlast the grace.
        block(serve())


def _load(reference: str) -> Callable[..., object]:
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise click.UsageError("--agent is MODULE:NAME, as in support.desk:agent")
    sys.path.insert(0, os.getcwd())
    try:
        found = getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise click.ClickException(f"cannot load {reference}: {cause}") from error
    if isinstance(found, Agent):
        return partial(AsyncConversation, found)
    try:
        inspect.signature(found).bind(id="", store=None)
    except (TypeError, ValueError):
        message = f"{reference} is neither an Agent nor a function that takes id= and store="
        raise click.ClickException(message) from None
    return found  # type: ignore[no-any-return]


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
