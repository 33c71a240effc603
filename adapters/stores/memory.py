"""Memory: what a store knows about a user, beyond any one conversation."""

from collections.abc import Sequence
from typing import Protocol

from turnfold.core.memory import Fact

from . import Store


class Memory(Protocol):
    """Its scope is the user, or the conversation alone if that has no user."""

    async def remember(
        self, facts: Sequence[Fact], *, conversation_id: str, user_id: str | None
    ) -> None:
        """Keep facts until their conversation or user is deleted. Repeating one adds nothing."""

    async def recall(
        self, query: str, *, conversation_id: str, user_id: str | None, limit: int = 10
    ) -> Sequence[Fact]:
        """The facts that best match `query`, or the latest if it has no word to search for."""


def memory_of(store: Store) -> Memory | None:
    """None for a store of your own that has no `memory` attribute."""
    memory: Memory | None = getattr(store, "memory", None)
    return memory
