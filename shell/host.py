"""One application's agents on one store: which logs are theirs, and how each is opened.

A worker and the web app both stand on this, so they agree on whose a conversation is.
"""

import asyncio
import contextlib
import inspect
import logging
import math
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import evolve

from turnfold.adapters.stores import IndexedStore, Server, StoreError
from turnfold.adapters.stores.opening import lease
from turnfold.core import serving
from turnfold.core.context.request import READ, SEARCH
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values import owners
from turnfold.core.values.events import Event, Guarded, InputGuarded, Redacted
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content, Message
from turnfold.core.views.progress import ShownText, ends_attempt
from turnfold.core.views.status import status_of

from .agent import Agent, built
from .answerers import Here, Intending
from .bridge import invoke
from .checks import check_names, check_seconds
from .conversation import (
    AsyncConversation,
    BaseConversation,
    answerer_of,
    opening_lazily,
)
from .engine.clock import current_clock
from .engine.log import Log, events_after
from .engine.observer import Feed, watch_log
from .errors import LoopError, loop_error
from .session import StoreChoice

if TYPE_CHECKING:
    from .temporal.task_queue import TaskQueue

Opener = Callable[..., object]  # given `id=` and `store=`, it gives a conversation
Names = Iterable[str | Agent[Any, Any]]

RETRY_FOR = serving.RETRY_FOR
_HANDED_ON = 256  # logs that a client has read, and that the worker is yet to take up
_MOST_GIVEN = 100  # agents of one function that are noted; it may make one for each conversation
_LISTEN_SECONDS = 0.1  # to a reply, to learn its text so far
_QUIET_SECONDS = 300  # after which an idle follower reads its log, in case it has missed a deletion

# In milliseconds. A store keeps a note for a day.
_DAY = 86_400_000
_NOTE_EVERY = 3_600_000
_BRIEFLY = 10_000
_LOOK_EVERY = 1_000  # whether another agent has come to a store that a function had to itself

_WRONG_CONVERSATION = (
    "a worker's function must give a conversation with the id and store it was passed"
)

logger = logging.getLogger("turnfold")


def opener_of(agent: Agent | Opener) -> Opener:
    if isinstance(agent, Agent):
        return partial(AsyncConversation, agent)
    try:
        inspect.signature(agent).bind(id="", store=None)
    except (TypeError, ValueError):
        raise TypeError(
            "agent is neither an Agent nor a function that takes id= and store="
        ) from None
    return agent


class Client(BaseConversation[Any]):
    """A conversation that has the agent's guards and `deps`, and leaves its turns to workers.

    The methods here are for a caller who has rules of its own, such as a chat's. They raise
    `LoopError`.
    """

    _answerer: Here
    _waits = False

    @property
    def tool_names(self) -> set[str]:
        """Those that any of its agents may be offered, with the loop's own."""
        return self._answerer.registry.tool_names | {READ.name, SEARCH.name}

    async def append(self, intent: Intending) -> bool:
        """Whether it came to anything."""
        before, after = await self._answerer.append(intent)
        return before is not after

    async def has_used(self, key: str | None) -> bool:
        return await self._session.log.ask(partial(intents.is_repeat, key=key))

    async def guarded(self, given: Message | Content) -> tuple[Message, Guarded | None]:
        """As the guards leave it. A refusal spends no key, so a mended message may keep its own."""
        message = given if isinstance(given, Message) else await self._message(given)
        message, guarded = await (await self._answerer.input_check()).message(message)
        if guarded and (refusal := intents.refusal(guarded)):
            await self.append(lambda _: [InputGuarded(guarded)])
            raise loop_error(refusal)
        return message, guarded

    async def reply_so_far(self) -> str:
        """Of the model call in flight. It is in no log, and may be another process's."""
        session, shown = self._session, ShownText()
        news = watch_log(session.log.store, session.id, session.state.seq)
        with contextlib.suppress(TimeoutError):
            async with contextlib.aclosing(news), asyncio.timeout(_LISTEN_SECONDS):
                async for item in news:
                    if isinstance(item, Delta):
                        shown = shown.plus(item)
                    elif ends_attempt(item):
                        return ""
        return shown.text or ""


