"""Reading, following and listing the conversations that a caller may see."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncGenerator, Sequence
from typing import get_args

from starlette.datastructures import QueryParams

from turnfold.adapters.stores import LogInfo, StoreError
from turnfold.adapters.stores.rows import MAX_ID_LENGTH
from turnfold.core.machine.transitions import Impossible
from turnfold.core.values.events import GROUP_PREFIX, Event, Opened, Redacted
from turnfold.core.values.exchange import Delta
from turnfold.core.values.owners import NO_WORKER
from turnfold.core.views.chat.access import Access, Caller, access_of
from turnfold.core.views.chat.transcript import Transcript, step
from turnfold.core.views.status import Status

from ..engine.log import events_after
from ..engine.observer import Feed
from ..host import Host
from .bodies import LARGEST_PAGE, PAGE, invalid, not_found

News = list[tuple[Transcript, Event | Delta]]  # each with the transcript after it

_KEPT = 256  # transcripts, so that a conversation in use is not folded again for each request
_QUIET_SECONDS = 300  # after which an idle stream reads its log, in case it has missed a deletion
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
        seq, last_id = transcript.state.seq, transcript.event_id
        with Feed(self._store, id, seq, last_id, _QUIET_SECONDS) as feed:
            while True:
                news: News = []
                for item in await feed.take():
                    if isinstance(item, Redacted):  # what we have folded has been rewritten
                        events = await self._store.read(id)
                        transcript, news = (
                            await self._fold(id, Transcript(), events[: item.seq]),
                            [],
                        )
                    elif isinstance(item, Event):
                        transcript = await self._fold(id, transcript, [item])
                    news.append((transcript, item))
                if news:
                    yield news
                await feed.wait()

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
            news = await events_after(self._store, id, known.state.seq, known.event_id)
            if news is not None and not any(isinstance(event, Redacted) for event in news):
                return known, news
            self._recent.pop(id, None)
        return Transcript(), await self._store.read(id)

    async def _fold(self, id: str, transcript: Transcript, events: Sequence[Event]) -> Transcript:
        """Another agent's conversation is not found, even if it was ours when a stream began."""
        for count, event in enumerate(events, 1):
            if isinstance(after := step(transcript, event), Impossible):
                where = f"event {event.seq} ({event.type}) of the log {id!r}"
                raise StoreError(f"{where} cannot be applied: {after.reason}", kind="corrupt_log")
            transcript = after
            if count % _FOLD_SLICE == 0:
                await asyncio.sleep(0)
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
