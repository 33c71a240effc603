"""Everything that can happen to a conversation.

An event records an outcome, never the rule that led to it, so a better rule reads an old log.
Each class names its `type` in the log; that string and the field names are the stored format.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import ClassVar, Literal

from attrs import field, frozen

from .config import Config, HistoryMode, ToolSpec
from .exchange import NO_USAGE, Analytics, Fault, StopReason, Usage
from .frozen import Value
from .jsontext import clean, optional_whole
from .messages import Document, Image, Message, ToolCall, ToolResult
from .problem import Problem
from .programs import Reading

GROUP_PREFIX = "group_"  # the `type` of each of a group's own events starts with this


@frozen
class Guarded:
    """What an agent's guards did with a text. The text that they refused is never stored."""

    action: Literal["passed", "replaced", "blocked"] = "passed"
    reason: str = field(default="", converter=clean)
    # On input: which agent's guards these were, in which process. None for a client's own.
    by: str | None = field(default=None, kw_only=True, eq=False)


@frozen
class Chunk:
    """The part of the history before `upto` that a summariser or the distiller is given."""

    upto: int
    start: int  # in characters of the transcript
    size: int
    so_far: str | None = None  # what the chunks before it came to


@frozen
class Assignment:
    """A value that a tool has set in the state."""

    key: str
    json: str


@frozen(slots=False)
class Credit:
    """A call that was done, and whose result the model has lost. An equal one need not run."""

    call: ToolCall  # as it ran
    result: ToolResult
    at: int
    asked: ToolCall | None = None  # as it was first written, if a guard or an approver changed it
    sets: tuple[Assignment, ...] = ()
    within: tuple[str, ...] = ()  # the calls whose subagents or scripts made it
    _forms: dict[str, tuple[str, ...]] = field(init=False, factory=dict, eq=False, repr=False)

    def forms(
        self, tool: ToolSpec, of_call: Callable[[ToolCall, ToolSpec], tuple[str, ...]]
    ) -> tuple[str, ...]:
        """The digests by which an equal call is known. They are worked out once for each schema.

        The call as it was asked counts too, as its model does not know what it became.
        """
        if tool.schema not in self._forms:
            calls = filter(None, (self.call, self.asked))
            self._forms[tool.schema] = tuple(form for it in calls for form in of_call(it, tool))
        return self._forms[tool.schema]


@frozen(kw_only=True, slots=False, eq=False, repr=False)
class Event(Value):
    """The shell stamps these fields as it appends. `reduce` also takes an unstamped event."""

    type: ClassVar[str]

    seq: int = 0  # the position in the log, from 1
    id: str = ""
    at: int = 0  # UTC milliseconds
    epoch: int = 0  # the `seq` of its driver's `DriverStarted`; 0 if no driver wrote it

    def __hash__(self) -> int:
        return self.seq  # weak, but equal for equal events, and the same in every process


@frozen(kw_only=True, slots=False, eq=False, repr=False)
class CallEvent(Event):
    """Something has happened to one open call."""


# Input: any process may append these.


@frozen(slots=False, eq=False, repr=False)
class Opened(Event):
    type = "opened"
    user_id: str | None = None
    owner: str | None = field(default=None, kw_only=True)  # or else the first agent to answer


@frozen(slots=False, eq=False, repr=False)
class InputQueued(Event):
    type = "input_queued"
    message: Message
    steers: bool = False  # a running turn takes it at its next model call
    key: str | None = None
    guarded: Guarded | None = field(default=None, kw_only=True)
    timer: int = field(default=0, kw_only=True)  # the `seq` of the `InputScheduled` that is due
    call_id: str | None = field(default=None, kw_only=True)  # the background call that has ended
    joins: bool = field(default=False, kw_only=True)  # a turn that has only just begun may take it


