"""Everything that can happen to a conversation.

An event records an outcome, never the rule that led to it, so a better rule reads an old log.
Each class names its `type` in the log; that string and the field names are the stored format.
"""

from typing import ClassVar, Literal

from attrs import field, frozen

from ..views.analytics import Analytics
from .config import Config, HistoryMode
from .exchange import NO_USAGE, Fault, StopReason, Usage
from .jsontext import clean
from .messages import Message, ToolCall, ToolResult
from .problem import Problem

GROUP_PREFIX = "group_"  # the `type` of each of a group's own events starts with this


@frozen(kw_only=True, slots=False)
class Event:
    """The shell stamps these fields as it appends. `reduce` also takes an unstamped event."""

    type: ClassVar[str]

    seq: int = 0  # the position in the log, from 1
    id: str = ""
    at: int = 0  # UTC milliseconds
    epoch: int = 0  # the `seq` of its driver's `DriverStarted`; 0 if no driver wrote it


# Input: any process may append these.


@frozen(slots=False)
class Opened(Event):
    type = "opened"
    user_id: str | None = None


@frozen(slots=False)
class InputQueued(Event):
    type = "input_queued"
    message: Message
    steers: bool = False  # a running turn takes it at its next model call
    key: str | None = None


@frozen(slots=False)
class CallApproved(Event):
    type = "call_approved"
    call_id: str


@frozen(slots=False)
class CallDenied(Event):
    type = "call_denied"
    call_id: str
    reason: str = field(default="", converter=clean)


@frozen(slots=False)
class ValueSet(Event):
    type = "value_set"
    scope: Literal["state", "metadata"]
    key: str = field(converter=clean)  # dots nest
    json: str


@frozen(slots=False)
class HistoryModeSet(Event):
    type = "history_mode_set"
    history_mode: HistoryMode


@frozen(slots=False)
class Paused(Event):
    type = "paused"


@frozen(slots=False)
class Resumed(Event):
    type = "resumed"
    reopens: bool = False  # the last turn, which failed, goes on


@frozen(slots=False)
class Transferred(Event):
    type = "transferred"
    agent: str


@frozen(slots=False)
class CompactionRequested(Event):
    type = "compaction_requested"
    upto: int


@frozen(slots=False)
class Imported(Event):
    """Replaces the history, state, metadata and counters."""

    type = "imported"
    messages: tuple[Message, ...]
    system: str = ""  # stands in for instructions if the agent has none
    state: str = "{}"
    metadata: str = "{}"
    analytics: Analytics = field(factory=Analytics)
    same_prefix: bool = False  # its signed thinking was made under this agent, and may be sent
    withdrawn: tuple[int, ...] = ()  # the positions of messages that a provider rejected


@frozen(slots=False)
class Forked(Event):
    """The events before this one were copied from the conversation `parent`."""

    type = "forked"
    parent: str


@frozen(slots=False)
class Reset(Event):
    type = "reset"


@frozen(slots=False)
class Ended(Event):
    type = "ended"


# Progress: the driver appends these. A cancel, from anywhere, also ends calls and the turn.


@frozen(slots=False)
class DriverStarted(Event):
    """Begins an epoch. Calls that were running belonged to a driver that is gone."""

    type = "driver_started"


@frozen(slots=False)
class Configured(Event):
    type = "configured"
    config: Config


@frozen(slots=False)
class TurnStarted(Event):
    """Takes everything in the inbox."""

    type = "turn_started"
    uncertain: tuple[ToolCall, ...] = ()  # in an imported history that this turn carries on


@frozen(slots=False)
class Steered(Event):
    """Takes the inbox's steering messages into the running turn."""

    type = "steered"


@frozen(slots=False)
class Nudged(Event):
    """The loop itself speaks to the model, as a user: to correct it, or to have it go on."""

    type = "nudged"
    text: str = field(converter=clean)


@frozen(slots=False)
class Withdrawn(Event):
    """The history from position `start` to here leaves later requests."""

    type = "withdrawn"
    start: int


@frozen(kw_only=True, slots=False)
class ModelCalled(Event):
    """What it takes to rebuild the request of a call, whether it worked or not."""

    model: int = 0  # an index into the config's models
    basis: int = 0  # the `seq` of the state that the request was built from; others may append
    streamed: bool = False
    took_ms: int = 0


@frozen(slots=False)
class ModelReplied(ModelCalled):
    type = "model_replied"
    message: Message
    stop: StopReason = "complete"
    usage: Usage = NO_USAGE
    context_tokens: int | None = None
    window: int = 0  # the position in the history at which the request began


@frozen(slots=False)
class ModelFailed(ModelCalled):
    type = "model_failed"
    fault: Fault
    jitter: float = 0.0  # from 0 to 1, for the wait before the next attempt


@frozen(slots=False)
class CallScreened(Event):
    type = "call_screened"
    call_id: str
    needs_approval: bool


@frozen(slots=False)
class ToolStarted(Event):
    type = "tool_started"
    call_id: str


@frozen(slots=False)
class ToolFinished(Event):
    type = "tool_finished"
    result: ToolResult
    # `unknown`: it may have taken effect. `not_run`: the loop answered in the tool's place.
    outcome: Literal["ran", "unknown", "not_run"] = "ran"
    usage: Usage = NO_USAGE  # a subagent's


@frozen(slots=False)
class AnswerChecked(Event):
    type = "answer_checked"
    error: str | None = None  # why the answer is not of the agent's output type


@frozen(slots=False)
class TurnEnded(Event):
    type = "turn_ended"
    turn: int
    problem: Problem | None = None


@frozen(slots=False)
class Summarized(Event):
    """`text` now stands for the history before position `upto`."""

    type = "summarized"
    text: str = field(converter=clean)
    upto: int
    usage: Usage = NO_USAGE


@frozen(slots=False)
class SummaryFailed(Event):
    type = "summary_failed"
    problem: Problem
    usage: Usage = NO_USAGE


@frozen(slots=False)
class Distilled(Event):
    """The facts in the history before position `upto` are in memory, unless `problem`."""

    type = "distilled"
    upto: int
    usage: Usage = NO_USAGE
    problem: Problem | None = None
