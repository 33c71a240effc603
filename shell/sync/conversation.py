"""`Conversation`: the blocking face of `AsyncConversation`."""

import copy
from collections.abc import Callable, Generator
from typing import Any

from returns.result import Failure, Result

from turnfold.core.machine import intents
from turnfold.core.values.config import HistoryModeName
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content
from turnfold.core.views.analytics import Analytics
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..api.agent import Agent, Compaction
from ..api.conversation import AsyncConversation
from ..api.handlers import Handlers
from ..conversations.getters import Getters
from ..conversations.handle import Handle, StoreChoice
from ..errors import LoopError
from ..opening import BlockingFace
from .calls import block, blocking, iterate


class Conversation(Getters, BlockingFace):
    """`AsyncConversation` without `await` or `listen`. Any thread may call it.

    Plain handlers run on the thread that is waiting for the call.
    """

    _async: AsyncConversation

    def __init__(
        self,
        agent: Agent,
        *,
        id: str | None = None,
        store: StoreChoice = None,
        user_id: str | None = None,
        handlers: Handlers | None = None,
        on_message: Callable[[Reply], object] | None = None,
        on_error: Callable[[LoopError], object] | None = None,
        on_complete: Callable[[Analytics], object] | None = None,
        on_progress: Callable[[Progress], object] | None = None,
        on_delta: Callable[[Delta], object] | None = None,
        max_turns: int | None = None,
        history_mode: HistoryModeName | None = None,
        history_limit: int | None = None,
        compaction: Compaction | None = None,
        distill: bool = False,
        deps: Any = None,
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
        )
        self._handle = self._async._handle

    def _loaded(self) -> Handle:
        if not self._handle.journal.is_loaded and isinstance(result := self.refresh(), Failure):
            raise result.failure()
        return self._handle

    send_message = blocking(AsyncConversation.send_message)
    approve = blocking(AsyncConversation.approve)
    deny = blocking(AsyncConversation.deny)
    resume = blocking(AsyncConversation.resume)
    compact = blocking(AsyncConversation.compact)
    submit = blocking(AsyncConversation.submit)
    cancel = blocking(AsyncConversation.cancel)
    pause = blocking(AsyncConversation.pause)
    transfer = blocking(AsyncConversation.transfer)
    update_state = blocking(AsyncConversation.update_state)
    update_metadata = blocking(AsyncConversation.update_metadata)
    set_history_mode = blocking(AsyncConversation.set_history_mode)
    import_conversation = blocking(AsyncConversation.import_conversation)
    end_conversation = blocking(AsyncConversation.end_conversation)
    reset_conversation = blocking(AsyncConversation.reset_conversation)
    refresh = blocking(AsyncConversation.refresh)
    close = blocking(AsyncConversation.close)

    def stream_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Generator[Delta | Progress | Result[Reply, LoopError], None, None]:
        """`send_message`, yielding deltas and progress, and last the result.

        Closing it early cancels the turn.
        """
        return iterate(self._async.stream_message(content, when=when, key=key))

    def fork(
        self, at: int | None = None, *, id: str | None = None
    ) -> Result["Conversation", LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""

        def face(fork: AsyncConversation) -> Conversation:
            blocking_fork = copy.copy(self)
            blocking_fork._async, blocking_fork._handle = fork, fork._handle
            return blocking_fork

        return block(self._async.fork(at, id=id)).map(face)
