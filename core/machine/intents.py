"""What a user's action comes to: the events to append, or the problem with it.

Each is a function of the state, so that a writer who loses a race can ask again.
"""

from collections.abc import Sequence
from typing import Literal

from ..context import compaction
from ..context.pairing import uncertain_calls
from ..values import events as e
from ..values import owners, results
from ..values.config import Config, HistoryMode
from ..values.frozen import copy_with
from ..values.jsontext import dump, parse
from ..values.messages import Message, digest
from ..values.problem import ENDED, FORKED, LEFT, RESET, Problem
from ..values.programs import TOO_LARGE, is_too_large
from . import ledger, tree
from .policy import programs
from .policy.repeats import close_background, cut_short
from .reducer import fold, revives, step
from .state import NO_WAITS, State
from .transitions.inputs import is_persons

# A "burst" is "after_turn", unless the turn has only just begun: see `decider.joiners`.
When = Literal["after_turn", "next_step", "now", "burst"]
Intent = Sequence[e.Event] | Problem

_RETRY_SLACK_MS = 5_000
_CANCELLED = Problem("cancelled", "the turn was cancelled")


def wrong_user(state: State, user_id: str | None) -> Problem | None:
    if state.seq and user_id not in (None, state.setup.user_id):
        return Problem("invalid_input", "the conversation does not belong to this user_id")
    return None


def unless_ended(state: State, intent: Intent) -> Intent:
    """An ended conversation takes nothing but a fresh start."""
    if state.ended and not isinstance(intent, Problem) and not all(map(revives, intent)):
        return ENDED
    return intent


def is_repeat(state: State, key: str | None) -> bool:
    return key is not None and bool(ledger.KEYS.get(state, key))


def send(
    state: State,
    message: Message,
    when: When,
    key: str | None,
    *,
    due_at: int | None = None,
    guarded: e.Guarded | None = None,
) -> Intent:
    if key is not None and (seq := ledger.KEYS.get(state, key)):
        return (
            _send_again(state, seq) if due_at is None else _set_again(state, seq, message, due_at)
        )
    if guarded is not None and refusal(guarded):
        return [e.InputGuarded(guarded, key=key)]
    steers = when == "next_step"
    if due_at is not None:
        return [e.InputScheduled(message, due_at, steers, key, guarded=guarded)]
    first = (cancel(state) if when == "now" else []) or tree.retries(state)
    return [*first, e.InputQueued(message, steers, key, guarded=guarded, joins=when == "burst")]


def _send_again(state: State, seq: int) -> Intent:
    """A sender who left, and so cancelled the turn, is back for the answer."""
    last = state.last_turn
    has_left = last is not None and last.problem == LEFT and seq in last.inputs
    return [e.Resumed(reopens=True)] if has_left and not (state.paused or state.ended) else []


def _set_again(state: State, seq: int, message: Message, due_at: int) -> Intent:
    """The same timer adds nothing. Another under its key would never fire, so it is refused."""
    if (first_due_at := ledger.TIMERS.get(state, seq)) is not None:
        # A retry that says "in an hour" again names a slightly later time.
        slack = _RETRY_SLACK_MS if any(each.seq == seq for each in state.timers) else 0
        text = ledger.TIMER_TEXTS.get(state, seq)
        is_same = abs(due_at - first_due_at) <= slack and text in ("", digest(message.text))
    else:  # its sender is told if a guard kept it out
        is_same = (
            dropped := ledger.DROPPED.get(state, seq)
        ) is not None and dropped.kind == "blocked"
    taken = "the key belongs to another message or time: unschedule it first, or give a new key"
    return [] if is_same else Problem("conflict", taken)


def refusal(guarded: e.Guarded | None) -> Problem | None:
    return Problem("blocked", guarded.reason) if guarded and guarded.action == "blocked" else None


