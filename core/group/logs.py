"""Reading a log that may be a group's."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from returns.result import Failure, Result, Success

from .. import reducer as conversation
from ..events import Event
from ..reducer import Rejected
from ..state import State
from .events import EpisodeStarted, GroupStep, Purpose
from .reducer import step
from .state import GroupState


class Speech(NamedTuple):
    """One episode. `events` is a whole conversation's log; `seqs` places each in the group's."""

    speaker: str
    purpose: Purpose
    events: list[Event]
    seqs: list[int]


def is_group_log(events: Sequence[Event]) -> bool:
    return bool(events) and getattr(events[0], "type", "").startswith("group_")


def replay(events: Iterable[Event]) -> Result[State | Any, Rejected]:
    """Fold a log from the empty state: a `State`, or a `GroupState` for a group's log.

    The latter is typed as `Any`, so that the usual caller need not narrow the result.
    """
    log = list(events)
    if not is_group_log(log):
        return conversation.replay(log)
    state = GroupState()
    for event in log:
        after = step(state, event)
        if isinstance(after, str):
            return Failure(Rejected(event, after))
        state = after
    return Success(state)


def speeches(events: Iterable[Event]) -> list[Speech]:
    """Every episode, summaries included. Raises `ValueError` for a log that does not replay."""
    state = GroupState()
    found: list[Speech] = []
    for event in events:
        after = step(state, event)
        if isinstance(after, str):
            raise ValueError(str(Rejected(event, after)))
        state = after
        if isinstance(event, EpisodeStarted):
            found.append(Speech(event.speaker, event.purpose, [], []))
        elif isinstance(event, GroupStep) and state.episode is not None:
            found[-1].events.append(state.episode.events[-1])
            found[-1].seqs.append(state.seq)
    return found
