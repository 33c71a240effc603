"""Responses that stay open, and how many there may be."""

import contextlib
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping

from sse_starlette import EventSourceResponse

from turnfold.adapters.stores import StoreError

from ..errors import LoopError
from . import limits
from .refusals import HEADERS

_SEND_SECONDS = 60  # a client that reads nothing for this long is dropped, and may resume

_log = logging.getLogger("turnfold")


class OpenStreams:
    def __init__(self) -> None:
        self._by_user: Counter[str] = Counter()
        self._total = 0

    @contextlib.contextmanager
    def one_for(self, user_id: str) -> Iterator[None]:
        if self._by_user[user_id] >= limits.STREAMS_PER_USER:
            raise LoopError("too_many", f"a user's limit is {limits.STREAMS_PER_USER} open streams")
        if self._total >= limits.STREAMS:
            raise LoopError("too_many", f"the server's limit is {limits.STREAMS:,} open streams")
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