def add_message(state: State, added: e.MessageAdded) -> Intent:
    """Whoever has paused the agent, and speaks in its place, answers what the user has sent."""
    if is_repeat(state, added.key):
        return []
    if added.guarded is not None and refusal(added.guarded):
        return [e.InputGuarded(added.guarded, key=added.key)]
    answers = state.paused and added.message.role != "user" and any(map(is_persons, state.inbox))
    return [copy_with(added, answers=answers)]


def unschedule(state: State, key: str) -> Intent:
    return [e.Unscheduled(key)] if any(timer.key == key for timer in state.timers) else []


def judge(state: State, verdict: e.CallApproved | e.CallDenied) -> Intent:
    """An approval is spent once: repeating a verdict adds nothing, and opposing one fails."""
    id = verdict.call_id
    if (earlier := ledger.VERDICTS.get(state, id)) is not None:
        return _judge_again(earlier, verdict)
    found = tree.find_call(state, id)
    approval = found[1].approval if found and found[1].status == "awaiting" else None
    if found is None or approval is None or approval.id != id:
        return Problem("invalid_input", f"call {id!r} is not awaiting approval")
    path, call = found
    shown = digest(call.request.checked_arguments)
    edit = verdict.arguments if isinstance(verdict, e.CallApproved) else None
    if edit is not None and digest(parse(edit)) == shown:
        verdict = copy_with(verdict, arguments=None)
    return tree.nest(path, [verdict])


def _judge_again(earlier: ledger.Verdict, verdict: e.CallApproved | e.CallDenied) -> Intent:
    if isinstance(verdict, e.CallDenied):
        is_same = earlier.outcome == "denied"
    elif verdict.arguments is None:
        is_same = earlier.outcome == "approved" and not earlier.is_edit
    else:
        is_same = earlier.arguments == digest(parse(verdict.arguments))
    return [] if is_same else conflict(verdict.call_id, earlier)


def conflict(call_id: str, earlier: ledger.Verdict) -> Problem:
    how = {
        "approved": "has already been approved" + " with other arguments" * earlier.is_edit,
        "denied": "has already been denied",
        "expired": "has already been denied, as nobody decided in time",
        "replaced": "has changed since it was shown, so it awaits approval under a new id",
    }
    return Problem("conflict", f"call {call_id!r} {how[earlier.outcome]}")


def resolve(state: State, resolved: e.CallResolved) -> Intent:
    """The first result wins. The same again adds nothing, and another fails."""
    id = resolved.result.call_id
    if (earlier := ledger.RESULTS.get(state, id)) is not None:
        if earlier == ledger.digest_of_resolution(resolved):
            return []
        return Problem("conflict", f"call {id!r} has already been given another result")
    for path, each in tree.walk(state):
        if (call := each.call(id)) is not None and call.can_resolve:
            result = results.capped(resolved.result, call.request, each.config.max_result_chars)
            given = ledger.digest_of_resolution(resolved) if result is not resolved.result else None
            return tree.nest(path, [copy_with(resolved, result=result, digest=given)])
        if call is not None and call.status != "finished":
            return Problem("invalid_input", f"call {id!r} is not waiting for a result")
    if ledger.CALLS.get(state, id) is None:
        return Problem("invalid_input", f"there is no call {id!r}")
    return Problem("conflict", f"call {id!r} has already finished, timed out or been cancelled")


def signal(state: State, signalled: e.Signalled) -> Intent:
    """The first open wait of its name takes it at once, so no deadline can come in between."""
    if signalled.key is not None and ledger.SIGNALS.get(state, ledger.signal_key(signalled)):
        return []
    if is_too_large(signalled.text):
        return Problem("invalid_input", f"the signal's value is {TOO_LARGE}")
    if blocked := refusal(signalled.guarded):
        return blocked
    for path, each in tree.walk(state):
        for call in each.own_calls() if each.config.program else ():
            if call.can_resolve and programs.awaits(call.request, signalled.name):
                taken = programs.take(call.request, signalled, state.seq + 1)
                return [signalled, *tree.nest(path, [taken])]
    return [signalled]


