"""Checks of the promises, for any conversation's log.

`reduce` would vouch for itself, so these keep books of their own from the events. They use the
core only to rebuild the states and requests that they then judge.
"""

import os
from collections.abc import Iterable, Iterator, Sequence

from returns.result import Failure, Success

from turnfold.core.context.request import build_request
from turnfold.core.formats.codec import decode_event, encode_event
from turnfold.core.machine.groups import is_group_log
from turnfold.core.machine.reducer import reduce
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.config import Config
from turnfold.core.values.messages import Message, ToolCall

from ..api.logfiles import read_log

_MAX_ATTEMPTS = 3
_MAX_SHOWN = 10

Breach = tuple[e.Event, str]


def assert_promises(log: str | os.PathLike[str] | Iterable[e.Event]) -> None:
    """Raise `AssertionError`, naming each promise and event, if a log breaks a promise."""
    __tracebackhide__ = True
    if isinstance(log, str | os.PathLike):
        if isinstance(read := read_log(log), Failure):
            raise AssertionError(str(read.failure()))
        log = read.unwrap()
    if is_group_log(events := list(log)):
        raise ValueError("this is a group's log, and assert_promises checks a conversation's")
    if broken := broken_promises(events):
        more = [f"and {len(broken) - _MAX_SHOWN} more"] if len(broken) > _MAX_SHOWN else []
        raise AssertionError("\n".join([*broken[:_MAX_SHOWN], *more]))


def broken_promises(events: Sequence[e.Event]) -> list[str]:
    states, rejection = _fold(events)
    applied = events[: len(states) - 1]
    promises = {
        "every request is valid": (*_calls_are_answered(events), *_pairing(applied, states)),
        "no accepted message is lost": _messages_arrive(applied, states),
        "no side effect is repeated": _effects_happen_once(events),
        "an approval is spent once": _approvals_are_spent_once(events),
        "sending is safe in every state": _one_driver_at_a_time(events),
        "the log is the truth": (*rejection, *_reads_back(events)),
    }
    return [
        f"promise {number} ({promise}) is broken at event {event.seq} ({event.type}): {how}"
        for number, (promise, breaches) in enumerate(promises.items(), 1)
        for event, how in breaches
    ]


def unpaired(messages: Iterable[Message]) -> Iterator[str]:
    """Every way in which the calls of a request lack exactly one result, in call order."""
    waiting: list[str] = []
    seen: set[str] = set()
    for message in messages:
        if (result := message.tool_result) is not None:
            if waiting[:1] != [result.call_id]:
                yield f"the result of {result.call_id!r} is out of place"
            waiting = [id for id in waiting if id != result.call_id]
            continue
        yield from (f"call {id!r} has no result straight after it" for id in waiting)
        waiting = [call.id for call in message.tool_calls]
        for id in waiting:
            if id in seen:
                yield f"the call id {id!r} is used twice"
            seen.add(id)
    yield from (f"call {id!r} has no result" for id in waiting)


def _fold(events: Sequence[e.Event]) -> tuple[list[State], list[Breach]]:
    """The state at each `seq`, up to the first event that is rejected."""
    states = [State()]
    for event in events:
        if isinstance(after := reduce(states[-1], event), Failure):
            return states, [(event, f"it cannot be replayed: {after.failure().reason}")]
        states.append(after.unwrap())
    return states, []


def _sent(event: e.ModelCalled, seq: int, states: Sequence[State]) -> Sequence[Message]:
    basis = event.basis if 0 < event.basis < seq else seq - 1
    return build_request(states[basis]).messages


def _calls_are_answered(events: Iterable[e.Event]) -> Iterator[Breach]:
    open_calls: list[str] = []
    for event in events:
        if isinstance(event, e.ToolFinished):
            if event.result.call_id in open_calls:
                open_calls.remove(event.result.call_id)
            else:
                yield event, f"{event.result.call_id!r} is no open call"
        elif isinstance(event, e.ModelCalled | e.TurnEnded | e.Steered | e.Nudged):
            if open_calls:
                yield event, f"the calls {open_calls} have no result"
            calls = event.message.tool_calls if isinstance(event, e.ModelReplied) else ()
            open_calls = [call.id for call in calls]


