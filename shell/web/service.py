"""What all requests share, and what one request has."""

import contextlib
import logging
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
    Mapping,
    Sequence,
)
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from attrs import frozen
from sse_starlette import EventSourceResponse
from starlette.requests import Request

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.adapters.stores.opening import lease
from turnfold.core.context.request import READ, SEARCH
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.events import ClientToolsSet
from turnfold.core.values.jsontext import dump
from turnfold.core.views import replies
from turnfold.core.views.chat.access import Access, Caller, access_of, stored_key

from ..agent import Agent
from ..answerers import LocalHandle
from ..conversation import Client
from ..errors import LoopError, unwrap
from ..session import Handle, StoreChoice
from ..worker import DriverPool, opener_of
from . import bodies
from .bodies import HEADERS, forbidden, invalid, not_found
from .reading import Reader

# Responses that stay open, and how many there may be.


_SEND_SECONDS = 60  # a client that reads nothing for this long is dropped, and may resume

_log = logging.getLogger("turnfold")


class OpenStreams:
    def __init__(self) -> None:
        self._by_user: Counter[str] = Counter()
        self._total = 0

    @contextlib.contextmanager
    def one_for(self, user_id: str) -> Iterator[None]:
        if self._by_user[user_id] >= bodies.STREAMS_PER_USER:
            raise LoopError("too_many", f"a user's limit is {bodies.STREAMS_PER_USER} open streams")
        if self._total >= bodies.STREAMS:
            raise LoopError("too_many", f"the server's limit is {bodies.STREAMS:,} open streams")
        self._by_user[user_id] += 1
        self._total += 1
        try:
            yield
        finally:
            self._total -= 1
            self._by_user[user_id] -= 1
            if not self._by_user[user_id]:
                del self._by_user[user_id]


def frame(data: str, event: str | None = None, id: int | None = None) -> str:
    """`data` is JSON, which has no line break."""
    head = (f"event: {event}\n" if event else "") + ("" if id is None else f"id: {id}\n")
    return f"{head}data: {data}\n\n"


def event_stream(
    frames: AsyncGenerator[str, None], headers: Mapping[str, str] | None = None
) -> EventSourceResponse:
    """It pings while it is quiet, and ends when the server is told to stop."""

    async def encoded() -> AsyncGenerator[bytes, None]:
        try:
            async with contextlib.aclosing(frames):
                async for text in frames:
                    if text:
                        yield text.encode()
        except (LoopError, StoreError) as error:  # the client's next request will be told
            _log.warning("a stream ended early: %s", error)

    return EventSourceResponse(
        encoded(),
        headers=HEADERS | dict(headers or {}),
        sep="\n",  # AG-UI's client cannot read CRLF
        send_timeout=_SEND_SECONDS,
    )


# Writing to a conversation for a caller: what they may do, and the agent's guards.


class _Appender(Client):
    """A client that returns once its input is stored, and leaves the driving to a worker."""

    def __init__(self, handle: LocalHandle) -> None:
        self._handle = handle

    async def _reply(
        self, goal: Callable[[State], replies.Outcome], own: Sequence[int]
    ) -> replies.Reply:
        return replies.Reply(status="waiting")


class Writer:
    def __init__(self, handle: LocalHandle, caller: Caller, access: Access) -> None:
        self._handle, self._chat = handle, _Appender(handle)
        self._caller, self.access = caller, access

    @property
    def seq(self) -> int:
        return self._handle.log.state.seq

    async def send(self, content: Sequence[bodies.Piece], key: str | None) -> None:
        self._require_owner("send messages")
        key = None if key is None else stored_key(bodies.checked_id("a key", key))
        is_full = len(self._handle.log.state.inbox) >= bodies.QUEUED_MESSAGES
        if is_full and not await self._handle.log.ask(partial(intents.is_repeat, key=key)):
            cause = f"{bodies.QUEUED_MESSAGES} messages are queued already, which is the limit"
            raise LoopError("too_many", cause)
        unwrap(await self._chat.submit(content, key=key))

    async def cancel(self) -> bool:
        self._require_owner("cancel a turn")
        return unwrap(await self._chat.cancel())

    async def approve(self, call_id: str, arguments: Mapping[str, Any] | None = None) -> None:
        self._require_decider()
        if arguments is not None:
            if not self.access.is_reviewer:
                raise forbidden("only a reviewer may edit arguments")
            bodies.checked_text("the edit", dump(arguments))
        unwrap(await self._chat.approve(call_id, by=self._caller.user_id, arguments=arguments))

    async def deny(self, call_id: str, reason: str) -> None:
        self._require_decider()
        bodies.checked_text("the reason", reason)
        unwrap(await self._chat.deny(call_id, reason, by=self._caller.user_id))

    async def resolve(
        self, call_id: str, result: object, *, is_error: bool, is_clients: bool
    ) -> None:
        if is_clients:
            self._require_owner("answer its client's tools")
        elif not self.access.is_reviewer:
            raise forbidden("only a reviewer may resolve a call of the agent's own tools")
        unwrap(await self._chat.resolve(call_id, result, is_error=is_error))

    async def declare(self, tools: tuple[ToolSpec, ...]) -> None:
        """The client's tools go in the log, so that whoever drives knows them."""
        self._require_owner("declare tools")
        own = (it for agent in self._handle.registry.agents() for it in agent.config.tools)
        taken = {it.name for it in (*own, READ, SEARCH)}
        for tool in tools:
            if tool.name in taken:
                raise invalid(f"the client's tool {tool.name!r} has the name of one of the agent's")
        if self._handle.log.state.setup.client_tools != tools:
            await self._handle.append(lambda _: [ClientToolsSet(tools)])

    def _require_owner(self, action: str) -> None:
        if not self.access.is_owner:
            raise forbidden(f"only the conversation's owner may {action}")

    def _require_decider(self) -> None:
        if not self.access.may_decide:
            raise forbidden("you may not approve or deny this conversation's calls")


# What all requests share, and what one request has.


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
