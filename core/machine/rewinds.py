"""Taking back a user's message, and all that followed it in the history.

A state does not remember what it was. So the rewind is worked out from the whole log, and its event
carries all that `reduce` needs, even to a state that was opened from a snapshot.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..context import notices
from ..values import events as e
from ..values.frozen import JsonObject
from ..values.messages import Message, ToolCall
from ..values.problem import Problem
from ..values.programs import WAITS, Status
from . import credits, tree
from .reducer import step
from .state import State
from .transitions.runs import status_of


class _Placed(NamedTuple):
    """A message from outside, in the history."""

    source: e.InputQueued | e.MessageAdded
    position: int
    then: State  # once it had joined


class _Ran(NamedTuple):
    """A call whose tool has run."""

    call: ToolCall
    status: Status
    credit: e.Credit | None
    # The event by which the history knows of it. None until the next turn has been told.
    known_by: int | None
    origin: str | None  # the id of the conversation's own call, which it is or which it served
    is_stopped_script: bool = False  # whose own calls say all that it has done


def rewind(state: State, events: Sequence[e.Event], at: int | None) -> list[e.Event] | Problem:
    if state.config.program is not None:
        return Problem("invalid_input", "a workflow cannot be rewound: its steps have been taken")
    if state.has_open_work:
        return Problem("busy", "a rewind needs an idle conversation, and this one has work to do")
    placed, ran = _read(events)
    chosen = next((it for it in reversed(placed) if _is_meant(it.source, at)), None)
    if chosen is None:
        which = "no message of the user's" if at is None else f"no user's message from event {at}"
        return Problem("invalid_input", f"the history has {which} to take back")

    then, history, position = chosen.then, state.history, chosen.position
    gone = [it.source for it in placed if it.position >= position]
    # The message may have joined its turn between a script that failed and the mended one.
    owed = {it.call.id for it in then.credits.held} if then.turn else set()
    undone = [
        it for it in _untold(ran, then.seq, gone) if it.known_by is None or it.call.id in owed
    ]
    lost = [it for it in undone if not it.is_stopped_script]
    summarised = then.history if then.history.evicted < history.evicted else history
    is_known = then.setup.agent in state.setup.team  # or else the log has had another owner since
    rewound = e.Rewound(
        chosen.source.seq,
        since=then.seq,
        position=position,
        inputs=tuple(it.seq for it in gone),
        keys=tuple(it.key for it in gone if it.key is not None),
        summary=summarised.summary,
        summarized=summarised.evicted,
        restored=history.between(summarised.evicted, min(history.evicted, position)),
        withdrawn=tuple(it for it in history.withdrawn if it < position),
        state=_without_tools(then.setup.values, events[then.seq :]).text,
        agent=then.setup.agent if is_known else None,
        credits=tuple(it.credit for it in lost if it.credit),
        uncertain=tuple(it.call for it in lost if _is_uncertain(it)),
        settled=tuple(it.call.id for it in undone if it.is_stopped_script),
        notice=notices.after_rewind([(it.call, it.status) for it in lost]),
    )
    return [rewound]


def _is_uncertain(ran: _Ran) -> bool:
    """A redacted call's credit would not know its retry, so a person must be asked about that."""
    return ran.call.is_redacted if ran.credit else ran.status == "unknown"


def _is_meant(source: e.InputQueued | e.MessageAdded, at: int | None) -> bool:
    """A message that was scheduled is also known by its timer."""
    seqs = (source.seq, source.timer) if isinstance(source, e.InputQueued) else (source.seq,)
    is_users = source.message.role == "user" and source.message.source is None
    return is_users and (at is None or (at > 0 and at in seqs))


def _without_tools(values: JsonObject, later: Sequence[e.Event]) -> JsonObject:
    """With what the application has set since. A tool's values are stored by its driver."""
    for event in later:
        if isinstance(event, e.ValueSet) and event.scope == "state" and not event.epoch:
            with suppress(ValueError):  # it nested in what a tool had set
                values = values.set(event.key, event.json)
    return values


def _read(events: Sequence[e.Event]) -> tuple[list[_Placed], list[_Ran]]:
    """The messages that are in the history at the end of a log, and the calls that have run."""
    placed: list[_Placed] = []
    ran: list[_Ran] = []
    held: list[e.InputQueued | e.MessageAdded] = []
    before = State()
    for event in events:
        after = step(before, event)
        assert isinstance(after, State)  # as they have been folded once
        if isinstance(event, e.Reset | e.Imported):
            placed, ran, held = [], [], []
        elif isinstance(event, e.Rewound):
            gone = [it.source for it in placed if it.position >= event.position]
            placed = [it for it in placed if it.position < event.position]
            ran = _untold(ran, event.since, gone)
        else:
            if isinstance(event, e.TurnStarted) and before.notice:
                ran = [it._replace(known_by=it.known_by or after.seq) for it in ran]
            held += _arrivals(before, event, after)
            placed += _joined(held, before, after)
            ran += _finished(before, event)
        before = after
    return placed, ran


def _untold(ran: list[_Ran], since: int, gone: list[e.InputQueued | e.MessageAdded]) -> list[_Ran]:
    """A background call is known by its notice, which may have waited behind a later message."""
    noticed = {it.call_id for it in gone if isinstance(it, e.InputQueued) and it.call_id}
    return [
        it._replace(known_by=None) if (it.known_by or 0) >= since or it.origin in noticed else it
        for it in ran
    ]


def _arrivals(before: State, event: e.Event, after: State) -> list[e.InputQueued | e.MessageAdded]:
    """The messages that this event sends on their way into the history."""
    if not isinstance(event, e.TurnStarted | e.Steered | e.MessageAdded):
        return []
    left = {it.seq for it in after.inbox}
    taken = [it for it in before.inbox if it.seq not in left]
    return [*taken, event] if isinstance(event, e.MessageAdded) else [*taken]


def _joined(
    held: list[e.InputQueued | e.MessageAdded], before: State, after: State
) -> list[_Placed]:
    """Those that have now joined it, which leave `held`."""
    start, found = before.history.length, []
    new: Sequence[Message] = after.history.between(start, after.history.length) if held else ()
    for position, message in enumerate(new, start):
        at = next((at for at, it in enumerate(held) if it.message is message), None)
        if at is not None:
            found.append(_Placed(held.pop(at), position, after))
    return found


def _finished(before: State, logged: e.Event) -> list[_Ran]:
    path, event = tree.unnest(logged)
    if not isinstance(event, e.ToolFinished) or event.outcome == "not_run":
        return []
    maker = tree.at_path(before, path)
    call = maker.call(event.result.call_id) if maker else None
    assert call is not None  # or the event would have been rejected
    if call.request.name in WAITS:
        return []
    credit = credits.earned(before, logged)
    is_script = call.child is not None and call.child.state.config.program == "script"
    is_stopped = is_script and event.outcome == "unknown"
    origin = e.served_call(path[0]) if path else call.request.id
    return [_Ran(call.request, status_of(call, event), credit, logged.seq, origin, is_stopped)]
