"""A lock for tasks that, unlike asyncio's, outlives its loop, as across calls of `asyncio.run`."""

import asyncio
from collections import deque


class Mutex:
    """First come, first served."""

    def __init__(self) -> None:
        self.is_held = False
        self._waiters: deque[asyncio.Future[None]] = deque()

    async def __aenter__(self) -> None:
        if self.is_held:
            self._waiters.append(turn := asyncio.get_running_loop().create_future())
            try:
                await turn
            except asyncio.CancelledError:
                if not turn.cancelled():  # it had just been handed to us
                    self._hand_on()
                raise
        self.is_held = True

    async def __aexit__(self, *_: object) -> None:
        self._hand_on()

    def _hand_on(self) -> None:
        while self._waiters:
            if not (turn := self._waiters.popleft()).done():
                return turn.set_result(None)
        self.is_held = False
        return None
