"""What `decide` can ask for."""

from typing import Literal

from attrs import frozen

from .events import Chunk, Distilled, Event, InputQueued, ToolFinished, ValueSet
from .frozen import Value
from .messages import Message, ToolCall


@frozen(slots=False, eq=False, repr=False)
class AwaitUser(Value):
    pass


@frozen(slots=False, eq=False, repr=False)
class AwaitApproval(Value):
    calls: tuple[ToolCall, ...]


@frozen(slots=False, eq=False, repr=False)
class AwaitResults(Value):
    """These calls are deferred, and nothing can go on until one is resolved."""

    calls: tuple[ToolCall, ...]


@frozen(slots=False, eq=False, repr=False)
class AwaitRetry(Value):
    """A provider is down. At this time, append what `waits.overdue` gives."""

    due_at: int


@frozen(slots=False, eq=False, repr=False)
class Stop(Value):
    reason: Literal["paused", "ended", "failed"]  # the last of a program, whose turn stays open


@frozen(slots=False, eq=False, repr=False)
class Record(Value):
    """Append these events: the rules have settled something that needs no effect."""

    events: tuple[Event, ...]


@frozen(slots=False, eq=False, repr=False)
class StartTurn(Value):
    """Append these events, which begin a turn, or leave that to the next driver."""

    events: tuple[Event, ...]


@frozen(slots=False, eq=False, repr=False)
class Configure(Value):
    """Append `Configured` for this agent, to which the conversation was transferred."""

    agent: str


@frozen(slots=False, eq=False, repr=False)
class CallModel(Value):
    """Wait, call the model at this index, and append `ModelReplied` or `ModelFailed`."""

    model: int = 0
    delay_ms: int = 0


@frozen(slots=False, eq=False, repr=False)
class ScreenCall(Value):
    """Ask whether the call needs approval, and append `CallScreened`."""

    call: ToolCall


@frozen(slots=False, eq=False, repr=False)
class RunTools(Value):
    """Append `ToolStarted` for each call, then run them, and append `ToolFinished` for each."""

    calls: tuple[ToolCall, ...]


@frozen(slots=False, eq=False, repr=False)
class AwaitTools(Value):
    """Calls are running. If their driver is gone, append `DriverStarted` and decide again."""


@frozen(slots=False, eq=False, repr=False)
class CheckAnswer(Value):
    """Validate the answer against the agent's output type, and append `AnswerChecked`."""

    text: str


@frozen(slots=False, eq=False, repr=False)
class Summarize(Value):
    """Summarise the history before `upto`, and append `Summarized` or `SummaryFailed`."""

    upto: int


@frozen(slots=False, eq=False, repr=False)
class Distill(Value):
    """Put the facts from `start` to `upto` in memory, and append `Distilled`."""

    start: int
    upto: int


@frozen(slots=False, eq=False, repr=False)
class LoadHistory(Value):
    """The state is a snapshot's, and lacks messages that are needed now. Fold the whole log."""


# These come only of a config that has subagents, guards or a program.


@frozen(slots=False, eq=False, repr=False)
class StepProgram(Value):
    """Give the program its outcomes, and append `ModelReplied`, `ProgramRan` or `ProgramFailed`."""


@frozen(slots=False, eq=False, repr=False)
class Delegate(Value):
    """Write the subagent's prompt, and append `ToolStarted` and `ChildStarted` together."""

    call: ToolCall


@frozen(slots=False, eq=False, repr=False)
class GuardInput(Value):
    """Ask the guards about a message that they have not passed, and append `InputGuarded`."""

    queued: InputQueued


@frozen(slots=False, eq=False, repr=False)
class GuardAdded(Value):
    """As `GuardInput`, for what the event at `seq` added to the history, or signalled."""

    seq: int
    messages: tuple[Message, ...]


@frozen(slots=False, eq=False, repr=False)
class GuardResult(Value):
    """Ask the guards about a result that no tool of ours gave, and append what is left of it."""

    call: ToolCall
    finished: ToolFinished
    sets: tuple[ValueSet, ...] = ()  # a credit's, which go just before it


# The steps by which `agenda` has a child carry out `Summarize` and `Distill`.


@frozen(slots=False, eq=False, repr=False)
class StartChild(Value):
    """Append `ChildStarted`, for an agent with the instructions of this kind of child."""

    child: str
    prompt: str
    chunk: Chunk


@frozen(slots=False, eq=False, repr=False)
class Remember(Value):
    """Put the facts of this text in memory, and append `done`, with a problem if that fails."""

    text: str
    done: Distilled


Idle = AwaitUser | AwaitApproval | AwaitResults | AwaitRetry | Stop
Guarding = GuardInput | GuardAdded | GuardResult
# A question changes nothing outside, so it needs no start in the log, and may be asked again.
Question = CallModel | StepProgram | ScreenCall | CheckAnswer | Delegate | Guarding
Job = Summarize | Distill
Command = (
    Idle | Question | Job | Record | StartTurn | Configure | RunTools | AwaitTools | LoadHistory
)
