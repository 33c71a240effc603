"""The clock, the dice and the threads. A simulation swaps them, and the core never sees them."""

import asyncio
import os
import random
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from turnfold.adapters.threads import user_threads

T = TypeVar("T")


class Clock:
    def now_ms(self) -> int:
        return time.time_ns() // 1_000_000

    def token(self) -> str:
        """Sixteen characters that no one else will draw."""
        return os.urandom(8).hex()

    def jitter(self) -> float:
        return round(random.random(), 3)

    def on_thread(self, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        return user_threads.run(function, *args)


current_clock: ContextVar[Clock] = ContextVar("turnfold_clock", default=Clock())  # noqa: B039
