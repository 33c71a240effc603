"""What each caller is owed, read from the state. None means that it is not there yet."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Generic, Literal, cast

from attrs import field, frozen
from typing_extensions import TypeVar

from ..machine import ledger
from ..machine.decider import next_in_background, next_in_turn
from ..machine.intents import conflict
from ..machine.state import State, Turn, Waits
from ..values import commands as c
from ..values.exchange import NO_USAGE, Usage
from ..values.messages import ToolCall
from ..values.problem import Problem
from ..values.programs import as_data

Output = TypeVar("Output", default=Any, covariant=True)
ReplyStatus = Literal["done", "awaiting_approval", "waiting", "paused"]


@frozen(kw_only=True, slots=False)
class Reply(Generic[Output]):
    """A turn's answer, or where it has stopped for now."""

    content: str = ""
    role: Literal["assistant"] = "assistant"
    status: ReplyStatus = "done"
    tool_calls: tuple[ToolCall, ...] = ()  # all that the model made in this turn
    pending: tuple[ToolCall, ...] = ()  # those that await approval
    usage: Usage = NO_USAGE  # of the whole turn so far, children included
    # The answer as the agent's `output_type`, once the status is `done`.
    output: Output = field(default=cast(Any, None))
    metadata: Mapping[str, Any] = field(factory=dict, hash=False)  # `turn`, `agent` and `model`
    deferred: tuple[ToolCall, ...] = ()  # those that wait for `resolve`
    cost: Decimal | None = None  # of `usage`, in dollars; None where a price is unknown


Outcome = Reply | Problem | None


def input_seq(queued: State, key: str | None) -> int:
    """Where the message that was just sent is: the latest event, unless its key came before."""
    return queued.seq if key is None else ledger.KEYS.get(queued, key) or queued.seq


def reply_to_input(state: State, seq: int) -> Outcome:
    """The reply of the turn that took the message queued at `seq`."""
    for turn in (state.turn, state.last_turn):
        if turn is not None and seq in turn.inputs:
            return reply_of_turn(state, turn.number)
    if any(timer.seq == seq for timer in state.timers):
        return Reply(status="waiting")
    if seq in ledger.waiting_inputs(state):
        return _stopped(state)
    if (number := ledger.TAKEN.get(state, seq)) is not None:
        return reply_of_turn(state, number)
    answer = ledger.ANSWERS.get(state, seq)
    return ledger.DROPPED.get(state, seq) if answer is None else Reply(content=answer)


def refusal_of_input(state: State, seq: int) -> Problem | None:
    """Why the message at `seq` was never queued, if a guard kept it out."""
    dropped = None if seq in ledger.waiting_inputs(state) else ledger.DROPPED.get(state, seq)
    return dropped if dropped and dropped.kind == "blocked" else None


def is_answering(state: State, seq: int) -> bool:
    """Whether the running turn is the one that took the message queued at `seq`."""
    return state.turn is not None and seq in state.turn.inputs


def reply_of_turn(state: State, number: int) -> Outcome:
    if state.turn is not None and state.turn.number == number:
        return _stopped(state)
    last = state.last_turn
    turn = last if last and last.number == number else ledger.TURNS.get(state, number)
    assert turn is not None and turn.ending is not None
    ending, waits = turn.ending, state.background.waits
    return ending.problem or _reply(turn, ending.agent, ending.model, waits, turn.answer_text)


def reply_to_call(state: State, id: str) -> Outcome:
    """After a verdict or a result: the reply of the call's turn, or else of its notice's."""
    verdict = ledger.VERDICTS.get(state, id)
    if verdict is not None and verdict.outcome == "replaced":
        return conflict(id, verdict)
    owner = ledger.OWNERS.get(state, id) or id
    if (call := state.background.find(owner)) is not None and call.status != "finished":
        if (status := _status(next_in_background(state, call))) is None:
            return None
        return Reply(status=status, pending=state.pending_approvals, deferred=state.deferred_calls)
    if (notice := ledger.NOTICES.get(state, owner)) is None:
        return reply_of_turn(state, ledger.CALLS.get(state, owner) or state.turns_begun)
    if notice:
        return reply_to_input(state, notice)
    return None if call else Problem("cancelled", f"call {id!r} was closed before its notice came")


def reply_to_resume(resumed: State, state: State) -> Outcome:
    """The reply of the turn that was next in `resumed`, or else of the last one."""
    if resumed.turn is not None:
        return reply_of_turn(state, resumed.turn.number)
    if resumed.inbox:
        return reply_to_input(state, ledger.waiting_inputs(resumed)[0])
    for id, call in resumed.background.items():
        if _status(next_in_background(resumed, call)) is None:
            return reply_to_call(state, id)
    last = resumed.last_turn
    return reply_of_turn(resumed, last.number) if last and last.problem is None else Reply()


def _stopped(state: State) -> Outcome:
    """A program's failure is told once the calls that were running have ended."""
    if state.turn is not None and state.turn.halted:
        return state.turn.halted if isinstance(next_in_turn(state), c.Idle) else None
    return waiting_reply(state)


def waiting_reply(state: State) -> Reply | None:
    """The reply while the turn cannot go on without something from outside."""
    if (status := _status(next_in_turn(state))) is None:
        return None
    if (turn := state.turn) is None:
        return Reply(status=status, pending=state.pending_approvals, deferred=state.deferred_calls)
    content = state.history.items[-1].text if turn.calls and not turn.run else ""
    model = str(state.config.models[turn.step.model])
    return _reply(turn, state.config.name, model, state.waits, content, status)


def _status(command: c.Command) -> ReplyStatus | None:
    """None through an outage too, which a sender waits out."""
    match command:
        case c.AwaitApproval():
            return "awaiting_approval"
        case c.AwaitResults():
            return "waiting"
        case c.Stop("paused"):
            return "paused"
        case _:
            return None


def compaction_outcome(state: State) -> bool | Problem | None:
    if not state.jobs.compact_upto:
        return state.jobs.summary_problem or True
    if state.ended or _stopped(state):
        return Problem("busy", "the conversation stopped before it could be summarised")
    return None


def _reply(
    turn: Turn, agent: str, model: str, waits: Waits, content: str, status: ReplyStatus = "done"
) -> Reply:
    run = turn.run if status == "done" else None
    return Reply(
        content=content,
        output=as_data(content, run.returned_json) if run else None,
        status=status,
        tool_calls=tuple(turn.made),
        pending=waits.approvals,
        deferred=waits.results,
        usage=turn.bill.usage,
        cost=turn.bill.cost,
        metadata={"turn": turn.number, "agent": agent, "model": model},
    )
