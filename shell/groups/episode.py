"""One episode of a group's log, shown to the driver as a conversation's store."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from turnfold.adapters.stores import StoreError
from turnfold.core.machine.groups.events import GroupStep
from turnfold.core.machine.groups.state import Episode, GroupState
from turnfold.core.values.copying import copy_with
from turnfold.core.values.events import Event

from ..engine.journal import Draft, Journal

T = TypeVar("T")


class EpisodeStore:
    """The part of `Store` that a driver uses. Whoever makes one holds the group's lock."""

    def __init__(self, group: Journal[GroupState], episode: Episode) -> None:
        self._group, self._seq = group, episode.seq

    async def read(self, id: str, after: int = 0) -> Sequence[Event]:
        await _once(self._group.catch_up())
        return self._episode(self._group.state).events[after:]

    async def append(self, id: str, events: Sequence[Event]) -> bool:
        def write(draft: Draft[GroupState]) -> bool:
            if events[0].seq != self._episode(draft.state).state.seq + 1:
                return False
            for event in events:
                bare = copy_with(event, seq=0, id="", at=0)
                step = GroupStep(bare, seq=draft.state.seq + 1, id=event.id, at=event.at)
                if (reason := draft.copy(step)) is not None:
                    raise StoreError(f"the group's log refuses a {event.type} event: {reason}")
            return True

        return await _once(self._group.commit(write))

    def watch(self, id: str, wake: Callable[[int], None]) -> Callable[[], None]:
        """Only the lock's holder adds to an episode, so there is nobody to watch."""
        return lambda: None

    async def try_lock(self, id: str) -> bool:
        return True

    async def unlock(self, id: str) -> None:
        """The group's lock outlasts the episode."""

    def _episode(self, state: GroupState) -> Episode:
        if state.episode is None or state.episode.seq != self._seq:
            raise StoreError("another process has taken over this group", kind="lock_lost")
        return state.episode


async def _once(work: Awaitable[T]) -> T:
    """The group's journal has already waited out an outage, so the episode's must not."""
    try:
        return await work
    except StoreError as error:
        raise StoreError(str(error), kind=error.kind) from error
