"""The clock and the dice. A simulation swaps them, and the core never sees them."""

import os
import random
import time
from contextvars import ContextVar


class Clock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def token(self) -> str:
        """Sixteen characters that no one else will draw."""
        return os.urandom(8).hex()

    def jitter(self) -> float:
        return round(random.random(), 3)


current_clock: ContextVar[Clock] = ContextVar("turnfold_clock", default=Clock())  # noqa: B039
