"""The ledger: what became of every input, turn and call, so that a late retry is known.

It grows for ever, and no step needs more than an entry or two. So a snapshot leaves it in the
store, and a state that was opened lazily has only the newer entries. Reading one that such a state
may lack raises `NotLoaded`; the shell looks it up, adds it with `recall`, and asks again.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar, cast

from attrs import frozen

from ..values import events as e
from ..values.frozen import NO_ENTRIES, copy_with
from ..values.jsontext import parse
from ..values.messages import ToolCall, digest, digest_of_result
from ..values.problem import ENDED, FORKED, RESET, Problem
from . import tree
from .state import State, Turn
from .transitions import Impossible

V = TypeVar("V")


class NotLoaded(LookupError):
    """These entries are needed; or with no names, the whole log."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(*names)
        self.names = names


class Table(Generic[V]):
    """The entries of one kind."""

    def __init__(self, kind: str, holds: type[V]) -> None:
        self.prefix, self.holds = f"{kind}:", holds

    def get(self, state: State, key: str | int) -> V | None:
        if state.snapshot_seq:
            self.require(state, [key])
        return self.peek(state, key)

    def peek(self, state: State, key: str | int) -> V | None:
        """Among the entries at hand. Enough for `reduce`, as whoever wrote an event had looked."""
        name = f"{self.prefix}{key}"
        return cast(V, state.ledger[name]) if name in state.ledger else None

    def require(self, state: State, keys: Iterable[str | int]) -> None:
        names = (f"{self.prefix}{key}" for key in keys)
        if state.snapshot_seq and (missing := [it for it in names if it not in state.ledger]):
            raise NotLoaded(missing)

    def entries(self, keys: Iterable[str | int], value: V) -> dict[str, object]:
        return {f"{self.prefix}{key}": value for key in keys}


@frozen
class Verdict:
    outcome: str  # "approved", "denied", "expired" or "replaced"
    arguments: str = ""  # a digest of those that were approved
    is_edit: bool = False


KEYS = Table("key", int)  # the `seq` of the input that has it; 0 once its timer has been dropped
TIMERS = Table("timer", int)  # by the `seq` of one that has a key: when it is due
TIMER_TEXTS = Table("timer_text", str)  # by its `seq`: a digest, or "" if a guard has refused it
ANSWERS = Table("answer", str)  # by an input's `seq`: what a person answered in the agent's place
TAKEN = Table("taken", int)  # by an input's `seq`: the number of the turn that took it
DROPPED = Table("dropped", Problem)  # by an input's `seq`: why no turn will
TURNS = Table("turn", Turn)  # those that have ended, by number
CALLS = Table("call", int)  # by id, at any depth: the number of the turn that made it
OWNERS = Table("owner", str)  # by the id of a verdict or a result: the root's call that it serves
VERDICTS = Table("verdict", Verdict)
RESULTS = Table("result", str)  # a digest of the one that resolved the call
SIGNALS = Table("signal", int)  # by `signal_key`: the `seq` of the signal that has it
NOTICES = Table("notice", int)  # by a background call's id: the `seq` of its notice, or 0 till then

_TABLES: tuple[Table[Any], ...] = (
    *(KEYS, TIMERS, TIMER_TEXTS, ANSWERS, TAKEN, DROPPED, TURNS),
    *(CALLS, OWNERS, VERDICTS, RESULTS, SIGNALS, NOTICES),
)


def type_of_entry(name: str) -> type:
    return next(table.holds for table in _TABLES if name.startswith(table.prefix))


def recall(state: State, names: Iterable[str], found: Mapping[str, object]) -> State:
    """Add what the store had for these names, or that it had nothing. Newer entries stay."""
    recalled = {name: found.get(name) for name in names if name not in state.ledger}
    return copy_with(state, ledger=state.ledger.update(recalled))


_KEYED = (e.InputQueued, e.InputScheduled, e.InputGuarded, e.MessageAdded)


def enter(before: State, logged: e.Event, after: State) -> State | Impossible:
    """Write down what an event has settled, unless it uses a key or an id again."""
    if isinstance(logged, (e.ToolStarted, e.ToolFinished)):  # most events; they settle nothing
        return after
    path, event = tree.unnest(logged)
    if isinstance(event, e.ModelReplied):
        return _enter_calls(event.message.tool_calls, after)
    if isinstance(event, _KEYED) and event.key is not None and KEYS.peek(before, event.key):
        return Impossible(f"the key {event.key!r} has been used")
    if isinstance(event, e.Forked):  # a fork inherits nothing that its parent may still act on
        spent = KEYS.prefix, VERDICTS.prefix, RESULTS.prefix, SIGNALS.prefix
        entries = after.ledger.to_dict()
        kept = {name: entry for name, entry in entries.items() if not name.startswith(spent)}
        after = copy_with(after, ledger=NO_ENTRIES.update(kept))
    if isinstance(event, e.CallEvent):
        entries = _about_calls(before, path, event)
    else:
        entries = {} if path else _about_inputs(before, event, after)
    return copy_with(after, ledger=after.ledger.update(entries)) if entries else after


