"""Memory: what a store knows about a user, beyond any one conversation."""

from collections.abc import Sequence
from typing import Protocol

from turnfold.core.context.memory import Fact, Passage

from . import Store


class Memory(Protocol):
    """Its scope is the user, or the conversation alone if that has no user.

    A search gives the best matches first, or the latest if the query has no word to search for.
    """

    async def remember(
        self, facts: Sequence[Fact], *, conversation_id: str, user_id: str | None
    ) -> None:
        """Keep facts until their conversation or user is deleted. Repeating one adds nothing."""

    async def recall(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Fact]:
        """Search the facts."""

    async def search_messages(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Passage]:
        """Search what was said in turns that have ended."""


def memory_of(store: Store) -> Memory | None:
    """None for a store of your own that has no `memory` attribute."""
    memory: Memory | None = getattr(store, "memory", None)
    return memory
