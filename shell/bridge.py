"""How the blocking classes run the async ones, and how users' code is called from either.

A blocking call runs its coroutine on a background loop, so it works where a loop is already
running (Jupyter). While it waits, its thread serves the user's plain callbacks, so these run where
the user expects them to.

Loop 0 is the *engine*, which keeps the logs and never runs users' code. Loop n + 1 runs the users'
coroutines of a call that was made from loop n, so any of them can block on us without deadlock.
"""

import asyncio
import atexit
import concurrent.futures
import contextlib
import contextvars
import inspect
import os
import queue
import threading
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator, Iterator
from typing import Any, TypeVar

from turnfold.adapters.threads import settle, user_threads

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
        call_soon(here, wake)

    def wake() -> None:
        if not ended.done():
            ended.set_result(None)

    loop.call_soon_threadsafe(start)
    try:
        await ended
    except asyncio.CancelledError:
        call_soon(loop, lambda: tasks[0].cancel())
        raise
    return tasks.pop().result()


def call_soon(loop: asyncio.AbstractEventLoop, callback: Callable[..., object], *args: Any) -> None:
    """From any thread."""
    with contextlib.suppress(RuntimeError):  # it has closed, so nobody is left there to tell
        loop.call_soon_threadsafe(callback, *args)


_spawned: set["asyncio.Task[None]"] = set()


def spawn(work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
    """Brief work that must outlive its caller. A loop itself holds a task only weakly."""
    _spawned.add(task := asyncio.create_task(work))
    task.add_done_callback(_spawned.discard)
    return task


class LoopAffinity:
    """Keeps an object on one loop at a time: whichever it has work on. Other loops' callers visit.

    A loop may end as soon as its own callers have left, so the last of them sees the visitors out.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._hosts = self._visitors = 0
        self._pid = os.getpid()
        self.wanted_by: set[object] = set()  # callers who wait for it to come to their own loops

    @property
    def is_elsewhere(self) -> bool:
        """Whether it is at work on another loop than the running one."""
        return self._is_at_work and self._loop is not asyncio.get_running_loop()

    @property
    def _is_at_work(self) -> bool:
        return bool((self._hosts or self._visitors) and self._loop and self._loop.is_running())

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        if self._pid != os.getpid():
            if self._hosts or self._visitors:  # the parent's, and its threads are not here
                work.close()
                raise RuntimeError(
                    "this object was at work when the process forked; open another with its id"
                )
            self._mutex, self._pid = threading.Lock(), os.getpid()
        try:
            with self.staying() as loop:
                return await on_loop(loop, work)
        finally:
            while self._visitors and not self._hosts and not self.is_elsewhere:
                await asyncio.sleep(0.001)

    @contextlib.contextmanager
    def staying(self) -> Iterator[asyncio.AbstractEventLoop]:
        here = asyncio.get_running_loop()
        with self._mutex:
            loop = self._loop = self._loop if self._loop and self._is_at_work else here
            self._count(loop is here, +1)
        try:
            yield loop
        finally:
            with self._mutex:
                self._count(loop is here, -1)

    def _count(self, is_host: bool, change: int) -> None:
        if is_host:
            self._hosts += change
        else:
            self._visitors += change


class Mutex:
    """A fair lock for tasks. Unlike asyncio's, it outlives its loop, as across `asyncio.run`s."""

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


# Windows lets no Ctrl-C into a wait for a lock, so there we come up for it now and then.
_LONGEST_WAIT = 0.1 if os.name == "nt" else None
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
                try:
                    job = jobs.get(timeout=_LONGEST_WAIT)
                except queue.Empty:
                    continue
                job()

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
