"""The options that say where Temporal is."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..checks import TASK_QUEUE, queue_at

if TYPE_CHECKING:
    from ..temporal.task_queue import TaskQueue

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


def chosen_queue(temporal: str | None, task_queue: str) -> "TaskQueue | None":
    if temporal is None and task_queue != TASK_QUEUE:
        raise click.UsageError("--task-queue is Temporal's, so give --temporal too")
    try:
        return queue_at(temporal, task_queue)
    except ImportError as error:
        raise click.ClickException(str(error)) from error
    except ValueError as error:
        raise click.UsageError(str(error)) from error
