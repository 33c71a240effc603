"""`RemoteConversation`: the blocking face of `AsyncRemoteConversation`."""

from ..conversations.handle import StoreChoice
from ..opening import BlockingFace
from ..sync.calls import blocking
from .engine import TASK_QUEUE
from .remote import AsyncRemoteConversation


class RemoteConversation(BlockingFace):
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
    ) -> None:
        self._async = AsyncRemoteConversation(
            store=store,
            temporal=temporal,
            id=id,
            user_id=user_id,
            task_queue=task_queue,
            timeout=timeout,
        )

    @property
    def id(self) -> str:
        return self._async.id

    read = blocking(AsyncRemoteConversation.read)
    submit = blocking(AsyncRemoteConversation.submit)
    send_message = blocking(AsyncRemoteConversation.send_message)
    approve = blocking(AsyncRemoteConversation.approve)
    deny = blocking(AsyncRemoteConversation.deny)
    resume = blocking(AsyncRemoteConversation.resume)
    cancel = blocking(AsyncRemoteConversation.cancel)
    close = blocking(AsyncRemoteConversation.close)
