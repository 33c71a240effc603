"""What the events so far add up to: a small control state, beside an append-only history.

A step replaces only the parts that it changes. What grows is never copied whole: the `history` of
messages, the `ledger` of what became of each input and call, and the open `Calls`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple, TypeVar

from attrs import evolve, field, frozen
from pyrsistent import PMap, PVector, pmap, pvector

from ..context.history import History
from ..timeline import Timeline, timeline_of
from ..values.config import Config, GuardStage, HistoryMode, ToolSpec
from ..values.events import (
    Assignment,
    CallResolved,
    Chunk,
    Credit,
    Guarded,
    InputQueued,
    InputScheduled,
    Signalled,
    child_of,
    served_call,
    signature,
)
from ..values.exchange import NO_BILL, Analytics, Bill, Fault, StopReason
from ..values.frozen import EMPTY, NO_ENTRIES, NO_VALUES, JsonObject, Map, Value, Vector
from ..values.messages import Message, ToolCall, ToolResult, from_tool
from ..values.problem import LEFT, Problem
from ..values.programs import Run
from ..values.results import EARLIER_ATTEMPT

T = TypeVar("T")

#          +-> awaiting -+-> denied -------------------------------+
#   new ---+             v                                         v
#          +--------> cleared --> running -+-> deferred ------> finished
#                                    ^     +-> interrupted -----^
#                                    +-------------+
#
# A call that needs no screening goes from `new` straight to `running`. One that is `cleared`
# is screened once more by any later driver, and may then be `awaiting` again.
CallStatus = Literal[
    "new", "awaiting", "denied", "cleared", "running", "deferred", "interrupted", "finished"
]
WAITING = ("awaiting", "deferred")
UNSTARTED = ("new", "awaiting", "cleared")


@frozen(slots=False, eq=False, repr=False)
class Approval(Value):
    id: str  # the call's own, unless approval had to be asked again
    denial: str = ""
    is_edited: bool = False
    needs_recheck: bool = False  # its arguments or its tool have changed since it was screened
    warned_of: tuple[str, ...] = ()  # the earlier attempts that its approver was told of


@frozen(slots=False, eq=False, repr=False)
class Background(Value):
    """What a call takes along when it leaves its turn."""

    agent: str
    tool: ToolSpec
    guards: tuple[GuardStage, ...] = ()  # that agent's
    forms: tuple[str, ...] = ()  # by which an equal call is known: see `policy/repeats.py`
    uncertain_before: tuple[ToolCall, ...] = ()  # of the turns that have ended while it was open
    uncertain: tuple[ToolCall, ...] = ()  # itself, or its subagent's calls
    result: ToolResult | None = None
    outcome: str = "ran"
    is_announced: bool = False  # its notice is in the inbox


@frozen(slots=False, eq=False, repr=False)
class Call(Value):
    """A tool call on its way to a result."""

    request: ToolCall  # with any edit, and its checked arguments once it has some
    key: str  # for idempotency
    number: int  # among the turn's calls, for its budget
    status: CallStatus = "new"
    attempts: int = 0
    approval: Approval | None = None
    proposed: ToolCall | None = None  # what the model or the approver wrote, if a guard changed it
    screened_in: int = 0  # the epoch; an approval, or a first call guard, sets it back
    repeats: tuple[str, ...] = ()  # the uncertain calls that screening found it the same as
    due_at: int | None = None  # when its wait runs out
    resolution: CallResolved | None = None
    background: Background | None = None
    child: "Child | None" = None  # the subagent that serves it
    before_edit: ToolCall | None = None  # what the model wrote, if an approver changed it
    is_unasked: bool = False  # by its program, since a deploy; so it does not start

    @property
    def as_asked(self) -> ToolCall:
        return self.before_edit or self.proposed or self.request

    def tool_in(self, config: Config) -> ToolSpec | None:
        return self.background.tool if self.background else config.tool(self.request.name)

    @property
    def is_running_tool(self) -> bool:
        """Whether it is running in some process, unlike a call that a child serves."""
        return self.status == "running" and self.child is None

    @property
    def can_resolve(self) -> bool:
        is_started = self.status in ("deferred", "interrupted") or self.is_running_tool
        return is_started and self.resolution is None


class Waits(NamedTuple):
    """What some calls or a conversation wait for, from outside."""

    approvals: tuple[ToolCall, ...] = ()  # each with the id to approve it by
    results: tuple[ToolCall, ...] = ()
    retry_at: int | None = None  # the next attempt at a provider that is down
    due_at: int | None = None  # the first deadline, that one included

    @property
    def is_postponed(self) -> bool:
        return self.retry_at is not None


NO_WAITS = Waits()


def earliest(times: Iterable[int | None]) -> int | None:
    return min((time for time in times if time is not None), default=None)


def _together(parts: Iterable[Waits]) -> Waits:
    if len(some := [it for it in parts if it is not NO_WAITS]) <= 1:
        return some[0] if some else NO_WAITS
    approvals, results, retries, deadlines = zip(*some, strict=True)
    return Waits(
        tuple(chain(*approvals)), tuple(chain(*results)), earliest(retries), earliest(deadlines)
    )


def _own_waits(calls: Sequence[Call], _: object) -> Waits:
    waiting = [it for it in calls if it.status in WAITING and it.resolution is None]
    if not waiting:
        return NO_WAITS
    asked = ((it.request, it.approval) for it in waiting if it.status == "awaiting")
    return Waits(
        tuple(_as_asked(request, approval) for request, approval in asked if approval),
        tuple(it.request for it in waiting if it.status == "deferred"),
        due_at=earliest(it.due_at for it in waiting),
    )


def _as_asked(request: ToolCall, approval: Approval) -> ToolCall:
    if approval.id == request.id and not approval.warned_of:
        return request
    return evolve(request, id=approval.id, warning=EARLIER_ATTEMPT if approval.warned_of else "")


def _subagents_waits(calls: Sequence[Call], _: object) -> Waits:
    return _together(call.child.state.waits for call in calls if call.child)


def _with_subagents(calls: Sequence[Call], _: object) -> list[Call]:
    return [call for call in calls if call.child]


_BLOCK = 32


@frozen
class _Block:
    calls: tuple[Call, ...] = ()
    _known: dict[object, tuple[object, Any]] = field(init=False, factory=dict, eq=False, repr=False)


@frozen(slots=False)
class Calls(Mapping[str, Call]):
    """Open calls by id, in the order in which they came. Start from `NO_CALLS`.

    There may be thousands, and each event changes one. So they lie in blocks, which versions share,
    and a block remembers what has been worked out about it: see `summaries`.
    """

    blocks: PVector[_Block] = field(default=pvector([_Block()]))
    places: PMap[str, int] = field(default=pmap())  # each call's block, if that is not the first
    count: int = 0

    def plus(self, calls: Sequence[Call]) -> "Calls":
        last = self.blocks[-1].calls + tuple(calls)
        if len(last) <= _BLOCK and len(self.blocks) == 1:
            return Calls(self.blocks.set(0, _Block(last)), self.places, len(last))
        first = len(self.blocks) - 1
        added = [_Block(last[at : at + _BLOCK]) for at in range(0, len(last), _BLOCK)]
        new = enumerate(calls, len(last) - len(calls))
        places = self.places.update({call.request.id: first + at // _BLOCK for at, call in new})
        return Calls(
            self.blocks[:first].extend(added or [_Block()]), places, self.count + len(calls)
        )

    def put(self, call: Call) -> "Calls":
        """With this version of one of its calls."""
        at = self._place(id := call.request.id)
        calls = tuple([call if it.request.id == id else it for it in self.blocks[at].calls])
        return Calls(self.blocks.set(at, _Block(calls)), self.places, self.count)

    def without(self, id: str) -> "Calls":
        at = self._place(id)
        calls = tuple([it for it in self.blocks[at].calls if it.request.id != id])
        fewer = Calls(self.blocks.set(at, _Block(calls)), self.places, self.count - 1)
        is_sparse = fewer.count * 4 < (len(self.blocks) - 1) * _BLOCK
        return NO_CALLS.plus(list(fewer.each())) if is_sparse else fewer

    def changed(self, change: Callable[[Call], Call]) -> "Calls":
        """With `change` applied to each. It gives the very same call if it changes nothing."""
        calls = self
        for call in self.each():
            if (other := change(call)) is not call:
                calls = calls.put(other)
        return calls

    def summaries(
        self, summarise: Callable[[Sequence[Call], Any], T], given: object = None
    ) -> list[T]:
        """`summarise(calls, given)` for each block. It is pure, so it runs once for each."""
        found = []
        for block in self.blocks:
            known = block._known.get(summarise)
            if known is None or known[0] is not given:
                known = block._known[summarise] = given, summarise(block.calls, given)
            found.append(known[1])
        return found

    @cached_property
    def own_waits(self) -> Waits:
        return _together(self.summaries(_own_waits))

    @cached_property
    def subagents_waits(self) -> Waits:
        return _together(self.summaries(_subagents_waits))

    @property
    def waits(self) -> Waits:
        return _together((self.own_waits, self.subagents_waits))

    def with_subagents(self) -> Iterable[Call]:
        return chain(*self.summaries(_with_subagents)) if self.count else ()

    def each(self) -> Iterator[Call]:
        return chain.from_iterable(block.calls for block in self.blocks)

    def find(self, id: str) -> Call | None:
        for call in self.blocks[self._place(id)].calls:
            if call.request.id == id:
                return call
        return None

    def _place(self, id: str) -> int:
        return self.places.get(id, 0) if len(self.blocks) > 1 else 0

    def __getitem__(self, id: str) -> Call:
        if (call := self.find(id)) is None:
            raise KeyError(id)
        return call

    def __iter__(self) -> Iterator[str]:
        return (call.request.id for call in self.each())

    def __len__(self) -> int:
        return self.count


NO_CALLS = Calls()


@frozen(slots=False, eq=False, repr=False)
class Outage(Value):
    """The model calls of one step keep failing, and the turn is to wait that out."""

    since: int
    retry_for_ms: int
    fault: Fault | None  # the latest transient one, unless none has come since the last wait
    waits: int = 0
    due_at: int | None = None  # while it waits


@frozen(slots=False, eq=False, repr=False)
class Trial(Value):
    """Something has been left out of the request, to see whether that is what was refused."""

    fault: Fault  # the first
    history: History  # as it was then, less its archive and withdrawals


@frozen(slots=False, eq=False, repr=False)
class Step(Value):
    """A turn's latest model call, and what has come of it."""

    model: int = 0
    answer: Message | None = None  # a reply without calls, until something follows it
    stop: StopReason = "complete"
    pauses: int = 0  # in a row
    empty_replies: int = 0  # in a row
    blocked: str | None = None  # why a guard refused the answer
    checked: bool = False
    complaint: str | None = None  # what the check found
    value: str | None = None  # the answer as the check read it
    fault: Fault | None = None
    failures: int = 0  # in a row, on this model
    jitter: float = 0.0
    outage: Outage | None = None
    trial: Trial | None = None
    overflow_handled: bool = False
    is_prepared: bool = False  # the agent's functions have been asked about the next call


