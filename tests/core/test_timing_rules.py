"""The rules that concern time, on a fake clock: bursts of typing, and retries."""

import asyncio

import pytest

from turnfold import drain_burst
from turnfold.core import CallModel, Config, Fault, ModelSpec, Problem, Record, decide, replay
from turnfold.core.machine.waits import Burst
from turnfold.core.values import events as e
from turnfold.core.values.messages import said
from turnfold.testing.processes import VirtualLoop


def batches(arrivals, settle, **options):
    """When each burst ends, and what it holds, for items that arrive at these milliseconds."""
    loop, queue, found = VirtualLoop(), asyncio.Queue(), []

    async def read():
        while sum(len(items) for _, items in found) < len(arrivals):
            items = await drain_burst(queue, settle / 1000, **options)
            found.append((round(loop.time() * 1000), items))

    for at in arrivals:
        loop.call_at(at / 1000, queue.put_nowait, at)
    reading = loop.create_task(read())
    loop.run(60)
    reading.result()
    return found


def test_arrivals_within_the_window_are_one_burst():
    assert batches([0, 5, 10], settle=20) == [(30, [0, 5, 10])]


def test_a_longer_gap_makes_two():
    assert batches([0, 30], settle=10) == [(10, [0]), (40, [30])]


def test_steady_typing_cannot_starve_it():
    (first_end, first), (_, second) = batches(range(0, 7000, 90), settle=150)
    assert first_end == 5000
    assert first + second == list(range(0, 7000, 90))
    assert batches([0, 90, 180], settle=150, max_wait=0.1) == [(100, [0, 90]), (280, [180])]


def test_the_default_maximum_never_cuts_the_quiet_window_short():
    assert Burst.starting(100, settle=8).ends_at == 108


PROBLEM = Problem("model_error", "overloaded")
GIVES_UP = Record((e.TurnEnded(1, PROBLEM),))


def failed(nature="transient", *, retry_after_ms=None, jitter=0.0, model=0):
    return e.ModelFailed(Fault(PROBLEM, nature, retry_after_ms), jitter, model=model)


def after(failures, models=1, max_retries=2):
    config = Config(models=(ModelSpec("scripted"),) * models, max_retries=max_retries)
    opening = [e.Opened(), e.Configured(config), e.InputQueued(said("user", "Hi")), e.TurnStarted()]
    return decide(replay([*opening, *failures]).unwrap())


def test_the_wait_doubles_up_to_eight_seconds():
    waits = [after([failed()] * times, max_retries=9).delay_ms for times in range(1, 8)]
    assert waits == [500, 1000, 2000, 4000, 8000, 8000, 8000]


@pytest.mark.parametrize(
    ("failures", "models", "expected"),
    [
        ([failed(jitter=1.0)], 1, CallModel(0, 375)),
        ([failed(retry_after_ms=30_000)], 1, CallModel(0, 30_000)),
        ([failed(retry_after_ms=0)], 1, CallModel(0, 0)),
        ([failed(retry_after_ms=120_000)], 1, CallModel(0, 120_000)),
        ([failed(retry_after_ms=120_001)], 1, GIVES_UP),
        ([failed(retry_after_ms=120_001)], 2, CallModel(1)),
        ([failed()] * 3, 1, GIVES_UP),
        ([failed()] * 3, 2, CallModel(1)),
        ([*[failed()] * 3, failed(model=1)], 2, CallModel(1, 500)),
        ([failed("fatal")], 1, GIVES_UP),
        ([failed("rejected")], 2, CallModel(1)),
        ([failed("fatal"), failed("fatal", model=1)], 2, GIVES_UP),
    ],
)
def test_what_follows_a_fault(failures, models, expected):
    assert after(failures, models) == expected
