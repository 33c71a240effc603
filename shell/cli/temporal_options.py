"""The options that say where Temporal is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..api.remote import TASK_QUEUE

if TYPE_CHECKING:
    from ..temporal.engine import Engine

F = TypeVar("F", bound=Callable[..., Any])


def temporal_options(command: F) -> F:
    """Gives the command `temporal: str | None` and `task_queue: str`."""
    address = click.option(
        "--temporal", metavar="HOST:PORT", help="The Temporal server, if one hands out the work."
    )
    task_queue = click.option(
        "--task-queue",
        metavar="NAME",
        default=TASK_QUEUE,
        show_default=True,
        help="With --temporal: give each agent and store a queue of its own.",
    )
    return address(task_queue(command))


def engine_for(temporal: str | None, task_queue: str) -> "Engine | None":
    if temporal is None:
        if task_queue != TASK_QUEUE:
            raise click.UsageError("--task-queue is Temporal's, so give --temporal too")
        return None
    try:
        from ..temporal.engine import Engine

        return Engine(temporal, task_queue)
    except ImportError as error:
        raise click.ClickException(str(error)) from error
    except ValueError as error:
        raise click.UsageError(str(error)) from error
