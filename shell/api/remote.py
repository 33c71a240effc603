"""`AsyncRemoteConversation`: a conversation that workers drive."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable

from returns.result import Result

from turnfold.adapters.guards import Guard, guards_in
from turnfold.adapters.stores import StoreError
from turnfold.core.machine import intents
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.toolkit import check_sending
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content, user_message
from turnfold.core.values.problem import Problem
from turnfold.core.views.progress import Progress, as_logged
from turnfold.core.views.replies import Reply, is_answering

from ..engine.feed import Feed
from ..errors import LoopError
from .agent import Agent
from .checks import check_names
from .client import Client
from .getters import Getters
from .handle import StoreChoice
from .remote_handle import TASK_QUEUE, RemoteHandle, queue_at

_NO_AGENT_YET = Problem(
    "invalid_input", "no agent has answered yet, so there is none to transfer from"
)


class AsyncRemoteConversation(Getters, Client):
    """A conversation that workers drive. It needs neither the agent, nor its tools or keys.

    To stop waiting, by `timeout` or otherwise, leaves the turn running; `cancel` ends it.
    """

    _handle: RemoteHandle

    def __init__(
        self,
        *,
        store: StoreChoice,
        temporal: str | None = None,
        id: str | None = None,
        user_id: str | None = None,
        task_queue: str = TASK_QUEUE,
        timeout: float | None = None,
        guards: Iterable[Guard] = (),
    ) -> None:
        if store is None:
            raise ValueError("workers cannot reach a store in memory: give a path or a URL")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be a number of seconds above 0, not {timeout!r}")
        queue = queue_at(temporal, task_queue)
        self._handle = RemoteHandle(id, store, user_id, queue, timeout, guards_in(guards))

    async def read(self) -> Result[State, LoopError]:
        """The state as it is now, with its `messages`, `pending_approvals` and `analytics`."""
        return await self._handle.attempt(self._handle.load_history())

    async def transfer(self, agent: Agent | str) -> Result[None, LoopError]:
        """To an agent, or its name. Only a worker that knows the name will answer from then on."""
        name = agent.name if isinstance(agent, Agent) else agent
        check_names(agent=name or "")
        return await self._append(
            lambda state: intents.transfer(state, name) if state.setup.agent else _NO_AGENT_YET
        )

    async def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> AsyncGenerator[Delta | Progress | Result[Reply, LoopError], None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels nothing.
        """
        check_sending(when, key)
        queued: list[tuple[int, State]] = []
        is_settled, loop = asyncio.Event(), asyncio.get_running_loop()

        def on_queued(seq: int, state: State) -> None:  # on the object's loop, maybe not ours
            queued.append((seq, state))
            loop.call_soon_threadsafe(is_settled.set)

        work = self._handle.attempt(self._send(user_message(content), when, key, on_queued))
        sending = asyncio.ensure_future(work)
        sending.add_done_callback(lambda _: is_settled.set())
        try:
            await is_settled.wait()
            if queued:
                async with contextlib.aclosing(self._narrate(*queued[0], sending)) as items:
                    async for item in items:
                        yield item
            result = await sending
        finally:
            sending.cancel()
            await asyncio.wait([sending])
        yield result

    async def _narrate(
        self, seq: int, state: State, sending: "asyncio.Future[Result[Reply, LoopError]]"
    ) -> AsyncGenerator[Delta | Progress, None]:
        """What the turn that takes the input at `seq` shows, until `sending` has its result."""
        # If the store fails for good, that result says so.
        with contextlib.suppress(StoreError), Feed(self._handle.log, state.seq) as feed:
            is_over = False
            sending.add_done_callback(lambda _: feed.wake())
            while not is_over:
                if is_over := sending.done():
                    feed.wake()
                for item in await feed.take():
                    if isinstance(item, Delta):
                        if is_answering(state, seq):
                            yield item
                    elif isinstance(after := step(state, item), State):
                        for progress in as_logged(state, item, after, seq):
                            yield progress
                        state = after
                if not is_over:
                    await feed.wait()
