"""The kinds of log: a conversation's and a group's. All that differs between them is a row here."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Literal, TypeVar

from attrs import frozen

from . import groups
from .groups import GroupState
from .groups import decider as group_intents
from .machine import intents, reducer, waits
from .machine.state import State
from .machine.transitions import Impossible
from .values.events import Event
from .values.problem import Problem

S = TypeVar("S", bound=State | GroupState)


@frozen
class LogKind(Generic[S]):
    name: Literal["conversation", "group"]
    empty: S
    step: Callable[[S, Event], S | Impossible]
    overdue: Callable[[S, int], Sequence[Event]]  # what the first deadline before now comes to
    wrong_user: Callable[[S, str | None], Problem | None]
    admit: Callable[[S, intents.Intent], intents.Intent]  # unless the log is closed to it
    fork: Callable[[S, str], Sequence[Event]]  # what follows a copy of the log with this id


CONVERSATION: LogKind[State] = LogKind(
    name="conversation",
    empty=State(),
    step=reducer.step,
    overdue=waits.overdue,
    wrong_user=intents.wrong_user,
    admit=intents.unless_ended,
    fork=intents.fork,
)

GROUP: LogKind[GroupState] = LogKind(
    name="group",
    empty=GroupState(),
    step=groups.step,
    overdue=group_intents.overdue,
    wrong_user=lambda state, user_id: None,
    admit=lambda state, intent: intent,
    fork=lambda state, parent: group_intents.cancel(state),
)


def kind_of(events: Sequence[Event]) -> LogKind[Any]:
    """The first event tells."""
    return GROUP if groups.is_group_log(events) else CONVERSATION
