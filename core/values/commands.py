"""What `decide` can ask for."""

from typing import Literal

from attrs import frozen

from .events import Chunk, Distilled, Event, InputQueued, ToolFinished
from .messages import Message, ToolCall


@frozen(slots=False)
class AwaitUser:
    pass


@frozen(slots=False)
class AwaitApproval:
    calls: tuple[ToolCall, ...]


@frozen(slots=False)
class AwaitResults:
    """These calls are deferred, and nothing can go on until one is resolved."""

    calls: tuple[ToolCall, ...]


@frozen(slots=False)
class AwaitRetry:
    """A provider is down. At this time, append what `waits.overdue` gives."""

    due_at: int


@frozen(slots=False)
class Stop:
    reason: Literal["paused", "ended", "failed"]  # the last of a program, whose turn stays open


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


@frozen(slots=False)
class LoadHistory:
    """The state is a snapshot's, and lacks messages that are needed now. Fold the whole log."""


# These come only of a config that has subagents, guards or a program.


@frozen(slots=False)
class StepProgram:
    """Give the program its outcomes, and append `ModelReplied`, `ProgramRan` or `ProgramFailed`."""


@frozen(slots=False)
class Delegate:
    """Write the subagent's prompt, and append `ToolStarted` and `ChildStarted` together."""

    call: ToolCall


@frozen(slots=False)
class GuardInput:
    """Ask the guards about a message that they have not passed, and append `InputGuarded`."""

    queued: InputQueued


@frozen(slots=False)
class GuardAdded:
    """As `GuardInput`, for what the event at `seq` put straight into the history."""

    seq: int
    messages: tuple[Message, ...]


@frozen(slots=False)
class GuardResult:
    """Ask the guards about a result that no tool of ours gave, and append what is left of it."""

    call: ToolCall
    finished: ToolFinished


# The steps by which `agenda` has a child carry out `Summarize` and `Distill`.


@frozen(slots=False)
class StartChild:
    """Append `ChildStarted`, for an agent with the instructions of this kind of child."""

    child: str
    prompt: str
    chunk: Chunk


@frozen(slots=False)
class Remember:
    """Put the facts of this text in memory, and append `done`, with a problem if that fails."""

    text: str
    done: Distilled


Idle = AwaitUser | AwaitApproval | AwaitResults | AwaitRetry | Stop
Guarding = GuardInput | GuardAdded | GuardResult
Question = CallModel | StepProgram | ScreenCall | CheckAnswer | Delegate | Guarding
Job = Summarize | Distill
Command = (
    Idle | Question | Job | Record | StartTurn | Configure | RunTools | AwaitTools | LoadHistory
)
