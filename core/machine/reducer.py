"""`reduce`: how each event changes the state.

Theory of operation
-------------------
Input waits in the inbox until a turn takes it. Within a turn, the model replies; a reply's calls
are each screened, started and finished; and once all have finished, their results join the
history together, in call order. Nothing else may enter the history while calls are open, and a
turn cannot end with a call open. That is why every request is valid.

A background call leaves its turn with a stand-in for a result, and ends as a notice in the inbox.
A child is a state like this one, stepped by the same function. Its tokens pass up to its parent,
and so do its calls whose outcome is unknown. Those outlast their turn: see `Uncertain`.

Where the model is a program, it may reply while calls are open, and each call joins the history
with its result: see `transitions/runs.py`.

`reduce` checks structure, never policy: it asks whether an event *can* happen now. Whether it
*should* is for `decide`. The transitions themselves are in `transitions/`.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from attrs import frozen
from returns.result import Failure, Result, Success

from ..values import events as e
from ..values.frozen import copy_with
from ..values.programs import Run
from . import credits, ledger
from .state import State, Turn
from .transitions import Impossible, calls, history, inputs, runs, turns
from .transitions.calls import advance_child, resume, start
from .transitions.history import (
    change,
    configure,
    edit,
    open_conversation,
    prepare,
    set_value,
    transfer,
)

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
    return fold(step, state, (event,))


def fold(
    step: Callable[[S, e.Event], S | Impossible], state: S, events: Iterable[e.Event]
) -> Result[S, Rejected]:
    """The state after all the events, for a conversation's `step` or a group's."""
    for event in events:
        after = step(state, event)
        if isinstance(after, Impossible):
            return Failure(Rejected(event, after.reason))
        state = after
    return Success(state)


def step(state: State, event: e.Event) -> State | Impossible:
    """`reduce` without the wrapping."""
    if event.seq and event.seq != state.seq + 1:
        return Impossible(f"the next position is {state.seq + 1}")
    if event.epoch and event.epoch != state.epoch:
        return Impossible("a newer driver has taken over")
    if state.ended and not (revives(event) or isinstance(event, e.Redacted)):
        return Impossible("the conversation has ended")
    after = _apply(state, event)
    if isinstance(after, Impossible):
        return after
    if after.signals:
        after = inputs.without_taken_signal(after, event)
    if credits.concerns(state, event):
        after = credits.enter(state, event, after)
    return ledger.enter(state, event, after)


def revives(event: e.Event) -> bool:
    return isinstance(event, e.Reset | e.Imported | e.Forked)


def _apply(state: State, event: e.Event) -> State | Impossible:
    state = copy_with(state, seq=state.seq + 1, at=event.at)
    if state.turn is None:
        return _between_turns(state, event)
    if state.turn.run is not None:
        return _in_a_run(state, state.turn, state.turn.run, event)
    if state.turn.calls.count:
        return _at_any_time(state, event, "while calls are open")
    return _between_steps(state, state.turn, event)


def _in_a_run(state: State, turn: Turn, run: Run, event: e.Event) -> State | Impossible:
    match event:
        case e.ModelReplied():
            return runs.take_step(state, turn, run, event)
        case e.ProgramRan():
            return runs.note_step(state, turn, run, event)
        case e.Prepared():
            return prepare(state, turn, event)
        case e.TurnEnded() if not turn.calls.count:
            return turns.end_turn(state, turn, event)
        case _:
            return _at_any_time(state, event, "in a program's turn")


def _between_steps(state: State, turn: Turn, event: e.Event) -> State | Impossible:
    match event:
        case e.ModelCalled() if not 0 <= event.model < len(state.setup.config.models):
            return Impossible(f"the agent has no model {event.model}")
        case e.ModelReplied():
            return turns.take_reply(state, turn, event)
        case e.ModelFailed():
            return turns.note_fault(state, turn, event)
        case e.TurnEnded():
            return turns.end_turn(state, turn, event)
        case e.TurnPostponed():
            return turns.postpone(state, turn, event)
        case e.RetryDue():
            return turns.retry(state, turn)
        case e.LeftOut():
            return turns.leave_out(state, turn, event)
        case e.Steered():
            return inputs.steer(state, turn, event)
        case e.Nudged():
            return turns.nudge(state, turn, event)
        case e.Prepared():
            return prepare(state, turn, event)
        case e.Answered():
            return turns.take_answer(state, turn, event)
        case e.AnswerChecked() if turn.step.answer is not None:
            return turns.note_check(state, turn, event)
        case e.ResultsShortened():
            return history.shorten_results(state, turn, event)
        case e.Summarized() | e.SummaryFailed():
            return history.note_summary(state, event)
        case _:
            return _at_any_time(state, event, "at this point of a turn")


def _between_turns(state: State, event: e.Event) -> State | Impossible:
    match event:
        case e.TurnStarted():
            return inputs.start_turn(state, event)
        case e.Opened() if state.seq == 1:
            return open_conversation(state, event)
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
            return history.reset(state)
        case e.Rewound():
            return history.rewind(state, event)
        case e.Forked():
            return inputs.leave_parent(state)
        case e.Ended():
            return copy_with(inputs.drop_work(state), ended=True)
        case _:
            return _at_any_time(state, event, "outside a turn")


def _at_any_time(state: State, event: e.Event, phase: str) -> State | Impossible:
    match event:
        case e.CallEvent() if (state.turn and state.turn.calls.count) or state.background:
            return calls.advance(state, event)
        case e.ChildStep():
            return advance_child(state, event, _apply)
        case e.ChildStarted():
            return start(state, event)
        case e.InputQueued():
            return inputs.queue(state, event)
        case e.Signalled():
            return copy_with(state, signals=(*state.signals, copy_with(event, seq=state.seq)))
        case e.ProgramFailed() if state.turn and (state.turn.run or state.turn.calls):
            return runs.halt(state, state.turn, event)
        case e.InputScheduled():
            return inputs.schedule(state, event)
        case e.Unscheduled():
            return inputs.unschedule(state, event)
        case e.Unqueued():
            return inputs.unqueue(state, event)
        case e.InputGuarded():
            return inputs.note_guard(state, event)
        case e.MessageAdded():
            return inputs.add_message(state, event)
        case e.DriverStarted():
            return calls.take_over(state, state.seq, event.token, state.at)
        case e.Configured():
            return configure(state, event)
        case e.Transferred():
            return transfer(state, event)
        case e.ValueSet():
            return set_value(state, event)
        case e.HistoryModeSet() if event.history_mode.limit >= 1:
            return edit(state, history_mode=event.history_mode)
        case e.ToolsFound():
            return edit(state, found_tools=(*state.setup.found_tools, *event.names))
        case e.ClientToolsSet():
            return change(state, client_tools=event.tools)
        case e.Redacted():
            changed = (*state.setup.redacted_inputs, *event.inputs)
            return edit(state, redacted_seq=state.seq, redacted_inputs=changed)
        case e.Paused():
            return copy_with(state, paused=True)
        case e.Resumed(reopens=False):
            return copy_with(resume(state, state.at), paused=False)
        case e.CompactionRequested() if history.can_cut_at(state, event.upto):
            return history.note(state, compact_upto=event.upto, summary_problem=None)
        case e.ReplyDiscarded():
            return turns.add_to_totals(state, event.usage, event.cost)
        case _ if getattr(event, "type", "").startswith(e.GROUP_PREFIX):
            return Impossible("this is a group's log; open its id with Group")
        case _:
            return Impossible(f"it cannot happen {phase}")
