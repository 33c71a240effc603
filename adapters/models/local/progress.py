"""Word of the slow first run, on stderr: a bar on a terminal, a line for each tenth elsewhere."""

import contextlib
import sys
from collections.abc import Callable, Iterator

_BAR_WIDTH = 20


def say(text: str) -> None:
    _write(f"turnfold: {text}\n")


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


@contextlib.contextmanager
def progress(verb: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of bytes done so far."""
    live = _on_terminal()
    step = 1 if live else 10
    shown = 0

    def show(done: int) -> None:
        nonlocal shown
        percent = 100 * done // total
        if percent // step == shown // step:
            return
        shown = percent
        text = f"{verb} {percent:3}% of {size_in_words(total)}"
        if live:
            _write(f"\rturnfold: {text} [{'#' * (percent * _BAR_WIDTH // 100):{_BAR_WIDTH}}]")
        else:
            say(text)

    try:
        yield show
    finally:
        if live and shown:
            _write("\n")


def _on_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False


def _write(text: str) -> None:
    # A stderr that is missing, closed or a broken pipe is no reason to give up the work.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()
