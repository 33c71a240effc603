"""How the blocking classes run the async ones, and how users' code is called from either.

A blocking call runs its coroutine on a background loop, so it works where a loop is already
running (Jupyter). While it waits, its thread serves the user's plain callbacks, so these run where
the user expects them to. Users' coroutines run on a second loop, never on the `engine` that keeps
the logs; any of them can therefore make a blocking call of its own without deadlock.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import os
import queue
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_ENGINE = 0  # loop n + 1 runs the users' coroutines of a call that was made from loop n
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


class _Thread(threading.local):
    level: int | None = None  # of the background loop that this thread runs

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()


_thread = _Thread()


def _forget_loops() -> None:
    global _starting
    _loops.clear()
    _starting = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loops)


def _loop(level: int) -> asyncio.AbstractEventLoop:
    with _starting:
        if level not in _loops:
            loop = _loops[level] = asyncio.new_event_loop()
            name = f"turnfold-loop-{level}"
            threading.Thread(target=_spin, args=(loop, level), name=name, daemon=True).start()
        return _loops[level]


def _spin(loop: asyncio.AbstractEventLoop, level: int) -> None:
    _thread.level = level
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # the task that raised it has it
            loop.run_forever()


class Caller:
    """A thread that is blocked on us."""

    def __init__(self) -> None:
        if _thread.level == _ENGINE:
            raise RuntimeError("a store cannot make blocking turnfold calls")
        self._jobs = _thread.jobs
        self.user_level = (_thread.level or _ENGINE) + 1
        self.is_waiting = True
        self._unanswered: set[concurrent.futures.Future[Any]] = set()

    def wait(self, work: Coroutine[Any, Any, T], level: int = _ENGINE) -> T:
        loop = _loop(level)
        context = contextvars.copy_context()
        context.run(_caller.set, self)
        tasks: list[asyncio.Task[T]] = []

        def start() -> None:
            tasks.append(loop.create_task(work, context=context))
            tasks[0].add_done_callback(lambda _: self._jobs.put(lambda: None))

        def serve() -> None:
            while not (tasks and tasks[0].done()):
                self._jobs.get()()

        loop.call_soon_threadsafe(start)
        try:
            serve()
        except BaseException:  # Ctrl-C: cancel, and let the cancel be stored before leaving
            loop.call_soon_threadsafe(lambda: tasks[0].cancel())
            for interrupted in list(self._unanswered):  # or whoever awaits it would wait for ever
                with contextlib.suppress(concurrent.futures.InvalidStateError):
                    interrupted.set_result(None)
            serve()
            raise
        return tasks[0].result()

    def run(self, function: Callable[..., T], *args: Any) -> "asyncio.Future[T]":
        """Have the blocked thread call `function`."""
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        context = contextvars.copy_context()

        def job() -> None:
            if not future.done() and future.set_running_or_notify_cancel():
                try:
                    future.set_result(context.run(function, *args))
                except StopIteration as error:  # which an asyncio future cannot hold
                    future.set_exception(RuntimeError(repr(error)))
                except Exception as error:
                    future.set_exception(error)

        self._unanswered.add(future)
        future.add_done_callback(self._unanswered.discard)
        self._jobs.put(job)
        return asyncio.wrap_future(future)


_caller: contextvars.ContextVar[Caller | None] = contextvars.ContextVar("caller", default=None)


def blocked_caller() -> Caller | None:
    caller = _caller.get()
    return caller if caller is not None and caller.is_waiting else None


def block(work: Coroutine[Any, Any, T], *, shared: bool = True) -> T:
    """Run `work` to its end. What nobody else can reach is not `shared`, and skips the engine."""
    caller = Caller()
    try:
        return caller.wait(work, _ENGINE if shared else caller.user_level)
    finally:
        caller.is_waiting = False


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
        await items.aclose()

    caller = Caller()
    try:
        while found := caller.wait(advance()):
            yield found[0]
    finally:
        if threading.main_thread().is_alive():  # at exit, the loop's thread is gone
            caller.wait(close())
        caller.is_waiting = False


def in_user_loop(work: Awaitable[T]) -> Awaitable[T]:
    """`work`, moved off the engine if we are on it."""
    if _thread.level != _ENGINE:
        return work
    caller = blocked_caller()
    return on_loop(_loop(caller.user_level if caller else _ENGINE + 1), work)


async def on_loop(loop: asyncio.AbstractEventLoop, work: Awaitable[T]) -> T:
    async def run() -> T:
        return await work

    if loop is asyncio.get_running_loop():
        return await work
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), loop))


async def invoke(function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's callback, plain or async."""
    caller = blocked_caller()
    result = function(*args) if caller is None else await caller.run(function, *args)
    return await in_user_loop(result) if inspect.isawaitable(result) else result
