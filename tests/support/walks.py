"""Random walks through the core, for tests that want many of them quickly."""

import random
from functools import cache

from hypothesis import HealthCheck, Phase, settings

from turnfold.core import State, reduce
from turnfold.testing.samples import AWKWARD_TEXT
from turnfold.testing.walk import Walk


def quick(examples, steps=50):
    """Hypothesis settings that are seeded, and do not depend on how busy the machine is.

    Texts and large numbers still vary with the modules that are loaded, whose constants Hypothesis
    borrows. No setting stops that, so prefer `SeededDice`.
    """
    return settings(
        max_examples=examples,
        stateful_step_count=steps,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[Phase.generate],  # shrinking a long walk takes minutes: add it when you need it
        suppress_health_check=list(HealthCheck),
    )


class SeededDice(random.Random):
    """It cannot shrink a failure, but it is far quicker than Hypothesis, and draws evenly."""

    pick = random.Random.choice

    def text(self):
        return self.pick(AWKWARD_TEXT)


@cache
def seeded_log(seed, moves=120):
    walk, dice = Walk(), SeededDice(seed)
    for _ in range(moves):
        walk.move(dice)
    return tuple(walk.events)


def states_of(events):
    """The state at each `seq`, from 0."""
    states = [State()]
    for event in events:
        states.append(reduce(states[-1], event).unwrap())
    return states
