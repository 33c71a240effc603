"""What every command shares: the default store, how it fails, and text that is safe to show."""

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import click

from turnfold.adapters.stores import StoreError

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
