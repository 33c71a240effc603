"""What `decide` can ask for."""

from typing import Literal

from .events import Event
from .messages import ToolCall
from .values import frozen


@frozen
class AwaitUser:
    pass


@frozen
class AwaitApproval:
    calls: tuple[ToolCall, ...]


@frozen
class Stop:
    reason: Literal["paused", "ended"]


@frozen
class Record:
    """Append these events: the rules have settled something that needs no effect."""

    events: tuple[Event, ...]


@frozen
class StartTurn:
    """Append these events, which begin a turn, or leave that to the next driver."""

    events: tuple[Event, ...]


@frozen
class Configure:
    """Append `Configured` for this agent, to which the conversation was transferred."""

    agent: str


@frozen
class CallModel:
    """Wait, call the model at this index, and append `ModelReplied` or `ModelFailed`."""

    model: int = 0
    delay_ms: int = 0


@frozen
class ScreenCall:
    """Ask whether the call needs approval, and append `CallScreened`."""

    call: ToolCall


@frozen
class RunTools:
    """Append `ToolStarted` for each call, then run them, and append `ToolFinished` for each."""

    calls: tuple[ToolCall, ...]


@frozen
class AwaitTools:
    """Calls are running. If their driver is gone, append `DriverStarted` and decide again."""


@frozen
class CheckAnswer:
    """Validate the answer against the agent's output type, and append `AnswerChecked`."""

    text: str


@frozen
class Summarize:
    """Summarise the history before `upto`, and append `Summarized` or `SummaryFailed`."""

    upto: int


@frozen
class Distill:
    """Put the facts from `start` to `upto` in memory, and append `Distilled`."""

    start: int
    upto: int


Idle = AwaitUser | AwaitApproval | Stop
Effect = CallModel | ScreenCall | CheckAnswer | Summarize | Distill
Command = Idle | Effect | Record | StartTurn | Configure | RunTools | AwaitTools
