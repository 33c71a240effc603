"""What every command shares: the default store, how it fails, and text that is safe to show."""

import asyncio
import contextlib
import importlib
import io
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Collection, Coroutine, Iterator
from pathlib import Path
from typing import Any

import click

from turnfold.adapters.stores import StoreError
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..errors import LoopError
from ..terminal_text import safe

# Exit codes, as a shell reports death by SIGINT and SIGPIPE. A failure is 1, and bad usage 2.
INTERRUPTED, BROKEN_PIPE = 130, 141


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


def one_line(text: str, limit: int | None = None) -> str:
    """`text` as one safe line, of at most `limit` characters."""
    line = safe(" ".join(text.split()))
    return line if limit is None or len(line) <= limit else f"{line[: limit - 3]}..."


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


# What the library logs, as notes on stderr. A traceback would bury the conversation.


class _Notes(logging.Handler):
    def __init__(self, debug: bool) -> None:
        super().__init__(logging.WARNING)
        self._debug = debug

    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(OSError):  # stderr has been closed
            if self._debug:
                click.echo(safe(self.format(record)), err=True)
                return
            text = record.getMessage().partition("\n")[0]
            if frames := traceback.extract_tb(record.exc_info[2]) if record.exc_info else None:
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


# A chat's tasks. The first to fail ends the chat, with its own exception.


Work = Coroutine[Any, Any, object]


class Tasks:
    def __init__(self) -> None:
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running: set[asyncio.Task[object]] = set()
        self._actions: set[asyncio.Task[object]] = set()

    def start(self, work: Work) -> asyncio.Task[object]:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_done)
        return task

    def start_action(self, work: Work) -> None:
        """Start what the user has asked for, which is finished before leaving."""
        self._actions.add(self.start(work))

    async def finish_actions(self) -> None:
        while self._actions:
            await asyncio.wait(self._actions)

    def end(self, error: BaseException | None = None) -> None:
        if not self.over.done():
            self.over.set_exception(error) if error else self.over.set_result(None)

    async def cancel(self, tasks: Collection[asyncio.Task[object]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def stop(self) -> None:
        while running := [task for task in self._running if not task.done()]:
            await self.cancel(running)

    def _on_done(self, task: asyncio.Task[object]) -> None:
        self._running.discard(task)
        self._actions.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.end(error)


# Whether Ctrl-C has a turn to cancel.


class Driving:
    """Leaving cancels only a turn that we began. Ctrl-C also stops one that we took up.

    A turn that another process drives is left alone. `on_progress` tells only of our own work.
    """

    def __init__(self) -> None:
        self.is_ours = False

    def on_progress(self, progress: Progress) -> None:
        if progress.type in ("thinking", "tool_execution"):
            self.is_ours = True
        elif progress.type in ("complete", "error"):
            self.is_ours = False

    def on_message(self, reply: Reply) -> None:
        """A turn that has stopped to wait is nobody's."""
        self.is_ours = False
