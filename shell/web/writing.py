"""Writing to a conversation for a caller. Each method returns once its input is stored."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from turnfold.core.context.request import READ, SEARCH
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.events import ClientToolsSet, Guarded, InputGuarded, MessageAdded
from turnfold.core.values.exchange import Delta
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Message, said
from turnfold.core.values.problem import Problem
from turnfold.core.views.chat.access import Access, Caller, is_edit, replace, resume, stop
from turnfold.core.views.chat.transcript import MessageItem, client_key, is_drafting, stored_key
from turnfold.core.views.progress import ShownText, ends_attempt

from ..conversation import BaseConversation
from ..engine.observer import watch_log
from ..errors import LoopError, loop_error, unwrap
from ..host import here_of
from . import bodies
from .bodies import forbidden, invalid, no_such_message

_DRAFT_SECONDS = 0.1  # for which a stop listens to the reply, to learn its text so far


class Writer:
    def __init__(self, chat: BaseConversation[Any], caller: Caller, access: Access) -> None:
        self._chat, self._answerer = chat, here_of(chat)
        self._caller, self.access = caller, access

    @property
    def state(self) -> State:
        return self._answerer.session.state

    # The owner's.

    async def send(self, content: Sequence[bodies.Piece], key: str | None) -> None:
        self._require_owner("send messages")
        if await self._is_repeat(key := _stored(key)):
            return
        if len(self.state.inbox) >= bodies.QUEUED_MESSAGES:
            cause = f"{bodies.QUEUED_MESSAGES} messages are queued already, which is the limit"
            raise LoopError("too_many", cause)
        message, guarded = await self._guarded(self._message(content))
        send = partial(intents.send, message=message, when="burst", key=key, guarded=guarded)
        await self._answerer.append(send)

    async def edit(
        self, versions: Sequence[MessageItem], content: Sequence[bodies.Piece], key: str
    ) -> bool:
        """For a chat protocol, whose edit keeps its key. False if the guards make it the same."""
        self._require_owner("edit messages")
        message, guarded = await self._guarded(self._message(content))
        if has_changed := is_edit(self.state, versions, message.text):
            await self._replace(versions[-1], message, _stored(key), guarded)
        return has_changed

    async def replace(
        self, old: MessageItem | None, content: Sequence[bodies.Piece] | None, key: str | None
    ) -> None:
        """With no `content`, the same is sent again. `old` is gone if this is a retry."""
        self._require_owner("edit messages")
        if await self._is_repeat(key := _stored(key)):
            return
        if old is None:
            raise no_such_message()
        if content is None:
            await self._replace(old, old.message, key, old.guarded)
        else:
            message, guarded = await self._guarded(self._message(content))
            await self._replace(old, message, key, guarded)

    async def regenerate(self, old: MessageItem) -> None:
        """For a chat protocol, whose message keeps its key."""
        self._require_owner("have an answer given again")
        key = old.key if client_key(old.key) else stored_key(old.id)
        await self._replace(old, old.message, key, old.guarded)

    async def rewind(self, at: int | None) -> None:
        self._require_owner("rewind")
        unwrap(await self._chat.rewind(at))

    async def cancel(self) -> bool:
        self._require_owner("cancel a turn")
        if (turn := self.state.turn) is None:
            return False
        shown = await self._draft() if is_drafting(self.state) else ""
        before, after = await self._answerer.append(partial(stop, turn=turn.number, shown=shown))
        return before is not after

    async def resume(self) -> None:
        await self._answerer.append(partial(resume, access=self.access))

    async def declare(self, tools: tuple[ToolSpec, ...]) -> None:
        """The client's tools go in the log, so that whoever drives knows them."""
        self._require_owner("declare tools")
        own = (it for agent in self._answerer.registry.agents() for it in agent.config.tools)
        taken = {it.name for it in (*own, READ, SEARCH)}
        for tool in tools:
            if tool.name in taken:
                raise invalid(f"the client's tool {tool.name!r} has the name of one of the agent's")
        if self.state.setup.client_tools != tools:
            await self._answerer.append(lambda _: [ClientToolsSet(tools)])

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
        if await self._is_repeat(key := _stored(key)):
            return
        message, guarded = await self._guarded(said("assistant", text))
        added = MessageAdded(message, self._caller.user_id, guarded=guarded, key=key)
        await self._answerer.append(partial(intents.add_message, added=added))

    def _message(self, content: Sequence[bodies.Piece]) -> Message:
        """A workflow checks here that it is the argument that it takes."""
        is_text = len(content) == 1 and isinstance(content[0], str)
        message = self._answerer.message(content[0] if is_text else list(content), None)
        if isinstance(message, Problem):
            raise loop_error(message)
        return message

    async def _replace(
        self, old: MessageItem, message: Message, key: str | None, guarded: Guarded | None
    ) -> None:
        session = self._answerer.session
        await session.load_history()
        await self._answerer.append(
            lambda it: replace(it, session.log.events or (), old.seq, message, key, guarded)
        )

    async def _draft(self) -> str:
        """The reply so far. It is in no log, and may be another process's."""
        session, draft = self._answerer.session, ShownText()
        news = watch_log(session.log.store, session.id, self.state.seq)
        with contextlib.suppress(TimeoutError):
            async with contextlib.aclosing(news), asyncio.timeout(_DRAFT_SECONDS):
                async for item in news:
                    if isinstance(item, Delta):
                        draft = draft.plus(item)
                    elif ends_attempt(item):
                        return ""
        return draft.text or ""

    async def _is_repeat(self, key: str | None) -> bool:
        return await self._answerer.session.log.ask(partial(intents.is_repeat, key=key))

    async def _guarded(self, message: Message) -> tuple[Message, Guarded | None]:
        """A refusal spends no key, so the message can be mended and sent under the same one."""
        message, guarded = await (await self._answerer.input_check()).message(message)
        if guarded and (refusal := intents.refusal(guarded)):
            await self._answerer.append(lambda _: [InputGuarded(guarded)])
            raise loop_error(refusal)
        return message, guarded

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
