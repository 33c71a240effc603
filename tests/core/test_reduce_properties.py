"""What holds of `reduce` and `decide` in every state."""

import copy
from decimal import Decimal
from functools import cache
from itertools import takewhile
from types import NoneType, UnionType
from typing import Literal, Union, get_args, get_origin

import attrs
import pytest
from attrs import evolve
from returns.result import Failure, Success

from support.walks import SeededDice, seeded_log, states_of
from turnfold import Document, Image
from turnfold.core import (
    AwaitUser,
    Rejected,
    decide,
    decode_event,
    encode_event,
    needs_user_input,
    reduce,
    replay,
)
from turnfold.core.context.request import build_request
from turnfold.core.log import snapshots
from turnfold.core.machine.decider import agenda, has_work
from turnfold.core.machine.reducer import fold, step
from turnfold.core.machine.tree import unnest
from turnfold.core.values import events
from turnfold.testing import assert_promises
from turnfold.testing.walk import Walk

EVENT_TYPES = [
    cls
    for cls in vars(events).values()
    if isinstance(cls, type) and issubclass(cls, events.Event)  # the abstract ones too
]
SEEDS = range(60)
NUMBERS = [0, 1, 2, 3, 5, -1, 2**70]
NAMES = [
    "support",
    "billing",
    "call_1",
    "charge",
    "{}",
    '{"a":',
    "[]",
    "a.b",
    "a..b",
    "1",
    "[" * 500,
]


def arbitrary(dice, annotation):
    """Any value of this type, with no thought for what it means."""
    origin, options = get_origin(annotation), get_args(annotation)
    if annotation is events.Event:  # one inside another
        return arbitrary(dice, dice.pick(EVENT_TYPES[1:]))
    if annotation in (Image, Document):
        return annotation(url="https://example.com/a")
    if attrs.has(annotation):
        fields = [it for it in attrs.fields(annotation) if it.init and it.name not in STAMPS]
        wanted = [it for it in fields if it.default is attrs.NOTHING or dice.pick([False, True])]
        return annotation(**{it.alias: arbitrary(dice, it.type) for it in wanted})
    if origin is Literal:
        return dice.pick(options)
    if origin in (Union, UnionType):
        return arbitrary(dice, dice.pick(options))
    if origin is tuple:
        return tuple(arbitrary(dice, options[0]) for _ in range(dice.pick([1, 0, 2])))
    if annotation is str:
        return dice.text() if dice.pick([False, False, True]) else dice.pick(NAMES)
    simple = {int: NUMBERS, float: [0.0, 1.0, -7.5], bool: [False, True], NoneType: [None]}
    simple[Decimal] = [Decimal(0), Decimal("0.25")]
    return dice.pick(simple[annotation])


STAMPS = ("seq", "epoch")  # a wrong one is rejected before anything else is looked at


@cache
def events_from_elsewhere():
    return [evolve(it, seq=0, epoch=0) for seed in range(5) for it in seeded_log(seed)]


def stray_event(dice):
    """One that is ill-formed, or that was well-formed in another conversation."""
    if dice.pick([False, True]):
        return dice.pick(events_from_elsewhere())
    return arbitrary(dice, dice.pick(EVENT_TYPES))


def offer(state, event):
    """`reduce` must answer, and leave in any state that it accepts something to decide."""
    match reduce(state, event):
        case Success(after):
            assert after.seq == state.seq + 1
            assert needs_user_input(after) == (decide(after) == AwaitUser())
            assert agenda(after) or not has_work(after)
            return after
        case Failure(rejected):
            assert isinstance(rejected, Rejected) and rejected.event is event
            assert rejected.reason in str(rejected)
            return state


def drive_until_idle(walk, dice):
    """Each turn takes the whole inbox and has at most 25 steps, so this bound is generous."""
    for _ in range(2000):
        if not has_work(walk.state):
            return
        walk.drive(dice)  # which raises if `reduce` rejects what `decide` proposed
    raise AssertionError(f"following decide does not end: {decide(walk.state)}")


