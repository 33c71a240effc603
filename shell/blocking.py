"""The blocking faces of the async classes."""

import copy
from collections.abc import Callable, Generator, Iterable, Mapping
from functools import partial
from typing import Any, Generic, Self

from returns.result import Failure, Result, Success

from turnfold.adapters.guards import Guard
from turnfold.core.machine import intents
from turnfold.core.machine.intents import When
from turnfold.core.values.config import HistoryModeName
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Analytics, Delta
from turnfold.core.values.messages import Content
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from .agent import Agent, Compaction, Deps, Output
from .answerers import TASK_QUEUE
from .bridge import block, blocking, iterate
from .conversation import AsyncConversation, AsyncRemoteConversation, Client, Getters
from .engine.one_turn import Approve
from .errors import LoopError
from .group import AsyncGroup, GroupFields, Summarizer
from .handlers import Handlers
from .session import BlockingFace, StoreChoice

# The blocking face of the methods that local and remote conversations share.


class BlockingClient(Getters, BlockingFace, Generic[Output]):
    _async: Client[Output]

    # Those that give a reply are written out, so that a type checker knows its `output`.

    def send_message(
        self, content: Content, *, when: When = "after_turn", key: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        return block(self._async.send_message(content, when=when, key=key))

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
        face._async, face._handle = forked.unwrap(), forked.unwrap()._handle
        return Success(face)

    load_history = blocking(Client.load_history)
    compact = blocking(Client.compact)
    submit = blocking(Client.submit)
    unschedule = blocking(Client.unschedule)
    add_message = blocking(Client.add_message)
    cancel = blocking(Client.cancel)
    pause = blocking(Client.pause)
    update_state = blocking(Client.update_state)
    update_metadata = blocking(Client.update_metadata)
    set_history_mode = blocking(Client.set_history_mode)
    import_conversation = blocking(Client.import_conversation)
    end_conversation = blocking(Client.end_conversation)
    reset_conversation = blocking(Client.reset_conversation)


# `Conversation`: the blocking face of `AsyncConversation`.


class Conversation(BlockingClient[Output], Generic[Deps, Output]):
    """`AsyncConversation` without `await` or `listen`. Any thread may call it.

    Plain handlers run on the thread that is waiting for the call.
    """

    _async: AsyncConversation[Deps, Output]

    def __init__(
        self,
        agent: Agent[Deps, Output],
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
        compaction: Compaction | None = None,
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
        self._handle = self._async._handle

    transfer = blocking(AsyncConversation.transfer)

    def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Generator[Delta | Progress | Result[Reply[Output], LoopError], None, None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn.
        """
        return iterate(self._async.stream_message(content, when=when, key=key))


# `Group`: the blocking face of `AsyncGroup`.


class Group(GroupFields, BlockingFace):
    """`AsyncGroup` without `await`. Any thread may call it."""

    _async: AsyncGroup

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
        self._async, self._handle, self._prompts = group, group._handle, group._prompts


# `RemoteConversation`: the blocking face of `AsyncRemoteConversation`.


class RemoteConversation(BlockingClient):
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
    ) -> None:
        self._async = AsyncRemoteConversation(
            store=store,
            temporal=temporal,
            id=id,
            user_id=user_id,
            task_queue=task_queue,
            timeout=timeout,
            guards=guards,
        )
        self._handle = self._async._handle

    read = blocking(AsyncRemoteConversation.read)
    transfer = blocking(AsyncRemoteConversation.transfer)

    def stream_message(
        self, content: Content, *, when: When = "after_turn", key: str | None = None
    ) -> Generator[Delta | Progress | Result[Reply, LoopError], None, None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels nothing.
        """
        return iterate(self._async.stream_message(content, when=when, key=key))
