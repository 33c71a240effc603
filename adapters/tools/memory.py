"""Tools with which a model keeps facts, and looks up what it cannot see."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypedDict
from weakref import finalize

from msgspec import Meta

from turnfold.core.context.memory import PASSAGE_CHARACTERS, Fact, FactKind, Passage

from ..stores import Memory, Store, memory_of
from ..stores.opening import Location, lease
from ..stores.rows import check_ids
from . import ToolContext
from .functions import builtin_functions, tool

Limit = Annotated[int, Meta(ge=1, le=40)]  # so many passages still fit in one tool result
Statement = Annotated[str, Meta(min_length=1, max_length=PASSAGE_CHARACTERS)]


def memory_tools(
    *, store: Location | Store = None, user_id: str | None = None
) -> list[Callable[..., Any]]:
    """`remember_fact`, `recall_facts`, `search_messages` and `recent_messages`.

    Args:
        store: Where memory is kept, in place of the conversation's store. All of a user's
            memory there is in reach, whichever agent's conversations it came from.
        user_id: Whose memory it is, where the conversation or run names no user.
    """
    check_ids(user_id)
    access = _MemoryAccess(store, user_id)

    @tool(repeatable=True)
    async def remember_fact(
        text: Statement, context: ToolContext, kind: FactKind = "entity"
    ) -> str:
        """Save one fact about the user or their work, to recall later.

        Args:
            text: The fact, as a sentence that makes sense on its own.
            kind: What sort of fact it is; entity covers people, places and things.
        """
        await access.memory(context).remember([Fact(kind, text)], **access.scope(context))
        return "Remembered."

    @tool(repeatable=True)
    async def recall_facts(context: ToolContext, query: str = "", limit: Limit = 10) -> object:
        """Look up saved facts. If there are none, try search_messages.

        Args:
            query: Words that the fact may contain. Leave it empty for the latest facts.
            limit: The most facts to return.
        """
        facts = await access.memory(context).recall(query, limit=limit, **access.scope(context))
        return [{"kind": fact.kind, "text": fact.text} for fact in facts] or "No facts found."

    @tool(repeatable=True)
    async def search_messages(query: str, context: ToolContext, limit: Limit = 10) -> object:
        """Search earlier messages with this user, which you may no longer see. Best match first.

        Args:
            query: Words that the message may contain.
            limit: The most messages to return.
        """
        memory = access.memory(context)
        return _shown(await memory.search_messages(query, limit=limit, **access.scope(context)))

    @tool(repeatable=True)
    async def recent_messages(context: ToolContext, limit: Limit = 10) -> object:
        """List the latest messages with this user from before this turn, in the order said.

        Args:
            limit: The most messages to return.
        """
        memory = access.memory(context)
        latest = await memory.search_messages("", limit=limit, **access.scope(context))
        return _shown(latest[::-1])

    tools: list[Callable[..., Any]]
    tools = [remember_fact, recall_facts, search_messages, recent_messages]
    builtin_functions.update(tools)
    return tools


class _Scope(TypedDict):
    conversation_id: str
    user_id: str | None


class _MemoryAccess:
    """Which memory a call reaches. The model has no say in it."""

    def __init__(self, location: Location | Store, user_id: str | None) -> None:
        self._user_id = user_id
        self._store: Store | None = None
        if location is not None:
            self._store, release = lease(location)
            finalize(self, release)

    def memory(self, context: ToolContext) -> Memory:
        store = context._store if self._store is None else self._store
        if store is None:
            raise RuntimeError("outside a conversation, use memory_tools(store=..., user_id=...)")
        if store is context._store:
            memory = memory_of(store, shared=self._store is not None)
        else:  # it has no log of this conversation to go by
            memory = getattr(store, "memory", None)
        if memory is None:
            raise RuntimeError(f"{type(store).__name__} has no memory; use memory_tools(store=...)")
        return memory

    def scope(self, context: ToolContext) -> _Scope:
        # A conversation's own user comes first, so that a shared agent cannot mix users up.
        user_id = self._user_id if context.user_id is None else context.user_id
        if user_id is None and not context.conversation_id:
            raise RuntimeError("outside a conversation, use memory_tools(store=..., user_id=...)")
        return {"conversation_id": context.conversation_id, "user_id": user_id}


def _shown(passages: Sequence[Passage]) -> object:
    rows = [{"role": role, "text": text, "at": _minute(at)} for role, text, at in passages]
    return rows or "No messages found."


def _minute(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(at // 1000))
