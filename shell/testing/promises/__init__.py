"""Checks of the promises, for any log.

`reduce` would vouch for itself, so these keep books of their own from the events. They use the
core only to rebuild the states and requests that they then judge.
"""

import os
from collections.abc import Iterable, Iterator, Sequence

from returns.result import Failure, Success

from turnfold.core.formats.codec import decode_event, encode_event
from turnfold.core.machine import groups, tree
from turnfold.core.machine.groups.events import GroupStep
from turnfold.core.machine.transitions import Impossible
from turnfold.core.values import events as e

from ...api.logfiles import read_log
from .approvals import approvals_are_spent_once
from .effects import effects_happen_once
from .messages import messages_arrive
from .requests import calls_are_answered, requests_are_paired, unpaired
from .steps import Breach, replayed

__all__ = ["assert_promises", "broken_promises", "unpaired"]

_MAX_SHOWN = 10
_PROMISES = (
    "every request is valid",
    "no accepted message is lost",
    "no side effect is repeated",
    "an approval is spent once",
    "sending is safe in every state",
    "the log is the truth",
)


def assert_promises(log: str | os.PathLike[str] | Iterable[e.Event]) -> None:
    """Raise `AssertionError`, naming each promise and event, if a log breaks a promise."""
    __tracebackhide__ = True
    if isinstance(log, str | os.PathLike):
        if isinstance(read := read_log(log), Failure):
            raise AssertionError(str(read.failure()))
        log = read.unwrap()
    if broken := broken_promises(list(log)):
        more = [f"and {len(broken) - _MAX_SHOWN} more"] if len(broken) > _MAX_SHOWN else []
        raise AssertionError("\n".join([*broken[:_MAX_SHOWN], *more]))


def broken_promises(events: Sequence[e.Event]) -> list[str]:
    check = _of_group if groups.is_group_log(events) else _of_conversation
    found = [*check(events), *((6, breach) for breach in _reads_back(events))]
    return [
        f"promise {number} ({_PROMISES[number - 1]}) is broken at event {event.seq} "
        f"({tree.unnest(event)[1].type}): {how}"
        for number, (event, how) in found
    ]


def _of_conversation(events: Sequence[e.Event]) -> Iterator[tuple[int, Breach]]:
    steps, rejection = replayed(events)
    by_promise = (
        (*calls_are_answered(events), *requests_are_paired(steps)),
        messages_arrive(steps),
        effects_happen_once(events),
        approvals_are_spent_once(events),
        _one_driver_at_a_time(events),
        rejection,
    )
    for number, breaches in enumerate(by_promise, 1):
        yield from ((number, breach) for breach in breaches)


def _of_group(events: Sequence[e.Event]) -> Iterator[tuple[int, Breach]]:
    """Each speech, and each request for a summary, is a conversation of its own."""
    state = groups.GroupState()
    episodes: dict[int, list[tuple[e.Event, e.Event]]] = {}
    for event in events:
        if isinstance(event, GroupStep) and (episode := state.episode) is not None:
            episodes.setdefault(episode.seq, []).append((groups.unwrap(episode, event), event))
        if isinstance(after := groups.step(state, event), Impossible):
            yield 6, (event, f"it cannot be replayed: {after.reason}")
            break
        state = after
    for steps in episodes.values():
        for number, (inner, how) in _of_conversation([inner for inner, _ in steps]):
            yield number, (steps[inner.seq - 1][1], how)


def _one_driver_at_a_time(events: Iterable[e.Event]) -> Iterator[Breach]:
    epoch = 0
    for seq, event in enumerate(events, 1):
        if isinstance(event, e.DriverStarted):
            epoch = seq
        elif event.epoch not in (0, epoch):
            yield event, f"the driver of event {event.epoch} wrote after that of event {epoch}"


def _reads_back(events: Iterable[e.Event]) -> Iterator[Breach]:
    ids: set[str] = set()
    for event in events:
        if event.id and event.id in ids:
            yield event, "it was appended twice"
        ids.add(event.id)
        try:
            survives = decode_event(encode_event(event)) == Success(event)
        except (TypeError, ValueError):
            survives = False
        if not survives:
            yield event, "it does not read back as it was written"