def _enter_calls(calls: Iterable[ToolCall], state: State) -> State | Impossible:
    entries: dict[str, object] = {}
    for call in calls:
        name = CALLS.prefix + call.id
        if not call.id or name in entries or CALLS.peek(state, call.id) is not None:
            return Impossible(f"the call id {call.id!r} is empty or taken")
        entries[name] = state.turns_begun
    return copy_with(state, ledger=state.ledger.update(entries)) if entries else state


def _about_calls(before: State, path: tree.Path, event: e.CallEvent) -> dict[str, object]:
    match event:
        case e.CallBackgrounded(result):
            return NOTICES.entries([result.call_id], 0)
        case e.CallResolved(result):
            id, entries = (
                result.call_id,
                RESULTS.entries([result.call_id], digest_of_resolution(event)),
            )
        case e.CallDenied(id):
            entries = VERDICTS.entries([id], Verdict("expired" if event.expired else "denied"))
        case e.CallApproved(id):
            entries = {}
        case e.CallScreened(id) if event.new_id:
            entries = CALLS.entries([event.new_id], before.turns_begun)
        case _:
            return {}
    maker = tree.at_path(before, path)
    call = tree.own_call(maker, id) if maker else None
    assert call is not None  # or the event would have been rejected
    if isinstance(event, e.CallApproved):
        edit = None if event.arguments is None else parse(event.arguments)
        approved = digest(call.request.checked_arguments if edit is None else edit)
        entries |= VERDICTS.entries([id], Verdict("approved", approved, edit is not None))
    elif isinstance(event, e.CallScreened) and call.approval:
        entries |= VERDICTS.entries([call.approval.id], Verdict("replaced"))
    owner = (e.served_call(path[0]) if path else None) or call.request.id
    return entries | OWNERS.entries([id], owner)


def signal_key(signal: e.Signalled) -> str:
    """Signals of two names may share a key."""
    return digest([signal.name, signal.key])


def digest_of_resolution(event: e.CallResolved) -> str:
    return event.digest or digest_of_result(event.result)


def _about_inputs(before: State, event: e.Event, after: State) -> dict[str, object]:
    entries: dict[str, object] = {}
    if isinstance(event, _KEYED) and event.key is not None:
        entries |= KEYS.entries([event.key], after.seq)
    if isinstance(event, e.InputGuarded) and event.guarded.action != "passed":
        # The store overwrites a refused text, so whoever reads the log later has another digest.
        timers = (it.timer for it in before.inbox if it.seq == event.queued and it.timer)
        entries |= TIMER_TEXTS.entries(timers, "")
    match event:
        case e.InputQueued(call_id=str(id)):
            return entries | NOTICES.entries([id], after.seq)
        case e.InputScheduled(message, due_at, key=str()):
            is_replaced = event.guarded is not None and event.guarded.action == "replaced"
            entries |= TIMER_TEXTS.entries([after.seq], "" if is_replaced else digest(message.text))
            return entries | TIMERS.entries([after.seq], due_at)
        case e.MessageAdded(message, answers=True):
            return entries | ANSWERS.entries(_gone(before, after), message.text)
        case e.Signalled(key=str()):
            return SIGNALS.entries([signal_key(event)], after.seq)
        case e.Rewound():
            return KEYS.entries(event.keys, 0)
        case e.Imported(messages):
            return CALLS.entries([call.id for each in messages for call in each.tool_calls], 0)
        case e.TurnStarted() | e.Steered():
            return TAKEN.entries(_gone(before, after), after.turns_begun)
        case e.TurnEnded(number) if after.last_turn:
            return TURNS.entries([number], after.last_turn)
        case e.InputGuarded(guarded) if guarded.action == "blocked":
            seqs = _gone(before, after) or [after.seq]
            return entries | DROPPED.entries(seqs, Problem("blocked", guarded.reason))
        case e.Unqueued(seqs):
            keys = (it.key for it in before.inbox if it.key is not None and it.seq in seqs)
            return DROPPED.entries(_gone(before, after), _TAKEN_BACK) | KEYS.entries(keys, 0)
        case e.Unscheduled() | e.Reset() | e.Forked() | e.Ended():
            kind, cause = _CAUSES[event.type]
            problem = Problem(kind, f"{cause} before this message was answered")
            dropped = set(_gone(before, after))
            freed = (it.key for it in before.timers if it.key is not None and it.seq in dropped)
            return DROPPED.entries(sorted(dropped), problem) | KEYS.entries(freed, 0)
        case _:
            return entries


_TAKEN_BACK = Problem("cancelled", "this message was taken back before it was answered")
_CAUSES = {
    "unscheduled": ("cancelled", "the timer was dropped"),
    "reset": ("cancelled", RESET.message),
    "forked": ("cancelled", FORKED.message),
    "ended": ("ended", ENDED.message),
}


def _gone(before: State, after: State) -> list[int]:
    """The inputs that one event took from the inbox or the timers."""
    left = set(waiting_inputs(after))
    return [seq for seq in waiting_inputs(before) if seq not in left]


def unanswered_inputs(state: State) -> set[int]:
    return {*waiting_inputs(state), *(state.turn.inputs if state.turn else ())}


def waiting_inputs(state: State) -> list[int]:
    """A message that was scheduled goes on being known by the `seq` of its timer."""
    queued = [each.timer or each.seq for each in state.inbox]
    return [*queued, *(timer.seq for timer in state.timers)]
