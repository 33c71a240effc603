"""What the events so far add up to: a small control state, beside an append-only history.

A step replaces only the parts that it changes. Two parts grow, and neither is ever copied whole:
the `history` of messages, and the `ledger` of what became of each input and call.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from attrs import evolve, field, frozen

from ..context.history import History
from ..timeline import Timeline, timeline_of
from ..values.config import Config, GuardStage, HistoryMode, ToolSpec
from ..values.events import CallResolved, Chunk, InputQueued, InputScheduled, child_of, served_call
from ..values.exchange import NO_BILL, Analytics, Bill, Fault, StopReason
from ..values.frozen import EMPTY, NO_ENTRIES, NO_VALUES, JsonObject, Map, Vector
from ..values.messages import Message, ToolCall, ToolResult, from_tool
from ..values.problem import Problem

#          +-> awaiting -+-> denied -------------------------------+
#   new ---+             v                                         v
#          +--------> cleared --> running -+-> deferred ------> finished
#                                    ^     +-> interrupted -----^
#                                    +-------------+
#
# A call that needs no screening goes from `new` straight to `running`.
CallStatus = Literal[
    "new", "awaiting", "denied", "cleared", "running", "deferred", "interrupted", "finished"
]
WAITING = ("awaiting", "deferred")


@frozen(slots=False)
class Approval:
    id: str  # the call's own, unless approval had to be asked again
    denial: str = ""
    is_edited: bool = False
    needs_recheck: bool = False  # its arguments or its tool have changed since it was screened


@frozen(slots=False)
class Background:
    """What a call takes along when it leaves its turn."""

    agent: str
    tool: ToolSpec
    guards: tuple[GuardStage, ...] = ()  # that agent's
    uncertain_before: tuple[ToolCall, ...] = ()  # of the turns that have ended while it was open
    uncertain: tuple[ToolCall, ...] = ()  # itself, or its subagent's calls
    result: ToolResult | None = None
    is_announced: bool = False  # its notice is in the inbox


@frozen(slots=False)
class Call:
    """A tool call on its way to a result."""

    request: ToolCall  # with any edit, and its checked arguments once it has some
    key: str  # for idempotency
    number: int  # among the turn's calls, for its budget
    status: CallStatus = "new"
    attempts: int = 0
    approval: Approval | None = None
    is_guarded: bool = False  # the `call` guards have seen these arguments
    due_at: int | None = None  # when its wait runs out
    resolution: CallResolved | None = None
    background: Background | None = None

    @property
    def needs_recheck(self) -> bool:
        is_unstarted = self.status in ("awaiting", "cleared")
        return is_unstarted and self.approval is not None and self.approval.needs_recheck


@frozen(slots=False)
class Step:
    """A turn's latest model call, and what has come of it."""

    model: int = 0
    answer: Message | None = None  # a reply without calls, until something follows it
    stop: StopReason = "complete"
    pauses: int = 0  # in a row
    blocked: str | None = None  # why a guard refused the answer
    checked: bool = False
    complaint: str | None = None  # what the check found
    fault: Fault | None = None
    failures: int = 0  # in a row, on this model
    jitter: float = 0.0
    overflow_handled: bool = False
    is_prepared: bool = False  # the agent's functions have been asked about the next call


@frozen(slots=False)
class Counters:
    """What a turn's limits count from. Reopening a failed turn starts them again."""

    calls_before: int = 0
    bill_before: Bill = NO_BILL
    complaints: int = 0
    repeated: str = ""  # a digest of the latest call and its result
    repeats: int = 0  # of that, in a row, since anyone spoke
    summary_tried: bool = False
    summary_failed_at: int | None = None  # in steps


@frozen(slots=False)
class Ending:
    problem: Problem | None
    agent: str
    model: str
    position: int
    at: int