NO_NEWS = Step()  # as a turn begins, and after its first-choice model has asked for tools


@frozen(slots=False, eq=False, repr=False)
class Counters(Value):
    """What a turn's limits count from. Reopening a failed turn starts them again."""

    calls_before: int = 0
    bill_before: Bill = NO_BILL
    complaints: int = 0
    repeated: str = ""  # a digest of the latest call and its result
    repeats: int = 0  # of that, in a row, since anyone spoke
    summary_tried: bool = False
    summary_failed_at: int | None = None  # in steps
    overflow_suspected: bool = False


@frozen(slots=False, eq=False, repr=False)
class Ending(Value):
    problem: Problem | None
    agent: str
    model: str
    position: int
    at: int
    is_inherited: bool = False  # by a fork
    seq: int = 0


@frozen(slots=False, eq=False, repr=False)
class Turn(Value):
    """From taking the inbox to an answer or a problem."""

    number: int
    start: int  # the position of its first message
    started_at: int
    inputs: tuple[int, ...] = ()  # the `seq` of each message that it took
    has_persons: bool = False  # among those, unlike notices
    steps: int = 0
    step: Step = NO_NEWS
    calls: Calls = NO_CALLS  # the latest reply's, while open
    results: Vector[tuple[int, ToolResult]] = EMPTY  # of the others, by number, until all are in
    has_waits: bool = False  # or subagents, or an outage; false spares a look for them
    made: Vector[ToolCall] = EMPTY
    uncertain: tuple[ToolCall, ...] = ()  # calls whose outcome is unknown, its children's too
    bill: Bill = NO_BILL  # its children's too
    counters: Counters = field(default=Counters())
    ending: Ending | None = None
    run: Run | None = None  # if its agent's model is a program
    halted: Problem | None = None  # a program has failed, and the turn waits to be resumed

    @property
    def is_winding_down(self) -> bool:
        """Whether its open calls may no longer start. Only a program answers while it has some."""
        return self.halted is not None or self.step.answer is not None

    @property
    def problem(self) -> Problem | None:
        return self.ending.problem if self.ending else None

    @property
    def has_failed(self) -> bool:
        return self.problem is not None and self.problem.kind != "cancelled"

    @property
    def can_reopen(self) -> bool:
        return self.has_failed or self.problem == LEFT

    @property
    def retry_at(self) -> int | None:
        return self.step.outage.due_at if self.step.outage else None

    @property
    def answer_text(self) -> str:
        return self.step.answer.text if self.step.answer else ""


