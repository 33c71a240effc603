"""`AsyncConversation`: a durable conversation that has its agent, and drives its own turns."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any, Generic

from returns.result import Failure, Result

from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.toolkit import check_sending
from turnfold.core.values.analytics import Analytics
from turnfold.core.values.config import HistoryModeName
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content, user_message
from turnfold.core.views import replies
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..engine.registry import Registry
from ..errors import LoopError
from .agent import Agent, Compaction, Deps, Output, built, options_for
from .checks import check_count
from .client import Client
from .getters import Getters
from .handle import StoreChoice
from .handlers import Handlers, gather_callbacks
from .listening import Listener
from .local_handle import LocalHandle


class AsyncConversation(Getters, Client[Output], Generic[Deps, Output]):
    """Any number of objects, in any processes, may have the same `id` and `store` open at once.

    Omitted history options keep what the log has; a new log has `"full"` and 5. With `lazy`, it
    opens from a snapshot, and holds only what its next request needs.
    """

    _handle: LocalHandle

    def __init__(
        self,
        agent: Agent[Deps, Output],
        *,
        id: str | None = None,
        store: StoreChoice = None,
        user_id: str | None = None,
        handlers: Handlers | None = None,
        on_message: Callable[[Reply[Output]], object] | None = None,
        on_error: Callable[[LoopError], object] | None = None,
        on_complete: Callable[[Analytics], object] | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        on_delta: Callable[[Delta], object] | None = None,
        max_turns: int | None = None,
        history_mode: HistoryModeName | None = None,
        history_limit: int | None = None,
        compaction: Compaction | None = None,
        distill: bool = False,
        deps: Deps | None = None,
        lazy: bool = False,
    ) -> None:
        check_count("max_turns", max_turns, optional=True)
        callbacks = gather_callbacks(
            handlers,
            on_message=on_message,
            on_error=on_error,
            on_complete=on_complete,
            on_progress=on_progress,
            on_delta=on_delta,
        )
        options = options_for(compaction)._replace(max_turns=max_turns, distills=bool(distill))
        self._handle = LocalHandle(
            Registry(built(agent), options),
            id,
            store,
            user_id=user_id,
            callbacks=callbacks,
            deps=deps,
            lazy=lazy,
            history=(history_mode, history_limit),
        )

    async def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> AsyncGenerator[Delta | Progress | Result[Reply[Output], LoopError], None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn.
        """
        check_sending(when, key)
        items: asyncio.Queue[Delta | Progress | None] = asyncio.Queue()
        queued: list[int] = []

        def tap(item: Progress | Delta, state: State) -> None:
            if queued and replies.is_answering(state, queued[0]):
                items.put_nowait(item)

        work = self._send(user_message(content), when, key, lambda seq, _: queued.append(seq))
        task = asyncio.ensure_future(self._handle.attempt(work))
        task.add_done_callback(lambda _: items.put_nowait(None))
        self._handle.observer.taps.append(tap)
        try:
            while (item := await items.get()) is not None:
                yield item
        finally:
            self._handle.observer.taps.remove(tap)
            task.cancel()
            await asyncio.wait([task])
        yield task.result()

    async def listen(
        self, queue: "asyncio.Queue[Any]", settle: float = 0.15
    ) -> Result[None, LoopError]:
        """Answer what arrives on `queue`, a burst a turn, until cancelled or ended."""

        async def submit(item: Content, key: str) -> Result[None, LoopError]:
            try:
                return await self.submit(item, key=key)
            except TypeError as error:  # one bad item must not end the agent
                return Failure(LoopError("invalid_input", str(error)))

        async def work() -> None:
            self._refuse_deadlock()
            await self._handle.refresh()
            leaving = lambda state: intents.leave(state, self._handle.sent)  # noqa: E731
            await Listener(self._handle.runner, submit, settle, leaving).run(queue)

        return await self._handle.attempt(work())

    async def transfer(self, agent: Agent) -> Result[None, LoopError]:
        self._handle.registry.enrol(built(agent))
        return await self._append(partial(intents.transfer, agent=agent.name))
