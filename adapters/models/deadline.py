"""A time limit that starts again whenever a reply makes progress."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

# If the loop stood still, what came meanwhile is still unread when the time runs out.
_GRACE_SECONDS = 0.25


@contextlib.asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[Callable[[], None]]:
    """Raises `TimeoutError` once the function that it gives has not been called for `seconds`."""
    loop = asyncio.get_running_loop()
    latest = loop.time()
    timer: asyncio.TimerHandle

    def renew() -> None:
        nonlocal latest
        latest = loop.time()

    def check(is_last_chance: bool = False) -> None:
        nonlocal timer
        if (left := latest + seconds - loop.time()) > 0:
            timer = loop.call_later(left, check)
        elif not is_last_chance:
            timer = loop.call_later(_GRACE_SECONDS, check, True)
        else:
            limit.reschedule(loop.time())

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(seconds, check)
        try:
            yield renew
        finally:
            timer.cancel()