@frozen(slots=False, eq=False, repr=False)
class Setup(Value):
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
    without_images: tuple[str, ...] = ()  # the models that have refused to take any
    restarted_seq: int = 0  # the latest reset or import; in a child, the event that began it
    redacted_seq: int = 0  # the latest redaction
    redacted_inputs: tuple[int, ...] = ()  # the `seq` of each message that any has changed


@frozen(slots=False, eq=False, repr=False)
class Jobs(Value):
    """Where compaction and distilling have got to."""

    children: "tuple[tuple[str, Child], ...]" = ()  # those that are at it, in order of name
    compact_upto: int = 0  # a summary was asked for
    summary_problem: Problem | None = None
    window_tokens: int | None = None  # as an overflow has shown it
    distilled_upto: int = 0
    turns_undistilled: int = 0


@frozen(slots=False, eq=False, repr=False)
class Totals(Value):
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


@frozen(slots=False, eq=False, repr=False)
class Child(Value):
    """A conversation of one turn, inside its parent's log."""

    state: "State"
    chunk: Chunk | None = None
    bill: Bill = NO_BILL  # with that of the chunks before it
    worked_ms: int = 0  # up to `since`, less its waits
    since: int = 0


@frozen(slots=False, eq=False, repr=False)
class Uncertain(Value):
    """A call of an ended turn whose outcome is unknown, until a person has spoken knowing that."""

    call: ToolCall
    answered_seq: int = 0  # when the agent first answered after it


