"""Writing to a conversation for a caller. Each method returns once its input is stored."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from turnfold.core import ClientToolsSet, Message, State, ToolSpec
from turnfold.core.values.events import Guarded
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import said
from turnfold.core.views.chat import actions
from turnfold.core.views.chat.access import Access, Caller
from turnfold.core.views.chat.transcript import MessageItem, client_key, is_drafting, stored_key

from ..errors import LoopError, unwrap
from ..host import Client
from ..session import session_of
from . import bodies
from .bodies import forbidden, invalid, no_such_message


class Writer:
    def __init__(self, chat: Client, caller: Caller, access: Access) -> None:
        self._chat, self._session = chat, session_of(chat)
        self._caller, self.access = caller, access

    @property
    def state(self) -> State:
        state: State = self._session.state
        return state

    # The owner's.

    async def send(self, content: Sequence[bodies.Piece], key: str | None) -> None:
        self._require_owner("send messages")
        if await self._chat.has_used(key := _stored(key)):
            return
        if len(self.state.inbox) >= bodies.QUEUED_MESSAGES:
            cause = f"{bodies.QUEUED_MESSAGES} messages are queued already, which is the limit"
            raise LoopError("too_many", cause)
        message, guarded = await self._guarded(content)
        await self._chat.append(lambda it: actions.send(it, message, guarded, key))

    async def edit(
        self, versions: Sequence[MessageItem], content: Sequence[bodies.Piece], key: str
    ) -> bool:
        """For a chat protocol, whose edit keeps its key. False if the guards make it the same."""
        self._require_owner("edit messages")
        message, guarded = await self._guarded(content)
        if has_changed := actions.is_edit(self.state, versions, message.text):
            await self._replace(versions[-1], message, guarded, _stored(key))
        return has_changed

    async def replace(
        self, old: MessageItem | None, content: Sequence[bodies.Piece] | None, key: str | None
    ) -> None:
        """With no `content`, the same is sent again. `old` is gone if this is a retry."""
        self._require_owner("edit messages")
        if await self._chat.has_used(key := _stored(key)):
            return
        if old is None:
            raise no_such_message()
        if content is None:
            await self._replace(old, old.message, old.guarded, key)
        else:
            await self._replace(old, *await self._guarded(content), key)

    async def regenerate(self, old: MessageItem) -> None:
        """For a chat protocol, whose message keeps its key."""
        self._require_owner("have an answer given again")
        key = old.key if client_key(old.key) else stored_key(old.id)
        await self._replace(old, old.message, old.guarded, key)

    async def rewind(self, at: int | None) -> None:
        self._require_owner("rewind")
        unwrap(await self._chat.rewind(at))

    async def cancel(self) -> bool:
        self._require_owner("cancel a turn")
        if (turn := self.state.turn) is None:
            return False
        shown = await self._chat.reply_so_far() if is_drafting(self.state) else ""
        return await self._chat.append(partial(actions.stop, turn=turn.number, shown=shown))

    async def resume(self) -> None:
        await self._chat.append(partial(actions.resume, access=self.access))

    async def declare(self, tools: tuple[ToolSpec, ...]) -> None:
        """The client's tools go in the log, so that whoever drives knows them."""
        self._require_owner("declare tools")
        taken = self._chat.tool_names
        for tool in tools:
            if tool.name in taken:
                raise invalid(f"the client's tool {tool.name!r} has the name of one of the agent's")
        if self.state.setup.client_tools != tools:
            await self._chat.append(lambda _: [ClientToolsSet(tools)])

    # An approver's.

    async def approve(self, call_id: str, arguments: Mapping[str, Any] | None = None) -> None:
        self._require_decider()
        if arguments is not None:
            self._require_reviewer("edit arguments")
            bodies.checked_text("the edit", dump(arguments))
        unwrap(await self._chat.approve(call_id, by=self._caller.user_id, arguments=arguments))

    async def deny(self, call_id: str, reason: str) -> None:
        self._require_decider()
        bodies.checked_text("the reason", reason)
        unwrap(await self._chat.deny(call_id, reason, by=self._caller.user_id))

    # A reviewer's.

    async def resolve(
        self, call_id: str, result: object, *, is_error: bool, is_clients: bool
    ) -> None:
        if is_clients:
            self._require_owner("answer its client's tools")
        else:
            self._require_reviewer("resolve a call of the agent's own tools")
        unwrap(await self._chat.resolve(call_id, result, is_error=is_error))

    async def signal(self, name: str, value: object, key: str | None) -> None:
        self._require_reviewer("give a signal")
        bodies.checked_text("the value", dump(value))
        unwrap(await self._chat.signal(name, value, key=_stored(key)))

    async def pause(self) -> None:
        self._require_reviewer("pause a conversation")
        unwrap(await self._chat.pause())

    async def reply(self, text: str, key: str | None) -> None:
        self._require_reviewer("reply in the agent's place")
        if await self._chat.has_used(key := _stored(key)):
            return
        message, guarded = await self._chat.guarded(said("assistant", text))
        author = self._caller.user_id
        await self._chat.append(lambda it: actions.reply(it, message, guarded, key, author))

    async def _guarded(self, content: Sequence[bodies.Piece]) -> tuple[Message, Guarded | None]:
        """Text goes alone, as a workflow may take it for the JSON of its argument."""
        is_text = len(content) == 1 and isinstance(content[0], str)
        return await self._chat.guarded(content[0] if is_text else list(content))

    async def _replace(
        self, old: MessageItem, message: Message, guarded: Guarded | None, key: str | None
    ) -> None:
        await self._session.load_history()
        log = self._session.log
        await self._chat.append(
            lambda it: actions.replace(it, log.events or (), old.seq, message, guarded, key)
        )

    def _require_owner(self, action: str) -> None:
        if not self.access.is_owner:
            raise forbidden(f"only the conversation's owner may {action}")

    def _require_reviewer(self, action: str) -> None:
        if not self.access.is_reviewer:
            raise forbidden(f"only a reviewer may {action}")

    def _require_decider(self) -> None:
        if not self.access.may_decide:
            raise forbidden("you may not approve or deny this conversation's calls")


def _stored(key: str | None) -> str | None:
    return None if key is None else stored_key(bodies.checked_id("a key", key))
