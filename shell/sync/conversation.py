"""`Conversation`: the blocking face of `AsyncConversation`."""

from collections.abc import Callable, Generator
from typing import Generic

from returns.result import Result

from turnfold.core.machine import intents
from turnfold.core.values.analytics import Analytics
from turnfold.core.values.config import HistoryModeName
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..api.agent import Agent, Compaction, Deps, Output
from ..api.conversation import AsyncConversation
from ..api.handle import StoreChoice
from ..api.handlers import Handlers
from ..bridge.calls import blocking, iterate
from ..errors import LoopError
from .client import BlockingClient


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
