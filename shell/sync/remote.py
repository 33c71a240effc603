"""`RemoteConversation`: the blocking face of `AsyncRemoteConversation`."""

from collections.abc import Generator, Iterable

from returns.result import Result

from turnfold.adapters.guards import Guard
from turnfold.core.machine.intents import When
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content
from turnfold.core.views.progress import Progress
from turnfold.core.views.replies import Reply

from ..api.handle import StoreChoice
from ..api.remote import AsyncRemoteConversation
from ..api.remote_handle import TASK_QUEUE
from ..bridge.calls import blocking, iterate
from ..errors import LoopError
from .client import BlockingClient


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
