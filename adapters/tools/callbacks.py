"""Calling a user's function, plain or async, without blocking the event loop."""

import inspect
from collections.abc import Callable
from typing import Any

from ..threads import user_threads
from .signatures import is_async


async def call_user(function: Callable[..., Any], *args: Any) -> Any:
    """What `function` gives or raises. A plain one runs on a thread, and may give an awaitable."""
    answer = function(*args) if is_async(function) else await user_threads.run(function, *args)
    return await answer if inspect.isawaitable(answer) else answer


def report(source: str, error: BaseException, hide_message: bool) -> None:
    """Log what a user's function raised. A message that no guard has seen is left out."""
    import logging
    import traceback

    log = logging.getLogger("turnfold")
    if hide_message:
        places = traceback.extract_tb(error.__traceback__)  # a line of source may quote it too
        frames = "\n".join(
            f'  File "{it.filename}", line {it.lineno}, in {it.name}' for it in places
        )
        log.error("%s raised %s\n%s", source, type(error).__name__, frames)
    else:
        log.error("%s raised %s", source, type(error).__name__, exc_info=error)