@frozen(slots=False, eq=False, repr=False)
class InputScheduled(Event):
    """A timer: the message joins the inbox at `due_at`."""

    type = "input_scheduled"
    message: Message
    due_at: int
    steers: bool = False
    key: str | None = None
    guarded: Guarded | None = field(default=None, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class Unscheduled(Event):
    type = "unscheduled"
    key: str


@frozen(slots=False, eq=False, repr=False)
class Unqueued(Event):
    """The messages that these events queued are taken back, and their keys are free again."""

    type = "unqueued"
    inputs: tuple[int, ...]


@frozen(slots=False, eq=False, repr=False)
class InputGuarded(Event):
    """The guards' verdict on the message whose `seq` is `queued`, or on one that they kept out.

    That message is in the inbox, or else it was added to the history, imported or signalled.
    """

    type = "input_guarded"
    guarded: Guarded
    queued: int = 0
    message: Message | None = None  # in its place
    key: str | None = None  # of one that was kept out
    # Which of an import's messages. Those before it that have no verdict have passed.
    index: int = field(default=0, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class MessageAdded(Event):
    """It joins the history at the next safe place, and starts no turn."""

    type = "message_added"
    message: Message
    author: str | None = None
    guarded: Guarded | None = field(default=None, kw_only=True)
    key: str | None = field(default=None, kw_only=True)
    # It answers the user's messages in the inbox, which join the history before it.
    answers: bool = field(default=False, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class CallApproved(CallEvent):
    type = "call_approved"
    call_id: str
    by: str | None = field(default=None, kw_only=True)
    arguments: str | None = field(default=None, kw_only=True)  # as the approver edited them


@frozen(slots=False, eq=False, repr=False)
class CallDenied(CallEvent):
    type = "call_denied"
    call_id: str
    reason: str = field(default="", converter=clean)
    by: str | None = field(default=None, kw_only=True)
    expired: bool = field(default=False, kw_only=True)  # nobody decided in time


@frozen(slots=False, eq=False, repr=False)
class CallResolved(CallEvent):
    """The result of a deferred call has come from outside, perhaps before its tool has returned."""

    type = "call_resolved"
    result: ToolResult
    digest: str | None = field(default=None, kw_only=True)  # of the whole, if `result` was cut
    guarded: Guarded | None = field(default=None, kw_only=True)
    # For a program's wait: the `seq` of the signal that it takes, or else that its time is up.
    signal: int = field(default=0, kw_only=True)
    expired: bool = field(default=False, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class Signalled(Event):
    """A value for a workflow. It is kept until a wait of this name takes it."""

    type = "signalled"
    name: str = field(converter=clean)
    text: str = field(converter=clean)
    is_json: bool = False
    key: str | None = None
    guarded: Guarded | None = field(default=None, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class ValueSet(Event):
    type = "value_set"
    scope: Literal["state", "metadata"]
    key: str = field(converter=clean)  # dots nest
    json: str


@frozen(slots=False, eq=False, repr=False)
class HistoryModeSet(Event):
    type = "history_mode_set"
    history_mode: HistoryMode


@frozen(slots=False, eq=False, repr=False)
class ClientToolsSet(Event):
    """The tools that the user's own client offers. Whoever drives adds them to the agent's."""

    type = "client_tools_set"
    tools: tuple[ToolSpec, ...]


@frozen(slots=False, eq=False, repr=False)
class Paused(Event):
    type = "paused"


@frozen(slots=False, eq=False, repr=False)
class Resumed(Event):
    type = "resumed"
    reopens: bool = False  # the last turn, which failed, goes on


@frozen(slots=False, eq=False, repr=False)
class Transferred(Event):
    type = "transferred"
    agent: str
    owner: str | None = field(default=None, kw_only=True)  # if the log is that agent's from now on


@frozen(slots=False, eq=False, repr=False)
class CompactionRequested(Event):
    type = "compaction_requested"
    upto: int


@frozen(slots=False, eq=False, repr=False)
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
    guarded: Guarded | None = field(default=None, kw_only=True)


@frozen(kw_only=True, slots=False, eq=False, repr=False)
class Rewound(Event):
    """The message from the event `queued` is taken back, with the history from there on."""

    type = "rewound"
    queued: int = field(kw_only=False)
    since: int  # the event that put it in the history
    position: int
    inputs: tuple[int, ...] = ()  # the events of the messages that go, some of them before `since`
    keys: tuple[str, ...] = ()  # theirs, which are free again

    # What holds again.
    summary: str | None = None
    summarized: int = 0  # the position up to which that stands for the history
    restored: tuple[Message, ...] = ()  # from there on, those that a later summary had replaced
    withdrawn: tuple[int, ...] = ()
    state: str = "{}"
    agent: str | None = None

    # What is not forgotten.
    credits: tuple[Credit, ...] = ()
    uncertain: tuple[ToolCall, ...] = ()
    settled: tuple[str, ...] = ()  # stopped scripts, for which those now stand call by call
    notice: str = ""  # for the model, before the next turn's messages

    def takes_back(self, seq: int) -> bool:
        """Whether what the earlier event at `seq` said or did has left the history."""
        return seq >= self.since or seq in self.inputs


@frozen(slots=False, eq=False, repr=False)
class Forked(Event):
    """The events before this one were copied from the conversation `parent`."""

    type = "forked"
    parent: str


@frozen(slots=False, eq=False, repr=False)
class Reset(Event):
    type = "reset"


@frozen(slots=False, eq=False, repr=False)
class Ended(Event):
    type = "ended"


@frozen(slots=False, eq=False, repr=False)
class Redacted(Event):
    """This many texts of the earlier events have been rewritten in the store."""

    type = "redacted"
    texts: int = 0
    inputs: tuple[int, ...] = ()  # the events that had brought the messages which it changed


# Progress: the driver appends these. A cancel, from anywhere, also ends calls and the turn.


@frozen(slots=False, eq=False, repr=False)
class DriverStarted(Event):
    """Begins an epoch. Calls that were running belonged to a driver that is gone."""

    type = "driver_started"
    token: str = ""  # if it has guards: tells what they have passed from what others have


@frozen(slots=False, eq=False, repr=False)
class Configured(Event):
    type = "configured"
    config: Config
    owner: str | None = field(default=None, kw_only=True)  # of a log that had none


@frozen(slots=False, eq=False, repr=False)
class Prepared(Event):
    """The agent's functions have given other instructions, or enabled other tools."""

    type = "prepared"
    instructions: str | None = None  # None if they are as before
    disabled: tuple[str, ...] = ()


@frozen(slots=False, eq=False, repr=False)
class TurnStarted(Event):
    """Takes everything in the inbox, or for a workflow only the first."""

    type = "turn_started"
    uncertain: tuple[ToolCall, ...] = ()  # in an imported history that this turn carries on
    takes_one: bool = field(default=False, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class Steered(Event):
    """Takes the inbox's steering messages, and any that were added, into the running turn."""

    type = "steered"
    joined: int = 0  # it also takes this many from the front of the inbox


@frozen(slots=False, eq=False, repr=False)
class Nudged(Event):
    """The loop itself speaks to the model, as a user: to correct it, or to have it go on."""

    type = "nudged"
    text: str = field(converter=clean)


@frozen(slots=False, eq=False, repr=False)
class Withdrawn(Event):
    """The history from position `start` to `stop`, or to here, leaves later requests."""

    type = "withdrawn"
    start: int
    stop: int | None = field(default=None, kw_only=True)
    spared: tuple[int, ...] = field(default=(), kw_only=True)  # positions that stay

    def positions(self, length: int) -> list[int]:
        stop = length if self.stop is None else self.stop
        return [at for at in range(self.start, stop) if at not in self.spared]


@frozen(kw_only=True, slots=False, eq=False, repr=False)
class ModelCalled(Event):
    """What it takes to rebuild the request of a call, whether it worked or not."""

    model: int = 0  # an index into the config's models
    basis: int = 0  # the `seq` of the state that the request was built from; others may append
    streamed: bool = False
    took_ms: int = 0
    cost: Decimal | None = None  # in dollars, where the price is known


@frozen(slots=False, eq=False, repr=False)
class ModelReplied(ModelCalled):
    type = "model_replied"
    message: Message
    stop: StopReason = "complete"
    usage: Usage = NO_USAGE
    context_tokens: int | None = field(default=None, converter=optional_whole)
    window: int = 0  # the position in the history at which the request began
    guarded: Guarded | None = field(default=None, kw_only=True)
    seen: int = field(default=0, kw_only=True)  # by a program: how many of its calls' outcomes

    @property
    def billed(self) -> Usage:
        return self.usage


@frozen(slots=False, eq=False, repr=False)
class ModelFailed(ModelCalled):
    type = "model_failed"
    fault: Fault
    jitter: float = 0.0  # from 0 to 1, for the wait before the next attempt
    # For how long, from the first fault of an outage, the turn may wait that out.
    retry_for_ms: int = field(default=0, kw_only=True)

    @property
    def billed(self) -> Usage:
        return self.fault.usage


@frozen(slots=False, eq=False, repr=False)
class ProgramRan(Event):
    """A program's step that has no reply, or of which there is more to say than its reply."""

    type = "program_ran"
    seen: int  # how many of its calls' outcomes
    unasked: tuple[str, ...] = ()  # the open or newly ended calls that its code does not ask for
    readings: tuple[Reading, ...] = ()
    returned_json: bool = False  # the answer that follows is a value's JSON, and not text
    undelivered: tuple[str, ...] = ()  # calls that were done, and whose value it could not read


@frozen(slots=False, eq=False, repr=False)
class ProgramFailed(Event):
    """The turn stays open, with its calls, and starts nothing until it is resumed."""

    type = "program_failed"
    problem: Problem
    call_id: str | None = None  # the call whose failure this came of, and which may be made afresh
    seen: int | None = None  # None if it is a subagent that has failed, and not the program
    handled_by: tuple[str, ...] = ()  # the calls that it made while it handled that failure


@frozen(slots=False, eq=False, repr=False)
class TurnPostponed(Event):
    """No model can be reached, so the turn waits in the log for its next attempt."""

    type = "turn_postponed"
    due_at: int
    problem: Problem


@frozen(slots=False, eq=False, repr=False)
class RetryDue(Event):
    """The turn that was postponed starts again from its first model."""

    type = "retry_due"


Omission = Literal["tool_attachments", "attachments", "reasoning", "history", "reply"]


@frozen(slots=False, eq=False, repr=False)
class LeftOut(Event):
    """The model is called again without this. If the turn then fails, it is put back.

    `history` has the conversation compacted first. `reply` is one that was empty.
    """

    type = "left_out"
    what: Omission


@frozen(slots=False, eq=False, repr=False)
class ReplyDiscarded(Event):
    """A reply came after its turn was cancelled. It is not kept, but it was billed."""

    type = "reply_discarded"
    agent: str
    model: str
    usage: Usage
    cost: Decimal | None = None


@frozen(slots=False, eq=False, repr=False)
class CallScreened(CallEvent):
    type = "call_screened"
    call_id: str
    needs_approval: bool
    arguments: str | None = field(default=None, kw_only=True)  # as a guard replaced them
    checked: str | None = field(default=None, kw_only=True)  # what the function will get
    new_id: str | None = field(default=None, kw_only=True)  # under which approval is asked again
    guarded: Guarded | None = field(default=None, kw_only=True)
    # What the function would have got, if a guard had not replaced it.
    proposed: str | None = field(default=None, kw_only=True)
    # The ids of the calls that it is the same as, and whose outcome is unknown.
    repeats: tuple[str, ...] = field(default=(), kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class CallBackgrounded(CallEvent):
    """The model gets `result` for now, and the call goes on beside the conversation."""

    type = "call_backgrounded"
    result: ToolResult


@frozen(slots=False, eq=False, repr=False)
class ToolStarted(CallEvent):
    type = "tool_started"
    call_id: str


@frozen(slots=False, eq=False, repr=False)
class CallDeferred(CallEvent):
    """The tool has returned, and its result will come from outside."""

    type = "call_deferred"
    call_id: str
    timeout_ms: int | None = None


@frozen(slots=False, eq=False, repr=False)
class ToolFinished(CallEvent):
    type = "tool_finished"
    result: ToolResult
    # `unknown`: it may have taken effect. `not_run`: the loop answered in the tool's place.
    outcome: Literal["ran", "unknown", "not_run"] = "ran"
    usage: Usage = NO_USAGE  # a subagent's
    guarded: Guarded | None = field(default=None, kw_only=True)
    resolved: int = field(default=0, kw_only=True)  # the `seq` of the result that was guarded
    # The earlier call whose credit it spent in place of running, and when that one ran.
    credit: str | None = field(default=None, kw_only=True)
    ran_at: int = field(default=0, kw_only=True)


@frozen(slots=False, eq=False, repr=False)
class ToolsFound(Event):
    """These searchable tools are in requests from now on."""

    type = "tools_found"
    names: tuple[str, ...]


@frozen(slots=False, eq=False, repr=False)
class Answered(Event):
    """The result of a final tool is the turn's answer."""

    type = "answered"
    text: str = field(converter=clean)


@frozen(slots=False, eq=False, repr=False)
class AnswerChecked(Event):
    type = "answer_checked"
    error: str | None = None  # why the answer is not of the agent's output type
    value: str | None = field(default=None, kw_only=True)  # of a subagent's answer, as JSON


@frozen(slots=False, eq=False, repr=False)
class TurnEnded(Event):
    type = "turn_ended"
    turn: int
    problem: Problem | None = None
    # What had been shown of a reply when its turn was cancelled. No model reads it.
    unfinished: str = field(default="", kw_only=True, converter=clean)


@frozen(slots=False, eq=False, repr=False)
class ResultsShortened(Event):
    """In requests, the tool results from `start` to `upto` are cut to `chars`, or else cleared."""

    type = "results_shortened"
    start: int
    upto: int
    chars: int = 0


@frozen(slots=False, eq=False, repr=False)
class Summarized(Event):
    """`text` now stands for the history before position `upto`."""

    type = "summarized"
    text: str = field(converter=clean)
    upto: int
    usage: Usage = NO_USAGE


@frozen(slots=False, eq=False, repr=False)
class SummaryFailed(Event):
    type = "summary_failed"
    problem: Problem
    usage: Usage = NO_USAGE


@frozen(slots=False, eq=False, repr=False)
class Distilled(Event):
    """The facts in the history before position `upto` are in memory, unless `problem`."""

    type = "distilled"
    upto: int
    usage: Usage = NO_USAGE
    problem: Problem | None = None


def signature(token: str, agent: str) -> str:
    """For `Guarded.by`."""
    return f"{agent}@{token}"


# Children: conversations of one turn, inside this log. Each has a name.

SUMMARY, DISTILLER = "summary", "distiller"
_CALL = "call:"


def child_of(call_id: str) -> str:
    """The name of the subagent that serves this call."""
    return _CALL + call_id


def served_call(child: str) -> str | None:
    return child.removeprefix(_CALL) if child.startswith(_CALL) else None


@frozen(slots=False, eq=False, repr=False)
class ChildStarted(Event):
    type = "child_started"
    child: str
    config: Config
    prompt: str = field(converter=clean)
    chunk: Chunk | None = None
    guarded: Guarded | None = field(default=None, kw_only=True)  # its prompt, by its own guards
    attachments: tuple[Image | Document, ...] = field(default=(), kw_only=True)  # of its prompt


@frozen(slots=False, eq=False, repr=False)
class ChildStep(Event):
    """The next event of a child. It takes its `id` and `at` from this one."""

    type = "child_step"
    child: str
    event: Event
