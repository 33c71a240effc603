"""What each caller is owed, read from the state. None means that it is not there yet."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from ..machine.decider import decide
from ..machine.state import State, Turn
from ..values import commands as c
from ..values.exchange import NO_USAGE, Usage
from ..values.messages import ToolCall
from ..values.problem import Problem


@frozen(kw_only=True)
class Reply:
    """A turn's answer, or where it has stopped for now."""

    content: str = ""
    role: Literal["assistant"] = "assistant"
    status: Literal["done", "awaiting_approval", "paused"] = "done"
    tool_calls: tuple[ToolCall, ...] = ()  # all that the model made in this turn
    pending: tuple[ToolCall, ...] = ()  # those that await approval
    usage: Usage = NO_USAGE
    output: Any = None  # the answer as the agent's `output_type`
    metadata: Mapping[str, Any] = field(factory=dict, hash=False)  # `turn`, `agent` and `model`


Outcome = Reply | Problem | None


def input_seq(queued: State, key: str | None) -> int:
    """Where the message that was just sent is: the latest event, unless its key came before."""
    return queued.seq if key is None else queued.keys[key]


def reply_to_input(state: State, seq: int) -> Outcome:
    """The reply of the turn that took the message queued at `seq`."""
    fate = state.fates.get(seq)
    if isinstance(fate, Problem):
        return fate
    return standstill(state) if fate is None else reply_of_turn(state, fate)


def is_answering(state: State, seq: int) -> bool:
    """Whether the running turn is the one that took the message queued at `seq`."""
    return state.turn is not None and state.fates.get(seq) == state.turn.number


def reply_of_turn(state: State, number: int) -> Outcome:
    if state.turn is not None and state.turn.number == number:
        return standstill(state)
    turn = state.turns[number - 1]
    if turn.problem is not None:
        return turn.problem
    return _reply(turn, *turn.answered_by, content=turn.answer.text if turn.answer else "")


def reply_to_resume(resumed: State, state: State) -> Outcome:
    """The reply of the turn that was next in `resumed`, or else of the last one."""
    if resumed.turn is not None:
        return reply_of_turn(state, resumed.turn.number)
    if resumed.inbox:
        return reply_to_input(state, resumed.inbox[0].seq)
    last = resumed.last_turn
    return reply_of_turn(resumed, last.number) if last and last.problem is None else Reply()


def standstill(state: State) -> Reply | None:
    """The reply while nothing can go on without a person."""
    status: Literal["awaiting_approval", "paused"]
    match decide(state):
        case c.AwaitApproval():
            status = "awaiting_approval"
        case c.Stop("paused"):
            status = "paused"
        case _:
            return None
    turn, pending = state.turn, state.pending_approvals
    if turn is None:
        return Reply(status=status)
    content = state.timeline.items[-1].text if turn.calls else ""
    model = str(state.config.models[turn.model])
    return _reply(turn, state.config.name, model, content=content, status=status, pending=pending)


def compaction_outcome(state: State) -> bool | Problem | None:
    if not state.compact_upto:
        return state.summary_problem or True
    if state.ended or standstill(state):
        return Problem("busy", "the conversation stopped before it could be summarised")
    return None


def _reply(turn: Turn, agent: str, model: str, **fields: Any) -> Reply:
    metadata = {"turn": turn.number, "agent": agent, "model": model}
    return Reply(tool_calls=tuple(turn.made), usage=turn.usage, metadata=metadata, **fields)
