"""How the blocking classes run the async ones, and how users' code is called from either.

A blocking call runs its coroutine on a background loop, so it works where a loop is already
running (Jupyter). While it waits, its thread serves the user's plain callbacks, so these run where
the user expects them to.
"""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, TypeVar

from turnfold.adapters.threads import settle, user_threads

from .event_loops import ENGINE, background_loop, on_loop, this_thread

P = ParamSpec("P")
T = TypeVar("T")

_PATIENCE = 2.0  # seconds for which a callback waits for a stream's reader to come back


class _Inbox(threading.local):
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()


_inbox = _Inbox()


class Caller:
    """A thread that is blocked on us."""

    def __init__(self) -> None:
        if this_thread.level == ENGINE:
            raise RuntimeError("a store cannot make blocking turnfold calls")
        self._jobs = _inbox.jobs
        self.user_level = (this_thread.level or ENGINE) + 1
        self.is_waiting = True
        self._unanswered: set[asyncio.Future[Any]] = set()

    def wait(self, work: Coroutine[Any, Any, T], level: int = ENGINE) -> T:
        loop = background_loop(level)
        context = contextvars.copy_context()
        context.run(_caller.set, self)
        tasks: list[asyncio.Task[T]] = []
        jobs, is_over = self._jobs, False

        def start() -> None:
            tasks.append(loop.create_task(work, context=context))
            tasks[0].add_done_callback(finish)

        def finish(_: object) -> None:
            self._on_finish()
            jobs.put(end)  # behind every callback that was left for this thread

        def end() -> None:
            nonlocal is_over
            is_over = True

        def stop() -> None:
            if not tasks:
                start()
            tasks[0].cancel()
            tasks[0].add_done_callback(finish)  # the first may be the job that was lost

        def serve() -> None:
            while not is_over:
                jobs.get()()

        # Ctrl-C may strike anywhere on this thread, so it takes no lock here, and may lose a job.
        try:
            loop.call_soon_threadsafe(start)
            serve()
        except BaseException:  # cancel, and let the cancel be stored before leaving
            loop.call_soon_threadsafe(stop)
            for interrupted in list(self._unanswered):  # or whoever awaits it would wait for ever
                settle(interrupted, None)
            serve()
            raise
        return tasks[0].result()

    def run(self, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        """Have the blocked thread call `function`."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._unanswered.add(future)
        future.add_done_callback(self._unanswered.discard)
        context = contextvars.copy_context()

        def job() -> None:
            try:
                if not future.done():
                    settle(future, context.run(function, *args))
            except Exception as error:
                settle(future, None, error)

        self._post(job)
        return future

    def _on_finish(self) -> None:
        """A driver may go on without us, and its callbacks then go to other threads."""
        self.is_waiting = False

    def _post(self, job: Callable[[], None]) -> None:
        self._jobs.put(job)


class _Reader(Caller):
    """A thread that reads a stream, and may stay away for good without closing it.

    The turn must not wait for it for ever, so its callbacks then move to other threads.
    """

    def __init__(self) -> None:
        super().__init__()
        self._is_present = self._has_wandered = False

    def wait(self, work: Coroutine[Any, Any, T], level: int = ENGINE) -> T:
        self._jobs, self._is_present, self._has_wandered = _inbox.jobs, True, False
        try:
            return super().wait(work, level)
        finally:
            self._is_present = False

    def _on_finish(self) -> None:
        """It will be back for the next item."""

    def _post(self, job: Callable[[], None]) -> None:
        loop, claim = asyncio.get_running_loop(), threading.Lock()

        def once() -> None:
            if claim.acquire(blocking=False):
                job()

        def rescue() -> None:
            if self._is_present and not claim.locked():
                loop.call_later(_PATIENCE, rescue)
            elif not claim.locked():
                self._has_wandered = True
                user_threads.run(once)

        self._jobs.put(once)
        loop.call_later(0 if self._has_wandered else _PATIENCE, rescue)


_caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)


def blocked_caller() -> Caller | None:
    caller = _caller.get()
    return caller if caller is not None and caller.is_waiting else None


def block(work: Coroutine[Any, Any, T], *, shared: bool = True) -> T:
    """Run `work` to its end. What nobody else can reach is not `shared`, and skips the engine."""
    caller = Caller()
    return caller.wait(work, ENGINE if shared else caller.user_level)


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """An async class's method, for a face that keeps an instance of that class in `_async`."""

    @functools.wraps(method)
    def face(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return block(method(self._async, *args, **kwargs))

    return face


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def advance() -> list[T]:
        async for item in items:
            return [item]
        return []

    async def close() -> None:
        with contextlib.suppress(RuntimeError):  # the collector has already begun to
            await items.aclose()

    reader, thread = _Reader(), threading.get_ident()
    try:
        while found := reader.wait(advance()):
            yield found[0]
    finally:
        # The collector may bring us here on any thread, even the engine's, or at exit. Then we
        # must not wait, and asyncio closes `items` once we let go of it.
        if threading.get_ident() == thread and threading.main_thread().is_alive():
            reader.wait(close())
            reader.is_waiting = False


def in_user_loop(work: Awaitable[T]) -> Awaitable[T]:
    """`work`, moved off the engine if we are on it."""
    if this_thread.level != ENGINE:
        return work
    caller = blocked_caller()
    return on_loop(background_loop(caller.user_level if caller else ENGINE + 1), work)


async def from_user(work: Awaitable[T]) -> T:
    """Await users' code. A cancel that was not meant for this task is that code's own failure."""
    try:
        return await in_user_loop(work)
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) is None or task.cancelling():
            raise
        raise RuntimeError("something that it awaited was cancelled") from error


async def invoke(function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's callback, plain or async."""
    if (caller := blocked_caller()) is not None:
        result = await caller.run(function, *args)
    elif this_thread.level == ENGINE:  # its caller has gone
        result = await user_threads.run(function, *args)
    else:
        result = function(*args)
    return await from_user(result) if inspect.isawaitable(result) else result
