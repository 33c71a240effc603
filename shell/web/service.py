"""What all requests share, and what one request has: its caller, and perhaps an open stream."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from urllib.parse import unquote

from attrs import frozen
from sse_starlette import EventSourceResponse
from starlette.exceptions import HTTPException
from starlette.requests import Request

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.adapters.threads import call_user
from turnfold.core.views.chat.access import Caller, access_of
from turnfold.core.views.chat.transcript import Transcript

from ..errors import LoopError
from ..host import Host, not_found
from ..session import session_of
from . import bodies
from .bodies import HEADERS
from .reading import Reader
from .writing import Writer

Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]

TRUSTED_SECONDS = 5  # after which a stream asks again who its reader is
_SEND_SECONDS = 60  # a client that reads nothing for this long is dropped, and may resume

_log = logging.getLogger("turnfold")


class Service:
    def __init__(self, host: Host, authenticate: Authenticate, client_tools: bool) -> None:
        self.host, self._authenticate, self.client_tools = host, authenticate, client_tools
        self.reader = Reader(host)
        self._streams: Counter[str] = Counter()  # that are open, by user
        self._all_streams = 0

    async def caller_of(self, request: Request) -> Caller:
        caller = await call_user(self._authenticate, request)
        if not isinstance(caller, Caller | None):
            raise TypeError(f"authenticate returns a Caller or None, not {type(caller).__name__}")
        if caller is None:
            raise LoopError("unauthenticated", "sign in first")
        # A page says whom it was drawn for, as its browser's cookie may be another's by now.
        expected = request.headers.get("turnfold-caller")
        if expected is not None and unquote(expected) != caller.user_id:
            raise LoopError("unauthenticated", "another user has signed in")
        return caller

    @contextlib.contextmanager
    def stream_for(self, user_id: str) -> Iterator[None]:
        if self._streams[user_id] >= (limit := bodies.STREAMS_PER_USER):
            raise LoopError("too_many", f"a user's limit is {limit} open streams")
        if self._all_streams >= (limit := bodies.STREAMS):
            raise LoopError("too_many", f"the server's limit is {limit:,} open streams")
        self._streams[user_id] += 1
        self._all_streams += 1
        try:
            yield
        finally:
            self._all_streams -= 1
            self._streams[user_id] -= 1
            if not self._streams[user_id]:
                del self._streams[user_id]


@frozen(slots=False)
class RequestContext:
    """One authenticated request."""

    service: Service
    request: Request
    caller: Caller
    authenticated_at: float  # by `time.monotonic`
    held: contextlib.ExitStack  # until the response has been sent

    @cached_property
    def id(self) -> str:
        return bodies.checked_id("a conversation's id", self.request.path_params["id"])

    @property
    def call_id(self) -> str:
        return bodies.checked_id("a call's id", self.request.path_params["call_id"])

    @property
    def store(self) -> IndexedStore:
        return self.service.host.store

    @property
    def reader(self) -> Reader:
        return self.service.reader

    @contextlib.asynccontextmanager
    async def writer(self, id: str, *, may_be_new: bool = False) -> AsyncIterator[Writer]:
        async with contextlib.AsyncExitStack() as stack:
            try:
                chat = await stack.enter_async_context(self.service.host.client(id))
            except Exception:  # a group's log, say, or an id that the agent's function refuses
                await self.reader.read(id, self.caller, may_be_new=may_be_new)  # 404 comes first
                raise
            session = session_of(chat)
            is_new = not session.state.seq
            owner = self.caller.user_id if is_new else session.state.setup.user_id
            access = access_of(self.caller, owner)
            if (
                access is None
                or (is_new and not may_be_new)
                or session.user_id not in (None, owner)
            ):
                raise not_found()
            session.user_id = owner  # each append checks it, so two users cannot both begin a log
            yield Writer(chat, self.caller, access)

    def take_stream(self) -> None:
        """Before anything is stored, so that a refusal leaves nothing behind."""
        self.held.enter_context(self.service.stream_for(self.caller.user_id))

    def stream(
        self,
        transcript: Transcript,
        frames: AsyncGenerator[str, None],
        headers: Mapping[str, str] | None = None,
        *,
        ping: float = 15,
    ) -> EventSourceResponse:
        """It pings every `ping` seconds, and ends when the server is told to stop."""
        return EventSourceResponse(
            self._while_allowed(transcript.state.setup.user_id, frames),
            headers=HEADERS | dict(headers or {}),
            ping=ping,
            sep="\n",  # AG-UI's client cannot read CRLF
            send_timeout=_SEND_SECONDS,
        )

    async def _while_allowed(
        self, owner: str | None, frames: AsyncGenerator[str, None]
    ) -> AsyncGenerator[bytes, None]:
        asked_at = self.authenticated_at
        try:
            async with contextlib.aclosing(frames):
                async for text in frames:
                    if text and time.monotonic() - asked_at > TRUSTED_SECONDS:
                        asked_at = time.monotonic()
                        if not await self._has_same_access(owner):
                            return
                    if text:
                        yield text.encode()
        except (LoopError, StoreError) as error:  # the client's next request will be told
            _log.warning("a stream ended early: %s", error)

    async def _has_same_access(self, owner: str | None) -> bool:
        try:
            caller = await self.service.caller_of(self.request)
        except (LoopError, HTTPException):  # the second is how a login turns a stranger away
            return False
        return access_of(caller, owner) == access_of(self.caller, owner)


def frame(data: str, event: str | None = None, id: int | None = None) -> str:
    """`data` is JSON, which has no line break."""
    head = (f"event: {event}\n" if event else "") + ("" if id is None else f"id: {id}\n")
    return f"{head}data: {data}\n\n"
