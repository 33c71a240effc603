"""Reading a log that may be a group's."""

from collections.abc import Iterable, Sequence
from typing import Any

from returns.result import Failure, Result, Success

from .. import reducer as conversation
from ..events import Event
from ..reducer import Rejected
from ..state import State
from .reducer import step
from .state import GroupState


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
