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
