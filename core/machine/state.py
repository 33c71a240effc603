"""What the events so far add up to.

A *position* is an index into the whole history: the archive, then the timeline.
"""

from collections.abc import Sequence
from typing import Literal

from attrs import field, frozen
from pyrsistent import pmap, pset, pvector
from pyrsistent.typing import PMap, PSet, PVector

from ..context.timeline import Timeline
from ..values.config import Config, HistoryMode
from ..values.events import InputQueued
from ..values.exchange import NO_USAGE, Fault, StopReason, Usage
from ..values.messages import Message, ToolCall, ToolResult, from_tool
from ..values.problem import Problem
from ..values.vector import EMPTY, Vector
from ..views.analytics import Analytics, Tally

#          +-> awaiting -+-> denied ----------------------+
#   new ---+             v                                v
#          +--------> cleared --> running <-> interrupted --> finished
#
# A call to a tool that is not guarded goes from `new` straight to `running`.
CallStatus = Literal["new", "awaiting", "denied", "cleared", "running", "interrupted", "finished"]


@frozen(slots=False)
class Call:
    """A tool call on its way to a result."""

    request: ToolCall
    key: str  # for idempotency
    number: int  # among the turn's calls, for its budget
    status: CallStatus = "new"
    attempts: int = 0
    denial: str = ""
    result: ToolResult | None = None


@frozen(slots=False)
class Turn:
    """From taking the inbox to an answer or a problem."""

    number: int
    start: int  # the position of its first message
    started_at: int
    calls: tuple[Call, ...] = ()  # the latest reply's, until they have all finished
    made: Vector[ToolCall] = EMPTY
    uncertain: tuple[ToolCall, ...] = ()  # calls whose outcome is unknown
    usage: Usage = NO_USAGE

    # The latest model call.
    model: int = 0
    answer: Message | None = None  # a reply without calls, until something follows it
    stop: StopReason = "complete"
    checked: bool = False
    complaint: str | None = None  # what the check found
    fault: Fault | None = None
    failures: int = 0  # in a row, on this model
    jitter: float = 0.0

    # What the limits count. Reopening a failed turn starts them again.
    steps: int = 0
    tokens: int = 0
    tools_asked: int = 0
    pauses: int = 0
    complaints: int = 0
    summary_tried: bool = False
    overflow_handled: bool = False

    problem: Problem | None = None
    answered_by: tuple[str, str] = ("", "")  # agent and model, once it has ended

    @property
    def can_reopen(self) -> bool:
        return self.problem is not None and self.problem.kind != "cancelled"

    def call(self, call_id: str) -> Call | None:
        for call in self.calls:
            if call.request.id == call_id:
                return call
        return None


@frozen(slots=False)
class State:
    """`State()` is the empty conversation.

    `seq`, `timeline`, `messages`, `analytics` and `pending_approvals` are public. The rest is the
    core's bookkeeping, and may change in any release.
    """

    seq: int = 0
    at: int = 0
    epoch: int = 0
    user_id: str | None = None
    paused: bool = False
    ended: bool = False

    config: Config = field(default=Config())
    agent: str | None = None  # the active one; after a transfer, the config has yet to follow
    history_mode: HistoryMode = field(default=HistoryMode())
    values: str = "{}"  # the user's state, as JSON
    metadata: str = "{}"
    imported_system: str = ""
    tally: Tally = field(default=Tally())

    # Turns, and what became of each input (by its `seq`) and verdict.
    inbox: PVector[InputQueued] = field(default=pvector())
    turn: Turn | None = None
    turns: Vector[Turn] = EMPTY  # those that have ended, by number - 1
    turns_before_history: int = 0  # those that a reset or import left behind
    fates: PMap[int, int | Problem] = field(default=pmap())
    keys: PMap[str, int] = field(default=pmap())
    verdicts: PMap[str, tuple[bool, int]] = field(default=pmap())
    call_ids: PSet[str] = field(default=pset())

    # The history.
    restarted_seq: int = 0  # the latest reset or import
    timeline: Timeline = field(default=Timeline())
    archive: PVector[Message] = field(default=pvector())  # what summaries evicted
    deferred: tuple[Message, ...] = ()  # transfers that must not come between call and result
    exchanges: Vector[int] = EMPTY  # the positions at which turns began
    accepted: int = 0  # a provider has taken the history before this position
    withdrawn: PSet[int] = field(default=pset())

    # Signed thinking is good only while all that was sent before it stays as it was.
    edited_seq: int = 0
    signed_from: int = 0
    window: int = 0

    # Compaction and distilling.
    estimate_error: int = 0  # the provider's latest token count, less the timeline's estimate
    compact_upto: int = 0
    summary_problem: Problem | None = None
    distilled_upto: int = 0
    turns_undistilled: int = 0

    @property
    def messages(self) -> Sequence[Message]:
        """The whole history, including what summaries have replaced."""
        calls = self.turn.calls if self.turn else ()
        finished = [from_tool(call.result) for call in calls if call.result is not None]
        return [*self.archive, *self.timeline.items, *finished]

    @property
    def analytics(self) -> Analytics:
        return self.tally.read(self.at, is_active=not self.ended)

    @property
    def pending_approvals(self) -> tuple[ToolCall, ...]:
        calls = self.turn.calls if self.turn else ()
        return tuple(call.request for call in calls if call.status == "awaiting")

    def running(self, call_id: str) -> Call | None:
        call = self.turn.call(call_id) if self.turn else None
        return call if call is not None and call.status == "running" else None

    @property
    def length(self) -> int:
        return len(self.archive) + len(self.timeline.items)

    @property
    def last_turn(self) -> Turn | None:
        """The turn that ended last, if its messages are still in the history."""
        return self.turns[-1] if len(self.turns) > self.turns_before_history else None

    @property
    def acting_agent(self) -> str | None:
        """The agent that does the next work: open calls finish under the one that made them."""
        return self.config.name if self.turn and self.turn.calls else self.agent

    def history(self, start: int, stop: int) -> tuple[Message, ...]:
        evicted = len(self.archive)
        kept = self.timeline.items[max(start - evicted, 0) : max(stop - evicted, 0)]
        return (*self.archive[start:stop], *kept)

    def __repr__(self) -> str:
        return f"<State seq={self.seq} messages={self.length} queued={len(self.inbox)}>"
