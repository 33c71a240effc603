"""`RemoteConversation`: the blocking face of `AsyncRemoteConversation`."""

from collections.abc import Iterable

from turnfold.adapters.guards import Guard

from ..api.handle import StoreChoice
from ..sync.calls import blocking
from ..sync.client import BlockingClient
from .engine import TASK_QUEUE
from .remote import AsyncRemoteConversation


class RemoteConversation(BlockingClient):
    """`AsyncRemoteConversation` without `await`. Any thread may call it."""

    _async: AsyncRemoteConversation

    def __init__(
        self,
        *,
        store: StoreChoice,
        temporal: str,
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

    read = blocking(AsyncRemoteConversation.read)