def cancel(state: State, number: int | None = None) -> list[e.Event]:
    """Cancel the running turn, unless another `number` was meant. Background calls go on."""
    if state.turn is None or number not in (None, state.turn.number):
        return []
    return cut_short(state, _CANCELLED)


def leave(state: State, own_inputs: Sequence[int]) -> list[e.Event]:
    """A caller has stopped waiting. That cancels a turn only if it answers nobody else."""
    turn = state.turn
    return cut_short(state, LEFT) if turn and set(turn.inputs) <= set(own_inputs) else []


def closed(state: State) -> State:
    """The state with every open call answered: a history that can be taken elsewhere."""
    closing = cut_short(state, Problem("interrupted", "the turn was interrupted"))
    return fold(step, state, closing).unwrap()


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
    if state.last_turn is not None and state.last_turn.can_reopen:
        return [*tree.retries(state), e.Resumed(reopens=True)]
    # A workflow that waits is run again too, as today's code may wait for something else.
    is_stopped = state.paused or (state.turn is not None and (state.turn.halted or state.turn.run))
    return [*tree.retries(state), *([e.Resumed()] if is_stopped else [])]


def transfer(state: State, agent: str) -> Intent:
    """`agent` is an identity. If it is outside the owner's transfers, it gets the log too."""
    name, owner = owners.name_of(agent), state.owner or agent
    is_namesake = name == owners.name_of(owner) and not owners.owns(agent, owner)
    if is_namesake or name not in state.setup.team:
        return [e.Transferred(name, owner=agent)]
    return [] if state.setup.agent == name else [e.Transferred(name)]


def compact(state: State) -> Intent:
    waits = state.turn.calls.waits if state.turn else NO_WAITS
    if state.paused or waits.approvals or waits.results or (state.turn and state.turn.run):
        return Problem("busy", "the conversation is paused, or is awaiting approval or a result")
    spec = state.config.compaction or compaction.ON_OVERFLOW
    upto = compaction.cut(state, spec.keep_recent)
    return [e.CompactionRequested(upto)] if upto else []


def end(state: State) -> Intent:
    return [] if state.ended else [*cancel(state), *close_background(state, ENDED), e.Ended()]


def reset(state: State) -> Intent:
    return [*cancel(state), *close_background(state, RESET), e.Reset()]


def restore(state: State, imported: e.Imported) -> Intent:
    if state.has_open_work or state.timers:
        return Problem("busy", "an import needs an idle conversation, and this one has work to do")
    return [imported]


def begin_with(state: State, initial: e.Imported | Problem) -> Intent:
    """Begin a conversation with the messages that `on_conversation_started` gave."""
    if state.history.length:
        return Problem("busy", "initial_messages came after the conversation had begun")
    if isinstance(initial, Problem):
        return initial
    setup = state.setup
    return [copy_with(initial, state=setup.values.text, metadata=setup.metadata.text)]


def answer(
    config: Config, history: Sequence[Message], guarded: e.Guarded | None = None
) -> list[e.Event]:
    """Open a new log on a history from outside, and start a turn that carries it on."""
    imported = e.Imported(tuple(history), same_prefix=True, guarded=guarded)
    return [e.Opened(), e.Configured(config), imported, e.TurnStarted(uncertain_calls(history))]


def introduce(
    state: State,
    user_id: str | None,
    config: Config | None,
    mode: HistoryMode,
    owner: str | None = None,
) -> Intent:
    """What an object appends before its first input. A remote client has no `config`."""
    if problem := wrong_user(state, user_id):
        return problem
    configured = [e.Configured(config)] if config else []
    opening = [] if state.seq else [e.Opened(user_id, owner=owner), *configured]
    if mode == state.setup.history_mode or state.ended:
        return opening
    return [*opening, e.HistoryModeSet(mode)]


def fork(state: State, parent: str) -> list[e.Event]:
    """What follows the copied events in a fork's log. `resume` goes on with a turn cut here."""
    return [*cut_short(state, FORKED), *close_background(state, FORKED), e.Forked(parent)]