@pytest.mark.parametrize("seed", range(200, 215))
def test_at_any_point_of_a_walk_the_core_decides_and_the_log_replays(seed):
    walk, dice, seen = Walk(), SeededDice(seed), []
    for _ in range(25):
        for _ in range(dice.randint(1, 4)):
            walk.move(dice)
        seen.append(state := walk.state)
        assert needs_user_input(state) == (decide(state) == AwaitUser())
        if state.turn or state.inbox or state.paused or state.ended:
            assert not needs_user_input(state)
        offer(state, stray_event(dice))
        if dice.random() < 0.3:
            branch = copy.copy(walk)
            branch.events = walk.events.copy()
            drive_until_idle(branch, dice)

    lines = [encode_event(event) for event in walk.events]
    decoded = [decode_event(line).unwrap() for line in lines]
    assert decoded == walk.events
    assert not any("\n" in line or "\r" in line for line in lines)
    assert replay(decoded) == Success(walk.state)
    # Had any later step changed an earlier state, it would differ from one built afresh.
    afresh = states_of(decoded)
    assert seen == [afresh[state.seq] for state in seen]
    assert_promises(decoded)


def test_walks_reach_every_type_of_event():
    logged = [event for seed in SEEDS for event in seeded_log(seed)]
    reached = {event.type for event in logged} | {unnest(event)[1].type for event in logged}
    assert reached == {cls.type for cls in EVENT_TYPES if hasattr(cls, "type")}
    assert {len(unnest(event)[0]) for event in logged} >= {0, 1, 2}


def test_a_snapshot_and_the_tail_come_to_the_whole_fold():
    for seed in SEEDS:
        log = seeded_log(seed)
        states = states_of(log)
        for cut in range(seed % 20 + 1, len(log), 20):
            blobs = {}
            opened = snapshots.decode(snapshots.encode(states[cut], blobs), blobs.get)
            assert opened == snapshots.trimmed(states[cut])
            assert agenda_of(opened) == agenda_of(states[cut]), (seed, cut)
            assert build_request(opened) == build_request(states[cut]), (seed, cut)
            # An agent that starts to distil needs messages that earlier snapshots left out.
            tail = [
                *takewhile(
                    lambda it, states=states: not starts_distilling(states, it.seq), log[cut:]
                )
            ]
            lazy, whole = fold(step, opened, tail).unwrap(), states[cut + len(tail)]
            assert snapshots.encode(lazy) == snapshots.encode(whole), (seed, cut)
            assert agenda_of(lazy) == agenda_of(whole), (seed, cut)
            if not any(event.type == "forked" for event in tail):  # which thins the ledger
                stored = snapshots.decode_entries(snapshots.encode_entries(states[cut]))
                assert stored | lazy.ledger.to_dict() == whole.ledger.to_dict(), (seed, cut)


def starts_distilling(states, seq):
    return states[seq].config.distill_every and not states[seq - 1].config.distill_every


def agenda_of(state):
    return [(task.path, task.command) for task in agenda(state)]


@pytest.mark.slow
def test_long_walks_keep_the_promises_and_come_to_rest():
    for seed in range(100, 120):
        walk, dice = Walk(), SeededDice(seed)
        for _ in range(10):
            for _ in range(12):
                walk.move(dice)
            drive_until_idle(walk, dice)
        assert_promises(walk.events)


def test_reduce_is_total_and_changes_nothing_even_after_stray_events_are_accepted():
    accepted = offered = 0
    for seed in range(20):
        log, dice = seeded_log(seed), SeededDice(seed)
        states = states_of(log)
        for state in states:
            for _ in range(4):
                after = offer(state, stray_event(dice))
                accepted, offered, state = accepted + (after is not state), offered + 1, after
        assert states == states_of(decode_event(encode_event(it)).unwrap() for it in log)
    assert 0.1 < accepted / offered < 0.9


def test_equality_would_show_a_state_that_was_changed_in_place():
    log = seeded_log(0)
    states = states_of(log)
    busy = next(state for state in states if state.turn)
    vars(busy.turn)["steps"] += 1
    assert states != states_of(log)


@pytest.mark.parametrize("seed", [10353, 10579])
def test_a_programs_call_stays_in_its_turn_when_a_deploy_makes_it_a_background_tool(seed):
    assert_promises(seeded_log(seed, 60))  # the walk raises if `reduce` rejects a decision