class Host:
    """With a `queue`, Temporal is told of what its clients append."""

    def __init__(
        self,
        agent: Agent[Any, Any] | Opener,
        store: StoreChoice,
        *,
        names: Names | None = None,
        retry_for: float = RETRY_FOR,
        queue: "TaskQueue | None" = None,
    ) -> None:
        check_seconds("retry_for", retry_for)
        self.opener, self._servers = opener_of(agent), _servers_for(agent, names)
        self._retry_for_ms, self._queue = math.ceil(retry_for * 1000), queue
        # The identities whose logs are ours. None: whatever the function turns out to give.
        self.owners = tuple(it.identity for it in self._servers) or None
        self._given: set[str] = set()  # by the function, if we were not told its names
        self._answered: set[str] = set()
        self._noted_at: int | None = None
        self._unknown_until = 0
        self._just_read: dict[str, Log[State]] = {}
        self._workers = 0
        if not isinstance(store, str | os.PathLike | IndexedStore | None):
            raise TypeError(
                "a worker or a web app needs a path, a URL or an IndexedStore, whose `find_work` "
                f"says which conversations have work; {type(store).__name__} is none of these"
            )
        self._place = store
        self._lease: tuple[IndexedStore, Callable[[], None]] | None = None

    @property
    def store(self) -> IndexedStore:
        """It is held from its first use, until `release`."""
        self._lease = self._lease or lease(self._place)
        return self._lease[0]

    def release(self) -> None:
        held, self._lease = self._lease, None
        if held is not None:
            held[1]()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Around a worker's life. The store is let go after it, unless it was held before."""
        was_held = self._lease is not None
        self._workers += 1
        try:
            yield
        finally:
            self._workers -= 1
            self._just_read.clear()
            if not was_held:
                self.release()

    # Serving the store.

    async def start(self) -> None:
        """Note that we serve the store, or raise `LoopError`. It is cheap to call again."""
        now, last = current_clock.get().now_ms(), self._noted_at
        if last is not None and now - last < (_NOTE_EVERY if self._servers else _LOOK_EVERY):
            return
        try:
            servers = await self.store.servers(now)
            if not self._servers:
                await self._share_with(servers, now)
            elif last is None and (problem := serving.clash(self.owners or (), servers)):
                raise loop_error(problem)
            for server in self._servers:
                await self.store.serve(server, now)
        except StoreError as error:
            raise loop_error(error) from None
        self._noted_at = now

    async def check(self) -> None:
        """Raises `LoopError` if the store is away."""
        try:
            await self.store.list_logs(limit=1)
        except StoreError as error:
            raise loop_error(error) from None

    async def note_answering(self, identity: str) -> None:
        """From now on, another agent with no name is refused here."""
        if identity in self._answered or len(self._answered) >= _MOST_GIVEN:
            return
        for server in self._servers or [Server(identity, serving.FROM_A_FUNCTION)]:
            if owners.owns(server.identity, identity):
                answered = evolve(server, has_answered=True)
                await self.store.serve(answered, current_clock.get().now_ms())
        self._answered.add(identity)

    async def _share_with(self, servers: Sequence[Server], now: int) -> None:
        """A function without names has the whole store, until another agent comes to serve it."""
        known = [it for it in servers if it.identity != serving.UNKNOWN]
        others = [it for it in known if not await self._gives(it.identity)]
        if others and self.owners is None:
            problem = serving.clash([*self._given], others) or serving.needs_names(others)
            if self._noted_at is None:
                raise loop_error(problem)
            logger.warning("%s", problem.message)
        self.owners = tuple(self._given) if others else None
        if len(known) == len(others) and now > self._unknown_until - _BRIEFLY // 2:
            unknown = Server(serving.UNKNOWN, serving.FROM_A_FUNCTION)
            await self.store.serve(unknown, now - _DAY + _BRIEFLY)  # as no note can be taken back
            self._unknown_until = now + _BRIEFLY

    async def _gives(self, identity: str) -> bool:
        """Whether the function gives that agent, if need be when asked for one of its logs."""
        if self.owners is None and not any(owners.owns(it, identity) for it in self._given):
            logs = await self.store.list_logs(agent=identity, limit=1)
            with contextlib.suppress(Exception):  # it may well refuse another app's id
                here = await self.open(logs[0].id if logs else current_clock.get().token())
                here.session.close()
                return owners.owns(here.registry.identity, identity)
        return any(owners.owns(it, identity) for it in self._given)

    def _learn(self, identity: str) -> None:
        if self._servers:
            if not any(owners.owns(it.identity, identity) for it in self._servers):
                name = owners.name_of(identity)
                raise ValueError(f"the function gave the agent {name!r}, which is not among names=")
        elif len(self._given) < _MOST_GIVEN:
            self._given.add(identity)
            self.owners = None if self.owners is None else tuple(self._given)

    # Its conversations.

    def owns(self, state: State) -> bool:
        """A log that has no owner yet is anybody's."""
        if (owner := state.owner) is None:
            return True
        if self.owners is None:
            return owner != owners.NO_WORKER
        return any(owners.owns(identity, owner) for identity in self.owners)

    def require_ours(self, here: Here, state: State) -> None:
        owner = state.owner
        if owner is None or (
            self.owns(state) if self._servers else owners.owns(here.registry.identity, owner)
        ):
            return
        whose = "one with no name" if owners.is_unnamed(owner) else repr(owner)
        raise LoopError("unknown_agent", f"it belongs to another agent, {whose}")

    async def open(self, id: str) -> Here:
        """Lazily, and yet to be read. It appends nothing to a log that is another agent's."""
        with opening_lazily(id):
            chat = await invoke(lambda: self.opener(id=id, store=self.store))
        here = answerer_of(chat)
        is_same = here and here.session.id == id and here.session.log.store is self.store
        if not (isinstance(here, Here) and is_same):
            raise TypeError(_WRONG_CONVERSATION)
        self._learn(here.registry.identity)
        here.registry.overrides = here.registry.overrides._replace(retry_for_ms=self._retry_for_ms)
        here.observer.watchers += 1  # who may be in any process

        async def check(before: State, _: State) -> None:
            self.require_ours(here, before)

        here.session.log.before_append.append(check)
        return here

    async def open_to_drive(self, id: str) -> Here:
        """It goes on from what our client has just read, so a turn folds its log once."""
        here = await self.open(id)
        if read := self._just_read.pop(id, None):
            here.session.log.take_from(read)
        return here

    @contextlib.asynccontextmanager
    async def client(self, id: str, *, user_id: str | None = None) -> AsyncIterator[Client]:
        """Another agent's or user's log raises `LoopError` (`not_found`), now or at any append."""
        here = await self.open(id)
        session, log = here.session, here.session.log

        def require_found() -> None:
            if log.kind.wrong_user(log.state, session.user_id):
                raise not_found()
            try:
                self.require_ours(here, log.state)
            except LoopError:
                raise not_found() from None

        try:
            if None not in (user_id, session.user_id) and user_id != session.user_id:
                raise not_found()
            session.user_id = user_id or session.user_id
            await log.catch_up()
            require_found()
            if self._queue is not None:
                self._queue.announce_appends(log)
            if self._workers:
                self._just_read[id] = log
                if len(self._just_read) > _HANDED_ON:
                    del self._just_read[next(iter(self._just_read))]
            try:
                yield Client(here)
            except LoopError:
                require_found()
                raise
        finally:
            if self._just_read.get(id) is log and not status_of(log.state).has_work:
                del self._just_read[id]
            session.close()  # and no more: the executor is the running turn's to clean up

    def has_just_read(self, id: str) -> bool:
        return id in self._just_read

    # Their events, for a reader who folds them itself, and has come to the event `last_id`.

    async def news(self, id: str, seq: int, last_id: str) -> Sequence[Event] | None:
        """None if what the reader has is void: the log has been deleted, or redacted."""
        news = await events_after(self.store, id, seq, last_id)
        return None if any(isinstance(event, Redacted) for event in news or ()) else news

    async def follow(
        self, id: str, seq: int, last_id: str
    ) -> AsyncGenerator[list[Event | Delta], None]:
        """All that has come since the last time, with replies' text between the events."""
        with Feed(self.store, id, seq, last_id, _QUIET_SECONDS) as feed:
            while True:
                if news := await feed.take():
                    yield news
                await feed.wait()


def _servers_for(agent: Agent | Opener, names: Names | None) -> list[Server]:
    if isinstance(agent, Agent):
        if names is not None:
            raise ValueError("names= is for a function in place of the agent")
        names = [agent]
    if names is None:
        return []
    if isinstance(names, str | Agent) or not (names := list(names)):
        raise TypeError("names is a list of agents, or of their names, and is not empty")
    return [_server_for(each) for each in names]


def _server_for(agent: str | Agent) -> Server:
    if isinstance(agent, Agent):
        return Server(built(agent).identity, built(agent).portrait)
    check_names(name=agent or "")
    return Server(agent)


def not_found() -> LoopError:
    return LoopError("not_found", "there is no such conversation")
