"""What an eval is given, and what comes of each attempt at it."""

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from attrs import field, frozen
from pyrsistent import pmap

from turnfold.core.machine import reducer
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.exchange import NO_BILL, Bill
from turnfold.core.values.messages import Message, ToolCall
from turnfold.core.views.calls import CallRow, calls
from turnfold.core.views.replies import Reply

from ..agent import Agent
from ..checks import check_names, count, kind

_FUNCTION = kind("a function", lambda it: it is None or callable(it))


@frozen(eq=False)
class Case:
    """One situation to try an agent in.

    Args:
        user: A message, a list of them, or an agent that plays the user. A message of several
            parts is a list inside that list. A workflow's message may be a value, and one that is
            a list goes inside a list too.
        expected: Anything that the checks need.
        deps: Makes the `deps` of each trial, so that no two share any.
        approve: Decides each call that needs approval. Without it, they are denied.
        start: A log's events. The trial goes on from their history.
        max_turns: The most messages that an agent in `user` may send, and the most rounds of
            background calls that may follow one message.
    """

    id: str
    user: Any
    expected: Any = field(default=None, kw_only=True)
    deps: Callable[[], Any] | None = field(default=None, kw_only=True, validator=_FUNCTION)
    approve: Callable[[ToolCall], object] | None = field(
        default=None, kw_only=True, validator=_FUNCTION
    )
    start: Sequence[e.Event] | None = field(default=None, kw_only=True, repr=False)
    max_turns: int = field(default=20, kw_only=True, validator=count(1))

    def __attrs_post_init__(self) -> None:
        check_names(id=self.id or "")

    @property
    def messages(self) -> Sequence[Any]:
        """What the user sends, unless an agent plays them."""
        if isinstance(self.user, Agent):
            return ()
        return self.user if type(self.user) in (list, tuple) else [self.user]


@frozen
class Change:
    """A step of a log at which today's agent would decide otherwise."""

    log: str  # its path, its id in a store, or else its place among the logs, from "0"
    seq: int
    recorded: Message  # with the arguments that a person edited
    now: Message
    denied: tuple[str, ...] = field(default=(), kw_only=True)  # ids of calls in `recorded`
    after: str = field(default="", kw_only=True)  # the end of what the two were answering


@frozen(eq=False, kw_only=True)
class Trial:
    """One attempt at a case. A check gets it before it has a score."""

    case: Case
    events: Sequence[e.Event] = field(default=(), repr=False)
    reply: Reply | None = field(default=None, repr=False)  # the last; None if the trial failed
    deps: Any = field(default=None, repr=False)
    score: float | None = None  # the lowest of `scores`; None if it is unscored
    scores: Mapping[str, float] = pmap()  # by the check's name
    reasons: Mapping[str, str] = pmap()  # a judge's, or a failed assertion's, by the check's name
    problem: str | None = None  # why it failed, or is unscored
    changes: Sequence[Change] = ()  # in a backtest
    bill: Bill = field(default=NO_BILL, repr=False)
    source: str = field(default="", repr=False)  # tells a log that has no name from others

    @property
    def cost(self) -> Decimal | None:
        """With that of a judge and a played user. None where a price is unknown."""
        return self.bill.cost

    @cached_property
    def messages(self) -> Sequence[Message]:
        """The whole history, with that of the case's `start`."""
        return reducer.fold(reducer.step, State(), self.events).unwrap().messages

    @cached_property
    def calls(self) -> list[CallRow]:
        """Those of this trial, at any depth, and not those of the case's `start`."""
        return [row for row in calls(self.events) if row.seq > self.began_after]

    @property
    def began_after(self) -> int:
        """The `seq` of the event that holds the case's `start`, or 0."""
        return next((it.seq for it in self.events if isinstance(it, e.Imported)), 0)