@frozen(slots=False)
class Turn:
    """From taking the inbox to an answer or a problem."""

    number: int
    start: int  # the position of its first message
    started_at: int
    inputs: tuple[int, ...] = ()  # the `seq` of each message that it took
    steps: int = 0
    step: Step = field(default=Step())
    calls: dict[str, Call] = field(factory=dict, hash=False)  # the latest reply's, while open
    results: Vector[tuple[int, ToolResult]] = EMPTY  # of the others, by number, until all are in
    has_waits: bool = False  # false spares a look at each of those calls
    made: Vector[ToolCall] = EMPTY
    uncertain: tuple[ToolCall, ...] = ()  # calls whose outcome is unknown, its children's too
    bill: Bill = NO_BILL  # its children's too
    counters: Counters = field(default=Counters())
    ending: Ending | None = None

    @property
    def problem(self) -> Problem | None:
        return self.ending.problem if self.ending else None

    @property
    def can_reopen(self) -> bool:
        return self.problem is not None and self.problem.kind != "cancelled"

    @property
    def answer_text(self) -> str:
        return self.step.answer.text if self.step.answer else ""


@frozen(slots=False)
class Setup:
    """Whose conversation it is, who answers it, and what the model is told besides the history."""

    user_id: str | None = None
    owner: str | None = None  # an identity: see `values/owners.py`
    team: tuple[str, ...] = ()  # the names of the owner and of all that it can transfer to
    config: Config = field(default=Config())
    agent: str | None = None  # the active one; after a transfer, the config has yet to follow
    history_mode: HistoryMode = field(default=HistoryMode())
    values: JsonObject = NO_VALUES
    metadata: JsonObject = NO_VALUES
    imported_system: str = ""
    instructions: str = ""  # from the agent's function
    client_tools: tuple[ToolSpec, ...] = ()
    disabled_tools: tuple[str, ...] = ()
    found_tools: tuple[str, ...] = ()
    has_shortened_results: bool = False
    restarted_seq: int = 0  # the latest reset or import; in a child, the event that began it
    redacted_seq: int = 0  # the latest redaction


@frozen(slots=False)
class Jobs:
    """Where compaction and distilling have got to."""

    compact_upto: int = 0  # a summary was asked for
    summary_problem: Problem | None = None
    window_tokens: int | None = None  # as an overflow has shown it
    distilled_upto: int = 0
    turns_undistilled: int = 0


@frozen(slots=False)
class Totals:
    """What `Analytics` counts, up to the latest turn."""

    started_at: int | None = None
    user_messages: int = 0
    assistant_messages: int = 0
    tool_calls: int = 0
    turns: int = 0
    response_ms: int = 0
    bill: Bill = NO_BILL

    def plus(self, turn: Turn | None) -> "Totals":
        if turn is None:
            return self
        answered = turn.ending if turn.problem is None else None
        return Totals(
            self.started_at,
            self.user_messages + len(turn.inputs),
            self.assistant_messages + bool(answered),
            self.tool_calls + len(turn.made),
            self.turns + bool(answered),
            self.response_ms + (max(answered.at - turn.started_at, 0) if answered else 0),
            self.bill.plus(turn.bill.usage, turn.bill.cost),
        )


@frozen(slots=False)
class Child:
    """A conversation of one turn, inside its parent's log."""

    state: "State"
    chunk: Chunk | None = None
    bill: Bill = NO_BILL  # with that of the chunks before it
    worked_ms: int = 0  # up to `since`, less its waits
    since: int = 0


