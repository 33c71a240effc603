"""What all requests share, and what one request has."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import frozen
from starlette.requests import Request

from turnfold.adapters.stores import IndexedStore
from turnfold.adapters.stores.opening import lease
from turnfold.core.views.chat.access import Caller, access_of

from ..api.agent import Agent
from ..api.driver_pool import DriverPool, opener_of
from ..api.handle import Handle, StoreChoice
from ..api.local_handle import LocalHandle
from ..errors import LoopError
from . import bodies
from .reading import Reader
from .refusals import not_found
from .streams import OpenStreams
from .writing import Writer

if TYPE_CHECKING:
    from ..temporal.task_queue import TaskQueue

Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]


class Service:
    def __init__(
        self,
        agent: Agent | Callable[..., Any],
        store: StoreChoice,
        client_tools: bool,
        queue: "TaskQueue | None",
    ) -> None:
        opened, self.release = lease(store)
        if not isinstance(opened, IndexedStore):
            raise TypeError("the web app needs a store that lists and streams: an IndexedStore")
        self.agent, self.store, self.client_tools = agent, opened, client_tools
        self._pool, self._queue = DriverPool(opener_of(agent), opened), queue
        self.reader, self.streams = Reader(opened), OpenStreams()

    async def open(self, id: str) -> LocalHandle:
        """As a worker opens it, so lazily, and with the same guards and `deps`."""
        handle = await self._pool.open(id)
        if self._queue is not None:
            self._queue.announce_appends(handle.log)
        return handle


@frozen(slots=False)
class RequestContext:
    """One authenticated request."""

    service: Service
    request: Request
    caller: Caller
    held: contextlib.ExitStack  # until the response has been sent

    @cached_property
    def id(self) -> str:
        return bodies.checked_id("a conversation's id", self.request.path_params["id"])

    @property
    def call_id(self) -> str:
        return bodies.checked_id("a call's id", self.request.path_params["call_id"])

    @property
    def store(self) -> IndexedStore:
        return self.service.store

    @property
    def reader(self) -> Reader:
        return self.service.reader

    def take_stream(self) -> None:
        self.held.enter_context(self.service.streams.one_for(self.caller.user_id))

    @contextlib.asynccontextmanager
    async def writer(self, id: str, *, may_be_new: bool = False) -> AsyncIterator[Writer]:
        is_new, owner = await self.reader.owner(id, self.caller)
        if is_new and may_be_new:
            owner = self.caller.user_id
        if (is_new and not may_be_new) or (access := access_of(self.caller, owner)) is None:
            raise not_found()
        handle = await self.service.open(id)
        try:
            if handle.user_id not in (None, owner):
                raise not_found()
            handle.user_id = owner  # each append checks it, so two users cannot both begin a log
            await handle.refresh()
            yield Writer(handle, self.caller, access)
        except LoopError:
            state = handle.log.state
            if state.seq and state.setup.user_id != owner:
                raise not_found() from None
            raise
        finally:
            # Only its hold on the store. The executor is the running turn's to clean up.
            await Handle.close(handle)
