"""Credits: a call that was done, and whose result the model has lost, is not made a second time.

That happens when a script fails, and when a turn is rewound. Each such call leaves one credit,
which the next equal call spends in place of running. Only the root holds credits, so they are
earned and spent at any depth.
"""

from collections.abc import Iterable

from ..values import events as e
from ..values.events import Credit
from ..values.frozen import EMPTY, copy_with
from ..values.messages import ToolCall
from . import tree
from .state import NO_CREDITS, NO_EARNINGS, Credits, Earnings, State


def enter(before: State, logged: e.Event, after: State) -> State:
    """Follow an event of any depth, which the reducer has accepted."""
    path, event = tree.unnest(logged)
    earnings = note_sets(before.earnings, logged)
    if not isinstance(event, e.ToolFinished):
        return after if earnings is before.earnings else copy_with(after, earnings=earnings)
    id, credits, scripts = event.result.call_id, before.credits, _scripts_above(before, path)
    done: list[Credit] = []
    if event.credit is not None:
        done = credits.bundle(event.credit)
        credits = Credits(tuple([it for it in credits.held if it not in done]))
    elif scripts and (credit := earned(before, logged)):
        done = [credit]
    by_script = earnings.by_script
    for script in scripts if done else ():
        by_script = by_script.set(script, by_script.get(script, EMPTY).extend(tuple(done)))
    if by_script and id in by_script:
        credits = plus(credits, by_script[id]) if event.result.is_error else credits
        by_script = by_script.remove(id)
    if by_script is not earnings.by_script:
        earnings = copy_with(earnings, by_script=by_script)
    return copy_with(after, credits=credits, earnings=earnings)


def concerns(state: State, event: e.Event) -> bool:
    """False for most events, which `enter` need not see."""
    if isinstance(event, (e.ChildStep, e.ValueSet)):
        return True
    return state.earnings is not NO_EARNINGS or state.credits is not NO_CREDITS


def note_sets(earnings: Earnings, logged: e.Event) -> Earnings:
    """What a tool sets is stored just before its result, or before the word that it is deferred."""
    event = tree.unnest(logged)[1]
    if isinstance(event, e.ValueSet) and logged.epoch:
        return copy_with(earnings, sets=(*earnings.sets, e.Assignment(event.key, event.json)))
    if isinstance(event, e.CallDeferred) and earnings.sets:
        deferred = earnings.deferred.set(event.call_id, earnings.sets)
        return copy_with(earnings, sets=(), deferred=deferred)
    if isinstance(event, e.ToolFinished) and (earnings.sets or earnings.deferred):
        rest = copy_with(
            earnings, sets=(), deferred=earnings.deferred.discard(event.result.call_id)
        )
        return NO_EARNINGS if rest == NO_EARNINGS else rest
    return earnings


def earned(before: State, logged: e.Event) -> Credit | None:
    """What the call that this event finishes would leave, if its result were lost."""
    path, event = tree.unnest(logged)
    if not isinstance(event, e.ToolFinished) or event.outcome != "ran":
        return None
    maker, id = tree.at_path(before, path), event.result.call_id
    call = maker.call(id) if maker else None
    tool = maker.tool_of(call) if maker and call else None
    has_failed = event.result.is_error and not event.result.is_lost
    if call is None or tool is None or tool.repeatable or has_failed:
        return None
    earnings, asked = before.earnings, call.as_asked
    return Credit(
        call.request,
        event.result,
        logged.at,
        asked=None if asked is call.request else asked,
        sets=(*earnings.deferred.get(id, ()), *earnings.sets),
        within=tuple(filter(None, map(e.served_call, path))),
    )


def plus(credits: Credits, more: Iterable[Credit]) -> Credits:
    """A call leaves one credit, however many scripts round it fail."""
    return Credits(tuple({it.call.id: it for it in (*credits.held, *more)}.values()))


def credited_calls(state: State) -> list[ToolCall]:
    """Those whose credits may yet be spent, each as it ran and as it was asked."""
    can_reopen = state.last_turn is not None and state.last_turn.can_reopen
    held = state.credits.held if state.is_rewound or state.has_open_work or can_reopen else ()
    return [call for credit in held for call in (credit.call, credit.asked) if call]


def _scripts_above(root: State, path: tree.Path) -> list[str]:
    """The ids of the calls that gave them."""
    states = ((name, tree.at_path(root, path[: at + 1])) for at, name in enumerate(path))
    return [
        e.served_call(name) or "" for name, it in states if it and it.config.program == "script"
    ]