@frozen(slots=False)
class Credits:
    """Those that are there to be spent: see `credits.py`."""

    held: tuple[Credit, ...] = ()

    def bundle(self, call_id: str) -> list[Credit]:
        """A subagent's or a script's credit stands for those of the calls that it made too."""
        return [it for it in self.held if it.call.id == call_id or call_id in it.within]

    def by_form(
        self, tool: ToolSpec, of_call: Callable[..., tuple[str, ...]]
    ) -> Mapping[str, Credit]:
        """This tool's, by each of their forms. Of equal calls, the first."""
        if tool not in self._by_form:
            own = (it for it in reversed(self.held) if it.call.name == tool.name)
            self._by_form[tool] = {form: it for it in own for form in it.forms(tool, of_call)}
        return self._by_form[tool]

    _by_form: dict[ToolSpec, dict[str, Credit]] = field(
        init=False, factory=dict, eq=False, repr=False
    )


NO_CREDITS = Credits()


@frozen(slots=False, eq=False, repr=False)
class Earnings(Value):
    """What may yet become credits."""

    sets: tuple[Assignment, ...] = ()  # by the tool whose result comes next
    deferred: PMap[str, tuple[Assignment, ...]] = field(default=pmap())  # the same, by call
    by_script: PMap[str, Vector[Credit]] = field(default=pmap())  # by the call that gave it


NO_EARNINGS = Earnings()


