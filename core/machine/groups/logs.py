"""Reading a log that may be a group's."""

from collections.abc import Iterable, Sequence
from typing import Any

from returns.result import Result

from turnfold.core.values.events import GROUP_PREFIX, Event

from .. import reducer as conversation
from ..reducer import Rejected, fold
from ..state import State
from .reducer import step
from .state import GroupState


def is_group_log(events: Sequence[Event]) -> bool:
    return bool(events) and getattr(events[0], "type", "").startswith(GROUP_PREFIX)


def replay(events: Iterable[Event]) -> Result[State | Any, Rejected]:
    """Fold a log from the empty state: a `State`, or a `GroupState` for a group's log.

    The latter is typed as `Any`, so that the usual caller need not narrow the result.
    """
    log = list(events)
    if is_group_log(log):
        return fold(step, GroupState(), log)
    return fold(conversation.step, State(), log)