@frozen(slots=False)
class State:
    """`State()` is the empty conversation.

    `seq`, `timeline`, `messages`, `analytics` and `pending_approvals` are public. The rest is the
    core's bookkeeping, and may change in any release.
    """

    seq: int = 0
    at: int = 0
    epoch: int = 0
    paused: bool = False
    ended: bool = False
    setup: Setup = field(default=Setup())

    inbox: Vector[InputQueued] = EMPTY
    timers: tuple[InputScheduled, ...] = ()  # the soonest first
    turn: Turn | None = None
    last_turn: Turn | None = None  # between turns, if its messages are still in the history
    turns_begun: int = 0
    background: dict[str, Call] = field(factory=dict, hash=False)  # until a turn has their notice
    children: dict[str, Child] = field(factory=dict, hash=False)

    history: History = field(default=History())
    jobs: Jobs = field(default=Jobs())
    totals: Totals = field(default=Totals())
    ledger: Map[object] = NO_ENTRIES
    snapshot_seq: int = 0  # the ledger's entries up to this event are left in the store

    @property
    def timeline(self) -> Timeline:
        return timeline_of(self.history.items, self.history.summary)

    @property
    def messages(self) -> Sequence[Message]:
        """The whole history, including what summaries have replaced."""
        results = sorted(self.turn.results) if self.turn else ()
        finished = [from_tool(result) for _, result in results]
        return [*self.history.archive, *self.history.items, *finished]

    @property
    def analytics(self) -> Analytics:
        totals = self.totals.plus(self.turn or self.last_turn)
        return Analytics(
            user_message_count=totals.user_messages,
            assistant_message_count=totals.assistant_messages,
            tool_call_count=totals.tool_calls,
            turn_count=totals.turns,
            duration_ms=0 if totals.started_at is None else max(self.at - totals.started_at, 0),
            avg_response_time_ms=totals.response_ms // max(totals.turns, 1),
            is_active=not self.ended,
            usage=totals.bill.usage,
            cost=totals.bill.cost,
        )

    @property
    def pending_approvals(self) -> tuple[ToolCall, ...]:
        """Those of subagents and of background calls too. Each has the id to approve it by."""
        return tuple(
            evolve(call.request, id=call.approval.id)
            for call in self.waiting_calls()
            if call.status == "awaiting" and call.approval
        )

    @property
    def deferred_calls(self) -> tuple[ToolCall, ...]:
        waiting = (call for call in self.waiting_calls() if call.status == "deferred")
        return tuple(call.request for call in waiting if call.resolution is None)

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def upkeep(self) -> Jobs:
        return self.jobs

    @property
    def owner(self) -> str | None:
        """The identity of the agent whose log this is. None while it waits for its first."""
        return self.setup.owner

    @property
    def acting_agent(self) -> str | None:
        """The agent that does the next work: open calls finish under the one that made them."""
        return self.setup.config.name if self.turn and self.turn.calls else self.setup.agent

    @property
    def turns_ended(self) -> int:
        return self.turns_begun - (self.turn is not None)

    def call(self, call_id: str) -> Call | None:
        """An open call of the turn, or one in the background."""
        return (self.turn.calls.get(call_id) if self.turn else None) or self.background.get(call_id)

    def tool_of(self, call: Call) -> ToolSpec | None:
        return (
            call.background.tool if call.background else self.setup.config.tool(call.request.name)
        )

    def guards_result_of(self, call: Call) -> bool:
        return "result" in (call.background.guards if call.background else self.config.guards)

    def is_running_tool(self, call: Call) -> bool:
        """Whether it is running in some process, unlike a call that a child serves."""
        return call.status == "running" and child_of(call.request.id) not in self.children

    def can_resolve(self, call: Call) -> bool:
        is_started = call.status in ("deferred", "interrupted") or self.is_running_tool(call)
        return is_started and call.resolution is None

    def own_calls(self) -> Iterator[Call]:
        yield from self.turn.calls.values() if self.turn else ()
        yield from self.background.values()

    def waiting_calls(self) -> Iterator[Call]:
        """Those that await approval or are deferred: its own, and its children's at any depth."""
        if self.background or (self.turn and self.turn.has_waits):
            yield from (call for call in self.own_calls() if call.status in WAITING)
        for child in self.children.values():
            yield from child.state.waiting_calls()

    def narrowed_to(self, calls: Iterable[Call]) -> "State":
        """A state with only these calls and their children, to read their waits from."""
        kept = {call.request.id: call for call in calls}
        children = {name: it for name, it in self.children.items() if served_call(name) in kept}
        return State(background=kept, children=children)

    @property
    def may_wait(self) -> bool:
        """False if there is surely no wait or deadline, at any depth."""
        if self.timers or self.background or self.children:
            return True
        return self.turn is not None and self.turn.has_waits

    def __repr__(self) -> str:
        return f"<State seq={self.seq} messages={self.history.length} queued={len(self.inbox)}>"
