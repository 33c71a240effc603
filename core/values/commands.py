"""What `decide` can ask for."""

from typing import Literal

from attrs import frozen

from .events import Event
from .messages import ToolCall


@frozen(slots=False)
class AwaitUser:
    pass


@frozen(slots=False)
class AwaitApproval:
    calls: tuple[ToolCall, ...]


@frozen(slots=False)
class Stop:
    reason: Literal["paused", "ended"]


@frozen(slots=False)
class Record:
    """Append these events: the rules have settled something that needs no effect."""

    events: tuple[Event, ...]


@frozen(slots=False)
class StartTurn:
    """Append these events, which begin a turn, or leave that to the next driver."""

    events: tuple[Event, ...]


@frozen(slots=False)
class Configure:
    """Append `Configured` for this agent, to which the conversation was transferred."""

    agent: str


@frozen(slots=False)
class CallModel:
    """Wait, call the model at this index, and append `ModelReplied` or `ModelFailed`."""

    model: int = 0
    delay_ms: int = 0


@frozen(slots=False)
class ScreenCall:
    """Ask whether the call needs approval, and append `CallScreened`."""

    call: ToolCall


@frozen(slots=False)
class RunTools:
    """Append `ToolStarted` for each call, then run them, and append `ToolFinished` for each."""

    calls: tuple[ToolCall, ...]


@frozen(slots=False)
class AwaitTools:
    """Calls are running. If their driver is gone, append `DriverStarted` and decide again."""


@frozen(slots=False)
class CheckAnswer:
    """Validate the answer against the agent's output type, and append `AnswerChecked`."""

    text: str


@frozen(slots=False)
class Summarize:
    """Summarise the history before `upto`, and append `Summarized` or `SummaryFailed`."""

    upto: int


@frozen(slots=False)
class Distill:
    """Put the facts from `start` to `upto` in memory, and append `Distilled`."""

    start: int
    upto: int


Idle = AwaitUser | AwaitApproval | Stop
Effect = CallModel | ScreenCall | CheckAnswer | Summarize | Distill
Command = Idle | Effect | Record | StartTurn | Configure | RunTools | AwaitTools
