"""One object's hold on a stored log: its state, and the way to write to it."""

import asyncio
import contextlib
import os
import weakref
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

from returns.result import Failure, Result

from turnfold.adapters.stores import Store, StoreError
from turnfold.adapters.stores.opening import lease
from turnfold.adapters.stores.plain import is_plain
from turnfold.core.kinds import LogKind, S
from turnfold.core.machine.intents import Intent
from turnfold.core.values.events import Event

from .bridge import LoopAffinity, block
from .checks import check_names
from .engine.clock import current_clock
from .engine.log import LazyLog, Log, fork_log
from .engine.observer import is_awaited_by
from .errors import LoopError, attempt, loop_error

T = TypeVar("T")

StoreChoice = str | os.PathLike[str] | Store | None

_GLANCE = 0.01  # seconds between looks at an object that is at work on another event loop


class Session(Generic[S]):
    """With a `user_id`, it refuses another user's log. A `lazy` one opens from a snapshot."""

    def __init__(
        self,
        kind: LogKind[S],
        id: str | None,
        store: StoreChoice,
        user_id: str | None = None,
        *,
        lazy: bool = False,
    ) -> None:
        check_names(id=id, user_id=user_id)
        opened, release = lease(store)
        self.id, self.user_id = id or current_clock.get().token(), user_id
        log: Log[Any] = LazyLog(opened, self.id) if lazy else Log(opened, self.id, kind)
        self.log: Log[S] = log
        self.affinity = LoopAffinity()
        self.may_have_workers = store is not None and not is_plain(opened)
        self._place = opened if store is None else store
        self._whole: Log[S] | None = None  # of a lazy log, as far as a getter has needed it
        self._release = weakref.finalize(self.log, release)  # a driver may outlive the object

    def sibling(self, id: str) -> "Session[S]":
        """On another log of the same store."""
        is_lazy = isinstance(self.log, LazyLog)
        return Session(self.log.kind, id, self._place, self.user_id, lazy=is_lazy)

    # Reading. A getter cannot await, so one that needs more than has been read blocks.

    @property
    def state(self) -> S:
        if not self.log.is_loaded:
            self.log.take_from(_caught_up(self.log.reader()))
        return self._if_ours(self.log.state)

    def whole(self) -> tuple[S, list[Event]]:
        """The state with all of its history, and its events."""
        state, log = self.state, self.log
        if log.events is None:
            if self._whole is None or self._whole.state.seq < state.seq:
                reader = Log(log.store, log.id, log.kind)  # other threads may be using `_whole`
                if self._whole is not None:
                    reader.take_from(self._whole)
                self._whole = _caught_up(reader)
            log = self._whole
            state = self._if_ours(log.state)
        return state, (log.events or [])[: state.seq]

    async def refresh(self) -> S:
        self.refuse_if_closed()
        await self.log.catch_up()
        return self.state

    async def load_history(self) -> S:
        await self.refresh()
        if isinstance(self.log, LazyLog):
            await self.log.load_history()
        return self.state

    def _if_ours(self, state: S) -> S:
        if problem := self.log.kind.wrong_user(state, self.user_id):
            raise loop_error(problem)
        return state

    # Writing, and waiting.

    async def append(self, intent: Callable[[S], Intent]) -> tuple[S, S]:
        """Store what the intent comes to, and give the states before and after that."""
        self.refuse_if_closed()
        before, after = await self.log.append(intent, self.user_id)
        if before is not after:
            wake_workers(self.id)
        return before, after

    async def begin_as_fork(self, events: Sequence[Event], parent: str) -> Sequence[Event]:
        """Store a copy of these in a log that is new, with whatever was unfinished closed."""
        return await fork_log(events, len(events), parent, self.log.store, self.id)

    async def wait_for(
        self, goal: Callable[[S], T | None], wait: Callable[[], Coroutine[Any, Any, T]]
    ) -> T:
        """Run `wait` on the caller's own event loop, as another may end at any time.

        Until the object can come here, we only look whether the other loop has reached `goal`.
        """
        affinity, caller = self.affinity, object()
        affinity.wanted_by.add(caller)
        try:
            while affinity.is_elsewhere:
                if (outcome := await affinity.run(self.log.ask(goal))) is not None:
                    return outcome
                await asyncio.sleep(_GLANCE)
        finally:
            affinity.wanted_by.remove(caller)
        return await affinity.run(wait())

    @property
    def is_awaiting_caller(self) -> bool:
        """Whether the code now running is a tool or a handler that the log's driver waits for."""
        return is_awaited_by(self.log.name)

    # Letting go.

    @property
    def is_closed(self) -> bool:
        return not self._release.alive

    def refuse_if_closed(self) -> None:
        if self.is_closed:
            raise RuntimeError("this object is closed; open another with its id")

    def close(self) -> None:
        self._release()


def _caught_up(reader: Log[S]) -> Log[S]:
    try:
        block(reader.catch_up(), shared=False)
    except StoreError as error:
        raise loop_error(error) from None
    return reader


class OnSession(Generic[S]):
    """What conversations and groups share. `async with` reads the log, or the first getter."""

    _session: Session[S]

    @property
    def id(self) -> str:
        return self._session.id

    async def refresh(self) -> Result[None, LoopError]:
        """Catch up with other writers."""
        session = self._session
        return (await attempt(session.affinity.run(session.refresh()))).map(lambda _: None)

    async def close(self) -> None:
        """Let go of the store, once running calls have finished. The log itself stays as it is."""
        self._session.close()

    async def __aenter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        if isinstance(result := await self.refresh(), Failure):
            await self.close()
            raise result.failure()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def session_of(opened: object) -> Session[Any]:
    """That of a conversation or a group, async or blocking."""
    opened = getattr(opened, "_async", opened)
    if not isinstance(opened, OnSession):
        raise TypeError(f"expected a conversation or a group, not {type(opened).__name__}")
    return opened._session


# Telling this process's workers of new input, so that they need not wait for their next look.


_workers: set[Callable[[str], object]] = set()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.clear)


@contextlib.contextmanager
def on_input(wake: Callable[[str], object]) -> Iterator[None]:
    """`wake(id)` is called from any thread, and for a log in any store."""
    _workers.add(wake)
    try:
        yield
    finally:
        _workers.discard(wake)


def wake_workers(id: str) -> None:
    for wake in tuple(_workers):
        wake(id)
