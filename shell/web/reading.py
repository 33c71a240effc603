"""Reading and following conversations, as transcripts."""

import asyncio
import contextlib
from collections import OrderedDict
from collections.abc import AsyncGenerator, Collection
from typing import get_args

from starlette.datastructures import QueryParams

from turnfold.adapters.stores import IndexedStore, LogInfo, Store, StoreError
from turnfold.adapters.stores.rows import MAX_ID_LENGTH
from turnfold.core.machine.transitions import Impossible
from turnfold.core.values.events import GROUP_PREFIX, Event, Opened
from turnfold.core.values.exchange import Delta
from turnfold.core.views.chat.access import Access, Caller, access_of
from turnfold.core.views.chat.transcript import Transcript, step
from turnfold.core.views.status import Status

from ..conversation import AsyncRemoteConversation
from ..engine.log import LazyLog, events_after
from .bodies import LARGEST_PAGE, PAGE, invalid, not_found

_KEPT = 256  # transcripts, so that a conversation in use is not folded again for each request
_FOLD_SLICE = 200  # events, after which other requests get their turn


class Reader:
    def __init__(self, store: Store) -> None:
        self._store = store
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
        for count, event in enumerate(events, 1):
            transcript = _step(id, transcript, event)
            if count % _FOLD_SLICE == 0:
                await asyncio.sleep(0)
        self._keep(id, transcript)
        return transcript, access

    async def owner(self, id: str, caller: Caller) -> tuple[bool, str | None]:
        """Whether the log is yet to begin, and whose it is, without reading all of it."""
        log = LazyLog(self._store, id)
        try:
            await log.catch_up()
        except StoreError as error:
            if error.kind == "corrupt_log":  # or a group's, or another's: then it is not found
                await self.read(id, caller)
            raise
        return not log.state.seq, log.state.setup.user_id

    async def follow(
        self, id: str, transcript: Transcript
    ) -> AsyncGenerator[tuple[Transcript, Event | Delta], None]:
        """Each later event or delta, with the transcript after it."""
        owner = transcript.state.setup.user_id
        chat = AsyncRemoteConversation(id=id, store=self._store, user_id=owner)
        try:
            async with contextlib.aclosing(chat.watch(after=transcript.state.seq)) as news:
                async for item in news:
                    if isinstance(item, Event):
                        transcript = _step(id, transcript, item)
                    yield transcript, item
        finally:
            await chat.close()

    async def _news(self, id: str) -> tuple[Transcript, list[Event]]:
        if (known := self._recent.get(id)) is not None:
            news = await events_after(self._store, id, known.state.seq, known.event_id)
            if news is not None:
                return known, list(news)
            self._recent.pop(id, None)
        return Transcript(), list(await self._store.read(id))

    def _keep(self, id: str, transcript: Transcript) -> None:
        if transcript.state.seq:
            self._recent[id] = transcript
            self._recent.move_to_end(id)
        if len(self._recent) > _KEPT:
            self._recent.popitem(last=False)


def _step(id: str, transcript: Transcript, event: Event) -> Transcript:
    if isinstance(after := step(transcript, event), Impossible):
        where = f"event {event.seq} ({event.type}) of the log {id!r}"
        raise StoreError(f"{where} cannot be applied: {after.reason}", kind="corrupt_log")
    return after


# Pages of the conversations that a caller may see.


_FEW_USERS = 50  # up to this, ask for each one's logs; past it, sift everybody's


def status_in(query: QueryParams) -> Status | None:
    statuses: dict[str, Status] = {status: status for status in get_args(Status)}
    if (given := query.get("status")) and given not in statuses:
        raise invalid(f"status is one of {', '.join(statuses)}")
    return statuses.get(given or "")


def number(name: str, text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 18):
        raise invalid(f"{name} must be a whole number")
    return int(text)


async def page(
    store: IndexedStore, caller: Caller, status: Status | None, query: QueryParams
) -> tuple[list[LogInfo], str | None]:
    """Its conversations, and where the next page begins."""
    limit = number("limit", query.get("limit") or str(PAGE))
    if not 0 < limit <= LARGEST_PAGE:
        raise invalid(f"limit is from 1 to {LARGEST_PAGE}")
    before = _read_cursor(cursor) if (cursor := query.get("before")) else None
    reviewed = () if isinstance(caller.approves, str) else caller.approves
    users = None if caller.approves == "all" else {caller.user_id, *reviewed}
    if users is None or len(users) > _FEW_USERS:
        logs = await _sift(store, None, users, status, limit + 1, before)
    else:
        logs = [
            it for who in users for it in await _sift(store, who, None, status, limit + 1, before)
        ]
        if len(users) > 1:
            logs.sort(key=lambda log: (-log.updated_at, log.id))
    if len(logs) <= limit:
        return logs, None
    last = logs[limit - 1]
    return logs[:limit], f"{last.updated_at}.{last.id.encode().hex()}"


async def _sift(
    store: IndexedStore,
    user_id: str | None,
    users: Collection[str] | None,
    status: Status | None,
    wanted: int,
    before: LogInfo | None,
) -> list[LogInfo]:
    found: list[LogInfo] = []
    size = wanted if users is None else 1000
    while len(found) < wanted:
        logs = await store.list_logs(user_id=user_id, status=status, limit=size, before=before)
        theirs = (log for log in logs if users is None or log.user_id in users)
        found += (log for log in theirs if log.kind == "conversation")
        if len(logs) < size:
            break
        before = logs[-1]
    return found


def _read_cursor(cursor: str) -> LogInfo:
    updated_at, _, id = cursor.partition(".")
    try:
        name = bytes.fromhex(id).decode()
    except ValueError:
        name = ""
    if not name or "\0" in name or len(name) > MAX_ID_LENGTH:
        raise invalid("before must be the `next` of the previous page")
    return LogInfo(name, "conversation", None, 0, 0, number("before", updated_at))
