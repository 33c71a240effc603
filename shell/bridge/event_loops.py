"""The background event loops of the blocking API, and moving work between loops.

Loop 0 is the *engine*, which keeps the logs and never runs users' code. Loop n + 1 runs the users'
coroutines of a call that was made from loop n, so any of them can block on us without deadlock.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

ENGINE = 0
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


class _Thread(threading.local):
    level: int | None = None  # of the background loop that this thread runs


this_thread = _Thread()


def background_loop(level: int) -> asyncio.AbstractEventLoop:
    with _starting:
        if level not in _loops:
            loop = _loops[level] = asyncio.new_event_loop()
            loop.set_default_executor(_DaemonExecutor())
            name = f"turnfold-loop-{level}"
            threading.Thread(target=_spin, args=(loop, level), name=name, daemon=True).start()
        return _loops[level]


def _spin(loop: asyncio.AbstractEventLoop, level: int) -> None:
    this_thread.level = level
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # the task that raised it has it
            loop.run_forever()


class _DaemonExecutor(concurrent.futures.ThreadPoolExecutor):
    """So that a tool that hangs in `asyncio.to_thread` does not hold up the interpreter's exit."""

    def submit(
        self, function: Callable[..., T], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[T]:
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        work = (future, lambda: function(*args, **kwargs))
        threading.Thread(target=_fulfil, args=work, name="turnfold-executor", daemon=True).start()
        return future


def _fulfil(future: concurrent.futures.Future[T], work: Callable[[], T]) -> None:
    if not future.done() and future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except StopIteration as error:  # which an asyncio future cannot hold
            future.set_exception(RuntimeError(repr(error)))
        except Exception as error:
            future.set_exception(error)


def _forget_loops() -> None:
    global _starting
    _loops.clear()
    _starting = threading.Lock()


@atexit.register
def _close_connections() -> None:
    """Idle connections close with their loop's generators. A loop that is stuck is left."""
    loops = [loop for level, loop in _loops.items() if level != ENGINE]
    for loop in loops:
        loop.set_exception_handler(_unless_in_use)
    closing = [asyncio.run_coroutine_threadsafe(it.shutdown_asyncgens(), it) for it in loops]
    concurrent.futures.wait(closing, timeout=0.5)


def _unless_in_use(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """A call that is still under way at exit cannot be closed, and that is no error."""
    if "asyncgen" not in context or not isinstance(context.get("exception"), RuntimeError):
        loop.default_exception_handler(context)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loops)


async def on_loop(loop: asyncio.AbstractEventLoop, work: Awaitable[T]) -> T:
    """Await `work` on `loop`. A cancel is passed on to it, and not waited for."""
    here = asyncio.get_running_loop()
    if loop is here:
        return await work
    # `run_coroutine_threadsafe` and `wrap_future` would chain three futures for this one.
    ended: asyncio.Future[None] = here.create_future()
    tasks: list[asyncio.Task[T]] = []

    async def run() -> T:
        return await work

    def start() -> None:
        tasks.append(loop.create_task(run()))
        tasks[0].add_done_callback(on_done)

    def on_done(task: "asyncio.Task[T]") -> None:
        if task.cancelled() and inspect.iscoroutine(work):
            work.close()  # it may not have begun, and Python would warn of that
        _call_soon(here, wake)

    def wake() -> None:
        if not ended.done():
            ended.set_result(None)

    loop.call_soon_threadsafe(start)
    try:
        await ended
    except asyncio.CancelledError:
        _call_soon(loop, lambda: tasks[0].cancel())
        raise
    return tasks.pop().result()


def _call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # it has closed, so nobody is left there to tell
        loop.call_soon_threadsafe(callback)


class Home:
    """Keeps an object on one loop at a time: whichever it has work on. Other callers visit."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._callers = 0
        self._pid = os.getpid()

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._pid != os.getpid():
            if self._callers:  # the work is the parent's, and its threads are not here
                work.close()
                raise RuntimeError(
                    "this object was at work when the process forked; open another with its id"
                )
            self._mutex, self._pid = threading.Lock(), os.getpid()
        with self.staying() as loop:
            return await on_loop(loop, work)

    @contextlib.contextmanager
    def staying(self) -> Iterator[asyncio.AbstractEventLoop]:
        with self._mutex:
            if self._loop is None or not self._callers or not self._loop.is_running():
                self._loop = asyncio.get_running_loop()
            self._callers += 1
        try:
            yield self._loop
        finally:
            with self._mutex:
                self._callers -= 1
