"""What a user's action comes to: the events to append, or the problem with it.

Each is a function of the state, so that a writer who loses a race can ask again.
"""

from collections.abc import Sequence
from typing import Literal

from ..context import compaction
from ..context.pairing import uncertain_calls
from ..values import events as e
from ..values.config import Config, HistoryMode
from ..values.copying import copy_with
from ..values.jsontext import dump
from ..values.messages import Message
from ..values.problem import Problem
from .calls import close_calls
from .reducer import reduce, revives
from .state import State

When = Literal["after_turn", "next_step", "now"]
Intent = Sequence[e.Event] | Problem

ENDED = Problem("ended", "the conversation has ended")


def wrong_user(state: State, user_id: str | None) -> Problem | None:
    if state.seq and user_id not in (None, state.user_id):
        return Problem("invalid_input", "the conversation does not belong to this user_id")
    return None


def unless_ended(state: State, intent: Intent) -> Intent:
    """An ended conversation takes nothing but a fresh start."""
    if state.ended and not isinstance(intent, Problem) and not all(map(revives, intent)):
        return ENDED
    return intent


def send(state: State, message: Message, when: When, key: str | None) -> Intent:
    if key is not None and key in state.keys:
        return []
    interruption = cancel(state) if when == "now" else []
    return [*interruption, e.InputQueued(message, steers=when == "next_step", key=key)]


def judge(state: State, verdict: e.CallApproved | e.CallDenied) -> Intent:
    """An approval is spent once: repeating a verdict adds nothing, and opposing one fails."""
    call_id = verdict.call_id
    if call_id in state.verdicts:
        was_approved, _ = state.verdicts[call_id]
        if was_approved == isinstance(verdict, e.CallApproved):
            return []
        earlier = "approved" if was_approved else "denied"
        return Problem("conflict", f"call {call_id!r} has already been {earlier}")
    if all(call.id != call_id for call in state.pending_approvals):
        return Problem("invalid_input", f"call {call_id!r} is not awaiting approval")
    return [verdict]


def cancel(state: State, number: int | None = None) -> list[e.Event]:
    """Cancel the running turn, unless another `number` was meant."""
    if state.turn is None or number not in (None, state.turn.number):
        return []
    return _cut_short(state, Problem("cancelled", "the turn was cancelled"))


def _cut_short(state: State, problem: Problem) -> list[e.Event]:
    if state.turn is None:
        return []
    return [*close_calls(state.turn, problem.message), e.TurnEnded(state.turn.number, problem)]


def closed(state: State) -> State:
    """The state with every open call answered: a history that can be taken elsewhere."""
    for event in _cut_short(state, Problem("interrupted", "the turn was interrupted")):
        state = reduce(state, event).unwrap()
    return state


def visible_history(state: State, user_id: str | None) -> Sequence[Message]:
    """The transcript that a failure carries: every call answered, and nothing of another user's."""
    return () if wrong_user(state, user_id) else closed(state).messages


def set_value(scope: Literal["state", "metadata"], key: str, value: object) -> Intent:
    try:
        return [e.ValueSet(scope, key, dump(value))]
    except (TypeError, ValueError) as error:
        return Problem("invalid_input", f"cannot set {key!r}: {error}")


def pause(state: State) -> Intent:
    return [] if state.paused else [e.Paused()]


def resume(state: State) -> Intent:
    if state.ended:
        return ENDED
    last = state.last_turn if state.turn is None else None
    if last is not None and last.can_reopen:
        return [e.Resumed(reopens=True)]
    return [e.Resumed()] if state.paused else []


def transfer(state: State, agent: str) -> Intent:
    return [] if state.agent == agent else [e.Transferred(agent)]


def compact(state: State) -> Intent:
    if state.paused or state.pending_approvals:
        return Problem("busy", "the conversation is paused, or is awaiting approval")
    spec = state.config.compaction or compaction.ON_REQUEST
    upto = compaction.cut(state, spec.keep_recent)
    return [e.CompactionRequested(upto)] if upto else []


def end(state: State) -> Intent:
    return [] if state.ended else [*cancel(state), e.Ended()]


def reset(state: State) -> Intent:
    return [*cancel(state), e.Reset()]


def restore(state: State, imported: e.Imported) -> Intent:
    if state.turn is not None or state.inbox:
        return Problem("busy", "an import needs an idle conversation, and this one has work to do")
    return [imported]


def begin_with(state: State, initial: e.Imported | Problem) -> Intent:
    """Begin a conversation with the messages that `on_conversation_started` gave."""
    if state.length:
        return Problem("busy", "initial_messages came after the conversation had begun")
    if isinstance(initial, Problem):
        return initial
    return [copy_with(initial, state=state.values, metadata=state.metadata)]


def answer(config: Config, history: Sequence[Message]) -> list[e.Event]:
    """Open a new log on a history from outside, and start a turn that carries it on."""
    imported = e.Imported(tuple(history), same_prefix=True)
    return [e.Opened(), e.Configured(config), imported, e.TurnStarted(uncertain_calls(history))]


def introduce(state: State, user_id: str | None, config: Config, mode: HistoryMode) -> Intent:
    """What an object appends before its first input."""
    if problem := wrong_user(state, user_id):
        return problem
    opening = [] if state.seq else [e.Opened(user_id), e.Configured(config)]
    if mode == state.history_mode or state.ended:
        return opening
    return [*opening, e.HistoryModeSet(mode)]


def fork(state: State, parent: str) -> list[e.Event]:
    """What follows the copied events in a fork's log. `resume` goes on with a turn cut here."""
    cut = _cut_short(state, Problem("forked", "the conversation was forked"))
    return [*cut, e.Forked(parent)]
