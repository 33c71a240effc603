"""Writing to a conversation for a caller: what they may do, and the agent's guards."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from turnfold.core.context.own_tools import READ, SEARCH
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.events import ClientToolsSet
from turnfold.core.values.jsontext import dump
from turnfold.core.views import replies
from turnfold.core.views.chat.access import Access, Caller, stored_key

from ..api.client import Client
from ..api.local_handle import LocalHandle
from ..errors import LoopError, unwrap
from . import bodies, limits
from .refusals import forbidden, invalid


class _Appender(Client):
    """A client that returns once its input is stored, and leaves the driving to a worker."""

    def __init__(self, handle: LocalHandle) -> None:
        self._handle = handle

    async def _reply(
        self, goal: Callable[[State], replies.Outcome], own: Sequence[int]
    ) -> replies.Reply:
        return replies.Reply(status="waiting")


class Writer:
    def __init__(self, handle: LocalHandle, caller: Caller, access: Access) -> None:
        self._handle, self._chat = handle, _Appender(handle)
        self._caller, self.access = caller, access

    @property
    def seq(self) -> int:
        return self._handle.log.state.seq

    async def send(self, content: Sequence[bodies.Piece], key: str | None) -> None:
        self._require_owner("send messages")
        key = None if key is None else stored_key(bodies.checked_id("a key", key))
        is_full = len(self._handle.log.state.inbox) >= limits.QUEUED_MESSAGES
        if is_full and not await self._handle.log.ask(partial(intents.is_repeat, key=key)):
            cause = f"{limits.QUEUED_MESSAGES} messages are queued already, which is the limit"
            raise LoopError("too_many", cause)
        unwrap(await self._chat.submit(content, key=key))

    async def cancel(self) -> bool:
        self._require_owner("cancel a turn")
        return unwrap(await self._chat.cancel())

    async def approve(self, call_id: str, arguments: Mapping[str, Any] | None = None) -> None:
        self._require_decider()
        if arguments is not None:
            if not self.access.is_reviewer:
                raise forbidden("only a reviewer may edit arguments")
            bodies.checked_text("the edit", dump(arguments))
        unwrap(await self._chat.approve(call_id, by=self._caller.user_id, arguments=arguments))

    async def deny(self, call_id: str, reason: str) -> None:
        self._require_decider()
        bodies.checked_text("the reason", reason)
        unwrap(await self._chat.deny(call_id, reason, by=self._caller.user_id))

    async def resolve(
        self, call_id: str, result: object, *, is_error: bool, is_clients: bool
    ) -> None:
        if is_clients:
            self._require_owner("answer its client's tools")
        elif not self.access.is_reviewer:
            raise forbidden("only a reviewer may resolve a call of the agent's own tools")
        unwrap(await self._chat.resolve(call_id, result, is_error=is_error))

    async def declare(self, tools: tuple[ToolSpec, ...]) -> None:
        """The client's tools go in the log, so that whoever drives knows them."""
        self._require_owner("declare tools")
        own = (it for agent in self._handle.registry.agents() for it in agent.config.tools)
        taken = {it.name for it in (*own, READ, SEARCH)}
        for tool in tools:
            if tool.name in taken:
                raise invalid(f"the client's tool {tool.name!r} has the name of one of the agent's")
        if self._handle.log.state.setup.client_tools != tools:
            await self._handle.append(lambda _: [ClientToolsSet(tools)])

    def _require_owner(self, action: str) -> None:
        if not self.access.is_owner:
            raise forbidden(f"only the conversation's owner may {action}")

    def _require_decider(self) -> None:
        if not self.access.may_decide:
            raise forbidden("you may not approve or deny this conversation's calls")
