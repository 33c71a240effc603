"""The blocking classes. Each forwards to an async one, which `bridge.py` runs in the background."""

import copy
import functools
from collections.abc import Callable, Coroutine, Generator, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar

from returns.result import Failure, Result, Success

from turnfold.adapters.guards import Guard
from turnfold.core.machine.intents import When
from turnfold.core.values.config import HistoryModeName
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Analytics, Delta
from turnfold.core.values.messages import Content
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from .agent import Agent, Compaction, Deps, Input, Output
from .bridge import block, iterate
from .checks import TASK_QUEUE
from .conversation import AsyncConversation, AsyncRemoteConversation, BaseConversation
from .engine.one_turn import Approve
from .errors import LoopError
from .group import AsyncGroup, GroupFields, Summarizer
from .handlers import Handlers
from .session import OnSession, StoreChoice

A = TypeVar("A", bound=OnSession[Any])
P = ParamSpec("P")
T = TypeVar("T")


def forwarded(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def forward(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self._async, *args, **kwargs)

    return forward


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def forward(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return block(method(self._async, *args, **kwargs))

    return forward


class Blocking(Generic[A]):
    _async: A

    @property
    def id(self) -> str:
        return self._async.id

    refresh = blocking(OnSession.refresh)

    def close(self) -> None:
        """Let go of the store, once running calls have finished. The log itself stays as it is."""
        block(self._async.close())

    def __enter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        block(self._async.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class BlockingConversation(Blocking[BaseConversation[Output, Input]]):
    # Those that take a message or give a reply are written out, for a type checker.

    def send_message(
        self, content: Content | Input, *, when: When = "after_turn", key: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        return block(self._async.send_message(content, when=when, key=key))

    def stream_message(
        self, content: Content | Input, *, when: When = "after_turn", key: str | None = None
    ) -> Generator[Delta | Progress | Result[Reply[Output], LoopError], None, None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn, unless a worker drives that.
        """
        return iterate(self._async.stream_message(content, when=when, key=key))

    def approve(
        self, call_id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Let a pending call run, with the `arguments` given here if there are any."""
        return block(self._async.approve(call_id, by=by, arguments=arguments))

    def deny(
        self, call_id: str, reason: str = "", *, by: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        return block(self._async.deny(call_id, reason, by=by))

    def resolve(
        self, call_id: str, result: object, *, is_error: bool = False
    ) -> Result[Reply[Output], LoopError]:
        """Give a deferred call its result: whatever its tool might have returned."""
        return block(self._async.resolve(call_id, result, is_error=is_error))

    def resume(self) -> Result[Reply[Output], LoopError]:
        """Go on after a pause, a failure or a crash. With nothing to do, give the last reply."""
        return block(self._async.resume())

    def submit(
        self,
        content: Content | Input,
        *,
        when: When = "after_turn",
        key: str | None = None,
        at: datetime | None = None,
        notice: bool = False,
    ) -> Result[None, LoopError]:
        """Queue a message, now or `at` a time, and return. Whoever drives next answers it."""
        return block(self._async.submit(content, when=when, key=key, at=at, notice=notice))

    def watch(self, after: int = 0) -> Generator[Event | Delta, None, None]:
        """Each event past the `seq` `after`, once and in order, with replies' text in between.

        It goes on until it is closed, which cancels nothing. A failure raises `LoopError`.
        """
        return iterate(self._async.watch(after))

    def fork(self, at: int | None = None, *, id: str | None = None) -> Result[Self, LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""
        if isinstance(forked := block(self._async.fork(at, id=id)), Failure):
            return Failure(forked.failure())
        face = copy.copy(self)
        face._async = forked.unwrap()
        return Success(face)

    load_history = blocking(BaseConversation.load_history)
    compact = blocking(BaseConversation.compact)
    signal = blocking(BaseConversation.signal)
    rewind = blocking(BaseConversation.rewind)
    unschedule = blocking(BaseConversation.unschedule)
    add_message = blocking(BaseConversation.add_message)
    cancel = blocking(BaseConversation.cancel)
    pause = blocking(BaseConversation.pause)
    update_state = blocking(BaseConversation.update_state)
    update_metadata = blocking(BaseConversation.update_metadata)
    set_history_mode = blocking(BaseConversation.set_history_mode)
    import_conversation = blocking(BaseConversation.import_conversation)
    end_conversation = blocking(BaseConversation.end_conversation)
    reset_conversation = blocking(BaseConversation.reset_conversation)

    get_messages = forwarded(BaseConversation.get_messages)
    get_state = forwarded(BaseConversation.get_state)
    get_metadata = forwarded(BaseConversation.get_metadata)
    get_analytics = forwarded(BaseConversation.get_analytics)
    get_history_mode = forwarded(BaseConversation.get_history_mode)
    pending_approvals = forwarded(BaseConversation.pending_approvals)
    events = forwarded(BaseConversation.events)
    export_conversation = forwarded(BaseConversation.export_conversation)


class Conversation(BlockingConversation[Output, Input], Generic[Deps, Output, Input]):
    """`AsyncConversation` without `await` or `listen`. Any thread may call it.

    Plain handlers run on the thread that is waiting for the call.
    """

    _async: AsyncConversation[Deps, Output, Input]

    def __init__(
        self,
        agent: Agent[Deps, Output, Input],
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
        compaction: Compaction | Literal[False] | None = None,
        distill: bool = False,
        deps: Deps | None = None,
        lazy: bool = False,
    ) -> None:
        self._async = AsyncConversation(
            agent,
            id=id,
            store=store,
            user_id=user_id,
            handlers=handlers,
            on_message=on_message,
            on_error=on_error,
            on_complete=on_complete,
            on_progress=on_progress,
            on_delta=on_delta,
            max_turns=max_turns,
            history_mode=history_mode,
            history_limit=history_limit,
            compaction=compaction,
            distill=distill,
            deps=deps,
            lazy=lazy,
        )

    transfer = blocking(AsyncConversation.transfer)


class RemoteConversation(BlockingConversation[Any, Any]):
    """`AsyncRemoteConversation` without `await`. Any thread may call it."""

    _async: AsyncRemoteConversation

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
        agent: str | None = None,
    ) -> None:
        self._async = AsyncRemoteConversation(
            store=store,
            temporal=temporal,
            id=id,
            user_id=user_id,
            task_queue=task_queue,
            timeout=timeout,
            guards=guards,
            agent=agent,
        )

    read = blocking(AsyncRemoteConversation.read)
    transfer = blocking(AsyncRemoteConversation.transfer)


class Group(GroupFields, Blocking[AsyncGroup]):
    """`AsyncGroup` without `await`. Any thread may call it."""

    def __init__(
        self,
        topic: str,
        *,
        prompts: Mapping[str, str] | None = None,
        summarizer: Summarizer | None = None,
        id: str | None = None,
        store: StoreChoice = None,
        approve: Approve | None = None,
        deps: Any = None,
    ) -> None:
        self._front(
            AsyncGroup(
                topic,
                prompts=prompts,
                summarizer=summarizer,
                id=id,
                store=store,
                approve=approve,
                deps=deps,
            )
        )

    add_message = blocking(AsyncGroup.add_message)
    converse = blocking(AsyncGroup.converse)
    run = blocking(AsyncGroup.run)
    resume = blocking(AsyncGroup.resume)
    maybe_summarize_conversation = blocking(AsyncGroup.maybe_summarize_conversation)
    summarize_conversation = blocking(AsyncGroup.summarize_conversation)
    reset_conversation = blocking(AsyncGroup.reset_conversation)

    def __or__(self, agent_id: str) -> Callable[..., Result[Reply, LoopError]]:
        """`(group | "Solver")(template, replacements)` is `converse`."""
        return partial(self.converse, agent_id)

    def clone(self) -> Self:
        """An independent group in memory. It does not inherit a speech that is under way."""
        twin = copy.copy(self)
        twin._front(self._async.clone())
        return twin

    def _front(self, group: AsyncGroup) -> None:
        self._async, self._moderator = group, group._moderator
