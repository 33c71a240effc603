"""Reading, following and listing the conversations that a caller may see."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from typing import get_args

from returns.result import Failure
from starlette.datastructures import QueryParams

from turnfold.adapters.stores import LogInfo, StoreError
from turnfold.adapters.stores.rows import MAX_ID_LENGTH
from turnfold.core.values.events import GROUP_PREFIX, Event, Opened, Redacted
from turnfold.core.values.exchange import Delta
from turnfold.core.values.owners import NO_WORKER
from turnfold.core.views.chat.access import Access, Caller, access_of
from turnfold.core.views.chat.transcript import Transcript
from turnfold.core.views.status import Status

from ..host import Host, not_found
from .bodies import LARGEST_PAGE, PAGE, invalid

News = list[tuple[Transcript, Event | Delta]]  # each with the transcript after it

_KEPT = 256  # transcripts, so that a conversation in use is not folded again for each request
_FOLD_SLICE = 200  # events, after which other requests get their turn


class Reader:
    def __init__(self, host: Host) -> None:
        self._host, self._store = host, host.store
        self._recent: OrderedDict[str, Transcript] = OrderedDict()

    async def read(
        self, id: str, caller: Caller, *, may_be_new: bool = False
    ) -> tuple[Transcript, Access]:
        transcript, events = await self._news(id)
        # Before the fold, so that neither its time nor its faults tell a stranger anything.
        if transcript.state.seq:
            owner = transcript.state.setup.user_id
        elif events and not events[0].type.startswith(GROUP_PREFIX):
            owner = events[0].user_id if isinstance(events[0], Opened) else None
        elif may_be_new and not events:
            owner = caller.user_id
        else:
            raise not_found()
        if (access := access_of(caller, owner)) is None:
            raise not_found()
        transcript = await self._fold(id, transcript, events)
        self._keep(id, transcript)
        return transcript, access

    async def follow(self, id: str, transcript: Transcript) -> AsyncGenerator[News, None]:
        """All that has come since the last time, so that a busy server writes less often."""
        following = self._host.follow(id, transcript.state.seq, transcript.event_id)
        async with contextlib.aclosing(following):
            async for items in following:
                news: News = []
                for item in items:
                    if isinstance(item, Redacted):  # what we have folded has been rewritten
                        events = (await self._store.read(id))[: item.seq]
                        transcript, news = await self._fold(id, Transcript(), events), []
                    elif isinstance(item, Event):
                        transcript = await self._fold(id, transcript, [item])
                    news.append((transcript, item))
                yield news

    async def page(
        self,
        caller: Caller,
        query: QueryParams,
        status: Status | None,
        *,
        text: str | None = None,
        oldest_first: bool = False,
    ) -> tuple[Sequence[LogInfo], str | None]:
        """Its conversations, and where the next page begins."""
        limit = number("limit", query.get("limit") or str(PAGE))
        if not 0 < limit <= LARGEST_PAGE:
            raise invalid(f"limit is from 1 to {LARGEST_PAGE}")
        reviewed = () if isinstance(caller.approves, str) else caller.approves
        logs = await self._store.list_logs(
            user_id=None if caller.approves == "all" else {caller.user_id, *reviewed},
            agent=self._host.owners,
            unowned=True,
            status=status,
            text=text,
            limit=limit + 1,
            before=_read_cursor(cursor) if (cursor := query.get("before")) else None,
            oldest_first=oldest_first,
        )
        ours = [log for log in logs[:limit] if log.owner != NO_WORKER]
        if len(logs) <= limit:
            return ours, None
        last = logs[limit - 1]
        return ours, f"{last.updated_at}.{last.id.encode().hex()}"

    async def _news(self, id: str) -> tuple[Transcript, Sequence[Event]]:
        if (known := self._recent.get(id)) is not None:
            news = await self._host.news(id, known.state.seq, known.event_id)
            if news is not None:
                return known, news
            self._recent.pop(id, None)
        return Transcript(), await self._store.read(id)

    async def _fold(self, id: str, transcript: Transcript, events: Sequence[Event]) -> Transcript:
        """Another agent's conversation is not found, even if it was ours when a stream began."""
        for start in range(0, len(events), _FOLD_SLICE):
            if start:
                await asyncio.sleep(0)
            folded = transcript.after(events[start : start + _FOLD_SLICE])
            if isinstance(folded, Failure):
                cause = f"the log {id!r} cannot be read: {folded.failure()}"
                raise StoreError(cause, kind="corrupt_log")
            transcript = folded.unwrap()
        if not self._host.owns(transcript.state):
            raise not_found()
        return transcript

    def _keep(self, id: str, transcript: Transcript) -> None:
        if transcript.state.seq:
            self._recent[id] = transcript
            self._recent.move_to_end(id)
        if len(self._recent) > _KEPT:
            self._recent.popitem(last=False)


def status_in(query: QueryParams) -> Status | None:
    statuses: dict[str, Status] = {status: status for status in get_args(Status)}
    if (given := query.get("status")) and given not in statuses:
        raise invalid(f"status is one of {', '.join(statuses)}")
    return statuses.get(given or "")


def number(name: str, text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise invalid(f"{name} must be a whole number")
    return int(text)


def _read_cursor(cursor: str) -> LogInfo:
    updated_at, _, id = cursor.partition(".")
    try:
        name = bytes.fromhex(id).decode()
    except ValueError:
        name = ""
    if not name or "\0" in name or len(name) > MAX_ID_LENGTH:
        raise invalid("before must be the `next` of the previous page")
    return LogInfo(name, "conversation", None, 0, 0, number("before", updated_at))
