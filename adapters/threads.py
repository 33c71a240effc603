"""Blocking work off the event loop, on threads that never hold up the interpreter's exit.

`concurrent.futures` joins its threads at exit, so one hung tool would hang the program.
"""

import asyncio
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar
from weakref import WeakSet

from turnfold.core.values.problem import kind_and_words

from .tools.parameters import is_async

T = TypeVar("T")
_Job = tuple[asyncio.Future[Any], contextvars.Context, Callable[..., Any], tuple[Any, ...]]

_IDLE_SECONDS = 10


# `os.fork` copies mutexes and connections, but not threads.


class Forkable(Protocol):
    def reset_in_child(self) -> None:
        """Forget the parent's threads, locks and connections, without disturbing the parent."""


_living: WeakSet[Forkable] = WeakSet()


def reset_after_fork(owner: Forkable) -> None:
    _living.add(owner)


def _reset_all() -> None:
    for owner in list(_living):
        owner.reset_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)


class Threads:
    """Up to `limit` daemon threads, started on demand. Jobs start in order, from any loop.

    A job that was handed over runs even if its caller is cancelled, unless `skip_cancelled`.
    """

    def __init__(self, name: str, limit: int, *, skip_cancelled: bool = False) -> None:
        self._name, self._limit, self._skip_cancelled = name, limit, skip_cancelled
        self.reset_in_child()
        reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def run(self, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        """Call `function` on a thread, with the caller's context variables."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        with self._lock:
            self._unfinished += 1
            if self._threads < min(self._unfinished, self._limit):
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._threads += 1
        self._jobs.put((future, contextvars.copy_context(), function, args))
        return future

    def _work(self) -> None:
        while True:
            try:
                self._do(self._jobs.get(timeout=_IDLE_SECONDS))
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return

    def _do(self, job: _Job) -> None:
        future, context, function, args = job
        result, error = None, None
        try:
            if not (self._skip_cancelled and future.cancelled()):
                result = context.run(function, *args)
        except BaseException as raised:
            error = raised
        with self._lock:  # before reporting, so that the next job finds this thread free
            self._unfinished -= 1
        settle(future, result, error)


def settle(future: "asyncio.Future[Any]", result: Any, error: BaseException | None = None) -> None:
    """Give a future its outcome from any thread, unless it has one by then."""
    with contextlib.suppress(RuntimeError):  # the loop has closed: nobody waits
        future.get_loop().call_soon_threadsafe(_settle, future, result, error)


def _settle(future: "asyncio.Future[Any]", result: Any, error: BaseException | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    elif isinstance(error, Exception) and not isinstance(error, StopIteration):
        future.set_exception(error)
    else:  # these would stop the event loop, or cannot be put in a future
        future.set_exception(RuntimeError(kind_and_words(error)))


# Users' blocking tools and callbacks. One that timed out while it queued must never start.
user_threads = Threads("turnfold-tool", limit=256, skip_cancelled=True)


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
