"""What the log holds of a program: the calls that it made, and how each of them ended.

A program is an agent's model. It keeps no state of its own, as running it again with the same
outcomes, in the same order, brings it to the same place.
"""

from collections.abc import Mapping, Sequence, Set
from typing import Any, Literal

from attrs import frozen

from .frozen import EMPTY, Vector
from .jsontext import parse
from .messages import ToolCall, ToolResult, digest
from .results import NO_OUTPUT, credit_note, listed

# A program's waits are deferred calls under these names, which the loop answers itself.
WAIT_FOR, SLEEP = "flow_wait_for", "flow_sleep"
WAITS = (WAIT_FOR, SLEEP)

MAX_VALUE_BYTES = 10_000_000
TOO_LARGE = "over 10 MB"

Status = Literal["done", "failed", "denied", "not_run", "unknown"]

Tools = Mapping[str, Set[str]]  # a program's, each with those inside it if it is an agent


@frozen(slots=False)
class Outcome:
    """How a call ended, as its program is told."""

    status: Status
    result: ToolResult  # as the tool gave it, with no note for a model
    at: int
    ran_at: int = 0  # when its tool ran, if the call spent a credit
    edit: str | None = None  # the arguments that it ran with, if an approver changed them
    retry_key: str | None = None  # its idempotency key, if `resume` may make it afresh


@frozen(order=True)
class Reading:
    """The conversation's state as a program saw it, from its `position` among the outcomes on."""

    position: int
    json: str


@frozen
class Struck:
    """A call that is to be made afresh, in the same place among the run's and with the same key."""

    index: int
    key: str


@frozen
class Inner:
    """A call that was asked for inside one of the program's agents, at any depth."""

    within: str  # the id of the program's own call
    call: ToolCall


@frozen(slots=False)
class Run:
    """One run of a program. It is one turn."""

    argument: str  # the message's text; for a script, its code
    started_at: int
    seed: str = ""  # for its random numbers
    calls: Vector[ToolCall] = EMPTY  # as the program wrote them
    outcomes: Vector[Outcome] = EMPTY  # in the log's order
    readings: Vector[Reading] = EMPTY
    struck: tuple[Struck, ...] = ()
    seen: int = -1  # how many of the outcomes it has acted on; -1 before its first step
    is_replayed: bool = False  # by the code of the present driver
    is_resumed: bool = False  # since its last step
    unasked: tuple[str, ...] = ()  # as of its last step: see `ProgramRan`
    returned_json: bool = False  # its answer is a value's JSON, and not text
    # For telling whether today's code still fits: see `policy/deploys.py`.
    inner: Vector[Inner] = EMPTY
    called: tuple[str, ...] = ()  # the names of the tools among its own calls
    may_overlap: bool = False  # an inner call since its last step is of one of those
    undelivered: tuple[str, ...] = ()  # done calls that it took for failures, being unable to read
    unseen: tuple[str, ...] = ()  # ended calls that it has not acted on, though `seen` is past them
    abandoned: tuple[str, ...] = ()  # calls that dealt with the failure of one that was struck out

    @property
    def has_news(self) -> bool:
        return self.is_resumed or self.may_overlap or self.seen < len(self.outcomes)

    def extends(self, earlier: "Run") -> bool:
        """Whether a program that has followed `earlier`, which may be a draft's, can go on here."""
        return (
            (self.argument, self.started_at, self.seed, self.struck)
            == (earlier.argument, earlier.started_at, earlier.seed, earlier.struck)
            and _extends(self.calls, earlier.calls)
            and _extends(self.outcomes, earlier.outcomes)
        )


def _extends(items: Sequence[object], earlier: Sequence[object]) -> bool:
    if items is earlier or not (count := len(earlier)):
        return True
    return count <= len(items) and (
        (last := earlier[-1]) is items[count - 1] or last == items[count - 1]
    )


def signature(call: ToolCall) -> str:
    """A program's call is the logged one with this signature, and the same place among those."""
    if call.name == SLEEP:
        return SLEEP
    arguments = call.arguments
    return f"{call.name}:{digest(arguments['name'] if call.name == WAIT_FOR else arguments)}"


def ended_calls(run: Run) -> list[tuple[ToolCall, Outcome]]:
    calls = {call.id: call for call in run.calls}
    return [(calls[it.result.call_id], it) for it in run.outcomes if it.result.call_id in calls]


def account_of(run: Run) -> str:
    """What a model is told of a script that did not reach its end."""
    finished = [(call, _remark(outcome)) for call, outcome in ended_calls(run)]
    return f"These calls had finished:\n{listed(finished)}" if finished else "No call had finished."


def surprises_in(run: Run) -> str:
    """What a model is told besides its script's output: the calls that did not run as written."""
    odd = [(call, _remark(it)) for call, it in ended_calls(run) if it.ran_at or it.edit]
    return f"\n\nNote, on the script's calls:\n{listed(odd)}" if odd else ""


def _remark(outcome: Outcome) -> str:
    remarks: list[str] = [outcome.status]
    if outcome.edit is not None:
        remarks.append(f"whoever approved it changed its arguments to {outcome.edit}")
    if outcome.ran_at:
        remarks.append(credit_note(outcome.at - outcome.ran_at))
    return "; ".join(remarks)


def value_of(result: ToolResult) -> Any:
    """The JSON data or the text that a tool gave. Raises `ValueError` if it is not whole."""
    if result.is_lost or is_too_large(result.content):
        raise ValueError(f"it was cut, or is {TOO_LARGE}")
    return as_data(result.content, result.is_json)


def is_too_large(text: str) -> bool:
    return len(text) > MAX_VALUE_BYTES // 4 and len(text.encode()) > MAX_VALUE_BYTES


def as_data(text: str, is_json: bool) -> Any:
    try:
        return text if not is_json else None if text == NO_OUTPUT else parse(text)
    except ValueError:  # a guard has put text in its place
        return text
