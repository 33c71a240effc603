"""A time limit that starts again whenever a reply makes progress."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

# If the loop stood still, what came meanwhile is still unread when the time runs out.
_GRACE_SECONDS = 0.25


@contextlib.asynccontextmanager
async def deadline(seconds: float) -> AsyncIterator[Callable[[], None]]:
    """Raises `TimeoutError` once the function that it gives has not been called for `seconds`."""
    async with asyncio.timeout(None) as limit:
        watchdog = _Watchdog(limit, seconds)
        try:
            yield watchdog.renew
        finally:
            watchdog.timer.cancel()


class _Watchdog:
    """Renewing only notes the time, which is cheaper than to move a timer for each chunk."""

    def __init__(self, limit: asyncio.Timeout, seconds: float) -> None:
        self._limit, self._seconds, self._loop = limit, seconds, asyncio.get_running_loop()
        self.renew()
        self.timer = self._loop.call_later(seconds, self._check)

    def renew(self) -> None:
        self._due = self._loop.time() + self._seconds

    def _check(self, is_last_chance: bool = False) -> None:
        now = self._loop.time()
        if now < self._due:
            self.timer = self._loop.call_later(self._due - now, self._check)
        elif not is_last_chance:
            self.timer = self._loop.call_later(_GRACE_SECONDS, self._check, True)
        else:
            self._limit.reschedule(now)
