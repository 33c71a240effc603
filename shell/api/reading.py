"""The methods of a conversation that read its log, and add nothing to it."""

import copy
from collections.abc import AsyncGenerator
from typing import Self

from returns.result import Result

from turnfold.adapters.stores import StoreError
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta

from ..engine.feed import Feed
from ..engine.forking import fork_log
from ..errors import LoopError, loop_error, unwrap
from .handle import Handle
from .opening import OpensLog


class ReadsLog(OpensLog):
    _handle: Handle

    def watch(self, after: int = 0) -> AsyncGenerator[Event | Delta, None]:
        """Each event past the `seq` `after`, once and in order, with replies' text in between.

        It goes on until it is closed, which cancels nothing. A failure raises `LoopError`.
        """
        if isinstance(after, bool) or not isinstance(after, int):
            raise TypeError(f"after must be an event's seq, not {type(after).__name__}")
        if not 0 <= after < 2**62:
            raise ValueError(f"after must be 0 or an event's seq, not {after}")
        return self._watch(after)

    async def load_history(self) -> Result[None, LoopError]:
        """Have a lazy conversation read its whole log, and keep all of it from here on."""
        return (await self._handle.attempt(self._handle.load_history())).map(lambda _: None)

    async def fork(
        self, at: int | None = None, *, id: str | None = None
    ) -> Result[Self, LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""

        async def work() -> Self:
            handle, log = self._handle, self._handle.log
            latest = (await handle.refresh()).seq
            events = await log.store.read(log.id) if log.events is None else log.events
            new_id = id or log.clock.token()
            await fork_log(events, latest if at is None else at, log.id, log.store, new_id)
            fork = copy.copy(self)
            fork._handle = handle.sibling(new_id)
            await fork._handle.refresh()
            return fork

        return await self._handle.attempt(work())

    async def _watch(self, after: int) -> AsyncGenerator[Event | Delta, None]:
        handle = self._handle
        unwrap(await self.refresh())  # which fails if the log is another user's
        try:
            with handle.streaming(), Feed(handle.log, after) as feed:
                while not handle.is_closed:
                    items = await feed.take()
                    if items and not handle.log.state.seq:  # it was opened since we looked
                        unwrap(await self.refresh())
                    for item in items:
                        yield item
                    await feed.wait()
        except StoreError as error:
            raise loop_error(error) from None
