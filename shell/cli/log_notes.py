"""What the library logs, as notes on stderr. A traceback would bury the conversation."""

import contextlib
import logging
import traceback
from collections.abc import Iterator

import click

from ..terminal_text import safe
from .common import note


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