def _pairing(events: Iterable[e.Event], states: Sequence[State]) -> Iterator[Breach]:
    for seq, event in enumerate(events, 1):
        if isinstance(event, e.ModelCalled):
            yield from ((event, how) for how in unpaired(_sent(event, seq, states)))


def _messages_arrive(events: Iterable[e.Event], states: Sequence[State]) -> Iterator[Breach]:
    """A message waits until a turn takes it, and is then in every request of that turn."""
    waiting: list[e.InputQueued] = []
    taken: list[Message] = []
    for seq, event in enumerate(events, 1):
        match event:
            case e.InputQueued():
                waiting.append(event)
            case e.TurnStarted():
                taken, waiting = [each.message for each in waiting], []
            case e.Steered():
                taken += [each.message for each in waiting if each.steers]
                waiting = [each for each in waiting if not each.steers]
            case e.Reset() | e.Ended() | e.Forked():  # their senders are told so
                waiting = []
            case e.ModelCalled():
                sent = iter(_sent(event, seq, states))
                if lost := next((each for each in taken if each not in sent), None):
                    yield event, f"the model was not sent {lost.text[:80]!r}"
        if [each.message for each in states[seq].inbox] != [each.message for each in waiting]:
            yield event, f"the inbox should hold {[each.message.text[:80] for each in waiting]}"
            return


def _effects_happen_once(events: Iterable[e.Event]) -> Iterator[Breach]:
    config, drivers = Config(), 0
    calls: dict[str, ToolCall] = {}
    starts: dict[str, list[int]] = {}  # the driver of each attempt
    uncertain: list[ToolCall] = []
    for event in events:
        match event:
            case e.Configured():
                config = event.config
            case e.DriverStarted():
                drivers += 1
            case e.TurnStarted():
                uncertain = list(event.uncertain)
            case e.ModelReplied():
                calls, starts = {call.id: call for call in event.message.tool_calls}, {}
            case e.ToolStarted(id) if id not in calls:
                yield event, f"{id!r} is no open call"
            case e.ToolStarted(id):
                call, earlier = calls[id], starts.setdefault(id, [])
                tool = config.tool(call.name)
                if earlier and not (tool and tool.repeatable):
                    yield event, f"{call.name} is not repeatable, and {id!r} started again"
                elif drivers in earlier or len(earlier) >= _MAX_ATTEMPTS:
                    yield event, f"{id!r} started again without a crash, or too often"
                elif not earlier and any(_is_same(call, other) for other in uncertain):
                    yield event, f"{id!r} repeats a call whose outcome is unknown"
                earlier.append(drivers)
            case e.ToolFinished(result, outcome) if result.call_id in calls:
                call = calls.pop(result.call_id)
                if (call.id in starts) == (outcome == "not_run"):
                    fact = "started" if call.id in starts else "never started"
                    yield event, f"{call.id!r} {fact}, and its outcome is given as {outcome!r}"
                if outcome == "unknown":
                    uncertain.append(call)


def _is_same(call: ToolCall, other: ToolCall) -> bool:
    return call.name == other.name and call.arguments == other.arguments


def _approvals_are_spent_once(events: Iterable[e.Event]) -> Iterator[Breach]:
    config = Config()
    names: dict[str, str] = {}
    standing: dict[str, str] = {}
    for event in events:
        match event:
            case e.Configured():
                config = event.config
            case e.ModelReplied():
                names, standing = {call.id: call.name for call in event.message.tool_calls}, {}
            case e.CallScreened(id, needs_approval):
                if id in standing:
                    yield event, f"{id!r} is screened again, though it is {standing[id]}"
                standing[id] = "awaiting approval" if needs_approval else "cleared"
            case e.CallApproved(id) | e.CallDenied(id):
                if standing.get(id) != "awaiting approval":
                    yield event, f"{id!r} gets a verdict, though it is {standing.get(id, 'new')}"
                standing[id] = "cleared" if isinstance(event, e.CallApproved) else "denied"
            case e.ToolStarted(id):
                tool = config.tool(names.get(id, ""))
                unscreened = "not screened" if tool and tool.guarded else "cleared"
                if standing.setdefault(id, unscreened) != "cleared":
                    yield event, f"{id!r} starts, though it is {standing[id]}"
            case e.ToolFinished(result):
                standing[result.call_id] = "finished"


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