@frozen(slots=False, eq=False, repr=False)
class State(Value):
    """`State()` is the empty conversation.

    `seq`, `timeline`, `messages`, `analytics` and `pending_approvals` are public. The rest is the
    core's bookkeeping, and may change in any release.
    """

    seq: int = 0
    at: int = 0
    epoch: int = 0
    token: str = ""  # the latest driver's, by which its guards' verdicts are known
    paused: bool = False
    ended: bool = False
    setup: Setup = field(default=Setup())

    inbox: PVector[InputQueued] = field(default=pvector())
    timers: tuple[InputScheduled, ...] = ()  # the soonest first
    turn: Turn | None = None
    last_turn: Turn | None = None  # between turns, if its messages are still in the history
    turns_begun: int = 0
    background: Calls = NO_CALLS  # until a turn has their notice
    uncertain: tuple[Uncertain, ...] = ()
    signals: tuple[Signalled, ...] = ()  # that no wait has taken yet
    credits: Credits = NO_CREDITS
    earnings: Earnings = NO_EARNINGS
    notice: str = ""  # of a rewind, for the next turn
    is_rewound: bool = False  # and no person has been answered since, so its credits last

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
        return self.waits.approvals

    @property
    def deferred_calls(self) -> tuple[ToolCall, ...]:
        return self.waits.results

    @property
    def waits(self) -> Waits:
        """Its own, and then its children's at any depth. Timers are left out."""
        if not self.may_wait:
            return NO_WAITS
        calls, background = self.turn.calls if self.turn else NO_CALLS, self.background
        own = calls.own_waits, background.own_waits
        below = calls.subagents_waits, background.subagents_waits
        at = self.retry_at
        return _together((*own, *below, NO_WAITS if at is None else Waits(retry_at=at, due_at=at)))

    @property
    def may_wait(self) -> bool:
        """False if there is surely no wait or deadline, at any depth."""
        if self.timers or self.background.count or self.jobs.children:
            return True
        return self.turn is not None and self.turn.has_waits

    @property
    def retry_at(self) -> int | None:
        """When it next tries a provider that is down, for its turn or for a summary."""
        at = self.turn.retry_at if self.turn else None
        if not self.jobs.children:
            return at
        return earliest([at, *(child.state.retry_at for _, child in self.jobs.children)])

    @property
    def has_open_work(self) -> bool:
        """A turn that is under way, waiting or paused, a queued message, or a background call."""
        return bool(self.turn or self.inbox or self.background)

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def owner(self) -> str | None:
        """The identity of the agent whose log this is. None while it waits for its first."""
        return self.setup.owner

    @property
    def acting_agent(self) -> str | None:
        """The agent that does the next work: open calls finish under the one that made them."""
        return self.setup.config.name if self.turn and self.turn.calls.count else self.setup.agent

    @property
    def turns_ended(self) -> int:
        return self.turns_begun - (self.turn is not None)

    def call(self, call_id: str) -> Call | None:
        """An open call of the turn, or one in the background."""
        call = self.turn.calls.find(call_id) if self.turn else None
        return call or self.background.find(call_id)

    def tool_of(self, call: Call) -> ToolSpec | None:
        return call.tool_in(self.setup.config)

    def guards_result_of(self, call: Call) -> bool:
        return "result" in (call.background.guards if call.background else self.config.guards)

    def has_passed(self, guarded: Guarded | None, call: Call | None = None) -> bool:
        """Whether this verdict is of the very guards that would be asked now."""
        agent = call.background.agent if call and call.background else self.config.name
        return guarded is not None and guarded.by == signature(self.token, agent)

    def own_calls(self) -> Iterator[Call]:
        return chain(self.turn.calls.each() if self.turn else (), self.background.each())

    def waiting_calls(self) -> Iterator[Call]:
        """Those that await approval or are deferred: its own, and its children's at any depth."""
        yield from (call for call in self.own_calls() if call.status in WAITING)
        for _, child in self.each_child():
            yield from child.state.waiting_calls()

    def child(self, name: str) -> Child | None:
        if (id := served_call(name)) is None:
            return dict(self.jobs.children).get(name)
        return call.child if (call := self.call(id)) else None

    def each_child(self) -> Iterator[tuple[str, Child]]:
        """Each with its name: the subagents, and then the jobs."""
        for calls in (self.turn.calls if self.turn else NO_CALLS, self.background):
            yield from (
                (child_of(it.request.id), it.child) for it in calls.with_subagents() if it.child
            )
        yield from self.jobs.children

    @property
    def children(self) -> Mapping[str, Child]:
        """A copy, for views. The rules ask for one `child`."""
        return dict(self.each_child())

    def __repr__(self) -> str:
        return f"<State seq={self.seq} messages={self.history.length} queued={len(self.inbox)}>"
