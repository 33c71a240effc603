"""`reduce`: how each event changes the state.

Theory of operation
-------------------
Input waits in the inbox until a turn takes it. Within a turn, the model replies; a reply's calls
are each screened, started and finished; and once all have finished, their results join the
history together, in call order. Nothing else may enter the history while calls are open, and a
turn cannot end with a call open. That is why every request is valid.

`reduce` checks structure, never policy: it asks whether an event *can* happen now. Whether it
*should* is for `decide`. The transitions themselves are in `turns.py` and `history.py`.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from attrs import frozen
from returns.result import Failure, Result, Success

from ..values import events as e
from ..values.copying import copy_with
from ..values.jsontext import set_path
from . import history, turns
from .state import State, Turn

S = TypeVar("S")


@frozen
class Rejected:
    """An event that cannot happen in this state. It is never appended."""

    event: e.Event
    reason: str

    def __str__(self) -> str:
        return f"event {self.event.seq} ({type(self.event).__name__}) is rejected: {self.reason}"


def reduce(state: State, event: e.Event) -> Result[State, Rejected]:
    """The state after `event`. Total: it neither raises nor changes `state`."""
    after = step(state, event)
    return Failure(Rejected(event, after)) if isinstance(after, str) else Success(after)


def fold(
    step: Callable[[S, e.Event], S | str], state: S, events: Iterable[e.Event]
) -> Result[S, Rejected]:
    """The state after all the events, for a conversation's `step` or a group's."""
    for event in events:
        after = step(state, event)
        if isinstance(after, str):
            return Failure(Rejected(event, after))
        state = after
    return Success(state)


def step(state: State, event: e.Event) -> State | str:
    """`reduce` without the wrapping: the next state, or the reason why there is none."""
    if event.seq and event.seq != state.seq + 1:
        return f"the next position is {state.seq + 1}"
    if event.epoch and event.epoch != state.epoch:
        return "a newer driver has taken over"
    if state.ended and not revives(event):
        return "the conversation has ended"
    state = copy_with(state, seq=state.seq + 1, at=event.at)
    if state.turn is None:
        return _between_turns(state, event)
    if state.turn.calls:
        return _with_calls_open(state, state.turn, event)
    return _between_steps(state, state.turn, event)


def revives(event: e.Event) -> bool:
    return isinstance(event, e.Reset | e.Imported | e.Forked)


def _with_calls_open(state: State, turn: Turn, event: e.Event) -> State | str:
    match event:
        case e.ToolStarted():
            return turns.start_call(state, turn, event)
        case e.ToolFinished():
            return turns.finish_call(state, turn, event)
        case e.CallScreened():
            return turns.screen_call(state, turn, event)
        case e.CallApproved() | e.CallDenied():
            return turns.judge_call(state, turn, event)
        case _:
            return _at_any_time(state, event, "while calls are open")


def _between_steps(state: State, turn: Turn, event: e.Event) -> State | str:
    match event:
        case e.ModelCalled() if not 0 <= event.model < len(state.config.models):
            return f"the agent has no model {event.model}"
        case e.ModelReplied():
            return turns.take_reply(state, turn, event)
        case e.TurnEnded() if event.turn != turn.number:
            return f"turn {event.turn} is not running"
        case e.TurnEnded():
            return turns.end_turn(state, turn, event)
        case e.ModelFailed():
            return turns.note_fault(state, turn, event)
        case e.Steered():
            return turns.steer(state, turn)
        case e.Nudged():
            return turns.nudge(state, turn, event)
        case e.AnswerChecked() if turn.answer is not None:
            return turns.note_check(state, turn, event)
        case e.Summarized() | e.SummaryFailed():
            return history.note_summary(state, event)
        case _:
            return _at_any_time(state, event, "at this point of a turn")


def _between_turns(state: State, event: e.Event) -> State | str:
    match event:
        case e.TurnStarted():
            return turns.start_turn(state, event)
        case e.Opened() if state.seq == 1:
            return history.open_conversation(state, event)
        case e.Resumed(reopens=True):
            return turns.reopen_turn(state)
        case e.Withdrawn():
            return history.withdraw(state, event)
        case e.Summarized() | e.SummaryFailed():
            return history.note_summary(state, event)
        case e.Distilled():
            return history.note_distilled(state, event)
        case e.Imported():
            return history.restore(state, event)
        case e.Reset():
            return history.reset(turns.drop_inbox(state, "cancelled", "the conversation was reset"))
        case e.Forked():
            return turns.leave_parent(state)
        case e.Ended():
            ended = turns.drop_inbox(state, "ended", "the conversation has ended")
            return copy_with(ended, ended=True)
        case _:
            return _at_any_time(state, event, "outside a turn")


def _at_any_time(state: State, event: e.Event, phase: str) -> State | str:
    match event:
        case e.InputQueued():
            return turns.queue(state, event)
        case e.DriverStarted():
            return turns.take_over(state)
        case e.Configured():
            return history.configure(state, event.config)
        case e.ValueSet():
            return _set_value(state, event)
        case e.HistoryModeSet() if event.history_mode.limit >= 1:
            return history.edit_prefix(copy_with(state, history_mode=event.history_mode))
        case e.Paused():
            return copy_with(state, paused=True)
        case e.Resumed(reopens=False):
            return copy_with(state, paused=False)
        case e.Transferred():
            return history.transfer(state, event.agent)
        case e.CompactionRequested() if history.can_cut_at(state, event.upto):
            return copy_with(state, compact_upto=event.upto, summary_problem=None)
        case _ if getattr(event, "type", "").startswith(e.GROUP_PREFIX):
            return "this is a group's log; open its id with Group"
        case _:
            return f"it cannot happen {phase}"


def _set_value(state: State, event: e.ValueSet) -> State | str:
    try:
        if event.scope == "metadata":
            return copy_with(state, metadata=set_path(state.metadata, event.key, event.json))
        values = set_path(state.values, event.key, event.json)
    except ValueError as error:
        return str(error)
    is_seen = state.config.share_state and values != state.values
    return copy_with(history.edit_prefix(state) if is_seen else state, values=values)
