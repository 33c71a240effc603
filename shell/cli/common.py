"""What every command shares: its store, its other options, and how it fails."""

import asyncio
import contextlib
import importlib
import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from turnfold import LoopError
from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.adapters.stores.opening import open_store, open_unmigrated, resolve

from ..checks import TASK_QUEUE, queue_at
from ..terminal_text import one_line, safe

if TYPE_CHECKING:
    from ..temporal.task_queue import TaskQueue

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])  # a command, as an option decorates it

FILE = click.Path(dir_okay=False, path_type=Path)

# Exit codes, as a shell reports death by SIGINT and SIGPIPE. A failure is 1, and bad usage 2.
INTERRUPTED, BROKEN_PIPE = 130, 141


# The store.


def default_store() -> str:
    """`TURNFOLD_STORE`, or else a SQLite file in the user's data folder."""
    if chosen := os.environ.get("TURNFOLD_STORE", "").strip():
        return chosen
    return str(data_file("conversations.db"))


def data_file(name: str) -> Path:
    """In the user's data folder."""
    import platformdirs

    folder = Path(platformdirs.user_data_dir("turnfold", appauthor=False))
    with contextlib.suppress(OSError):  # it may not be needed; if it is, opening it will say so
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name


def _or_default(_: click.Context, __: click.Parameter, store: str | None) -> str:
    return default_store() if store is None else store


# Gives the command `store: str`. The help never shows the default, which may hold a password.
store_option = click.option(
    "--store",
    metavar="DB",
    callback=_or_default,
    help="A SQLite file or a postgresql:// URL. "
    "[default: $TURNFOLD_STORE, else a file in your data folder]",
)


def is_store_named() -> bool:
    return click.get_current_context().get_parameter_source("store") is ParameterSource.COMMANDLINE


def exists(store: str) -> bool:
    """Opening a SQLite store that is not there would make one."""
    place = resolve(store)
    return not isinstance(place, Path) or (place.exists() and place.stat().st_size > 0)


def use_store(
    store: str | None, work: Callable[[IndexedStore], Awaitable[T]], *, read_only: bool = False
) -> T:
    """With `read_only`, a store of an earlier release is left for that release to use."""

    async def run() -> T:
        opening = (
            open_unmigrated(store) if store and read_only else contextlib.closing(open_store(store))
        )
        with opening as opened:
            return await work(opened)

    return asyncio.run(run())


def use_existing(
    store: str, work: Callable[[IndexedStore], Awaitable[T]], *, read_only: bool = False
) -> T:
    if not exists(store):
        raise LoopError("invalid_input", f"there is no store at {resolve(store)}")
    return use_store(store, work, read_only=read_only)


def no_such_log(id: str) -> LoopError:
    return LoopError("invalid_input", f"the store has no log {id!r}; `turnfold list` shows its ids")


# Temporal, and the user's own modules.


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


def imported(reference: str) -> object:
    """What MODULE:NAME names. The module may be in the current folder."""
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), name)):
        raise click.UsageError("expected MODULE:NAME, as in support.desk:agent")
    sys.path.insert(0, os.getcwd())
    try:
        return getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}"
        raise click.ClickException(f"cannot load {reference}: {cause}") from error


# Telling the user.


def note(text: str) -> None:
    """Tell the user something, on one line of stderr."""
    click.echo(one_line(text), err=True)


@contextlib.contextmanager
def plain_failures() -> Iterator[None]:
    """Around every command: an expected failure is one line on stderr and a non-zero exit.

    So a command just raises `LoopError`, `StoreError`, `OSError` or `click.ClickException`.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # an ASCII locale must not lose an answer
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)  # ours are notes, never errors
            warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
            yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # exit flushes once more
        sys.exit(BROKEN_PIPE)
    except (KeyboardInterrupt, click.Abort):
        sys.exit(INTERRUPTED)
    except (LoopError, StoreError, OSError, click.ClickException) as error:
        note(f"error: {describe(error)}")
        sys.exit(error.exit_code if isinstance(error, click.ClickException) else 1)


def describe(error: BaseException) -> str:
    match error:
        case LoopError():
            return error.message
        case click.ClickException():
            return error.format_message()
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}" if error.filename else reason
        case _:
            return str(error) or type(error).__name__


class _Notes(logging.Handler):
    """What the library logs, as notes on stderr. A traceback would bury the conversation."""

    def __init__(self, debug: bool) -> None:
        super().__init__(logging.WARNING)
        self._debug = debug

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # stderr has been closed
            if self._debug:
                click.echo(safe(self.format(record)), err=True)
                return
            text = record.getMessage().partition("\n")[0]
            stack = traceback.extract_tb(record.exc_info[2]) if record.exc_info else ()
            if frames := [it for it in stack if not it.filename.startswith("<")]:  # generated code
                text += f" at {frames[-1].filename}:{frames[-1].lineno} (--debug shows more)"
            note(f"warning: {text}")


@contextlib.contextmanager
def logging_as_notes(debug: bool) -> Iterator[None]:
    logger, handler = logging.getLogger("turnfold"), _Notes(debug)
    # A file of tools may have given the root logger a handler that writes past the chat's screen.
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated
