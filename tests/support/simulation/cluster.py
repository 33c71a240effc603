"""The dice, the faults, and the notes of what really happened."""

import asyncio
import random
from collections import Counter
from typing import NamedTuple

from turnfold.core import Request
from turnfold.testing.processes import VirtualClock, VirtualLoop

from .apps.store import SharedDisk
from .store import Disk, FlakyProcess, IndexedProcess

# The chance of each fault where it can strike, if a seed has that fault turned on.
FAULTS = {
    "crash before an append": 0.03,
    "crash after an append": 0.03,
    "crash in a tool": 0.15,
    "lost lock": 0.04,
    "lost acknowledgement": 0.08,
    "late append": 0.04,
    "brief outage": 0.01,
    "long outage": 0.003,
    "provider fault": 0.25,
    "provider outage": 0.04,  # of every provider, for longer than the retries last
    "outage of minutes": 0.15,  # this and the next strike where there are two apps
    "failing tool": 0.15,
    "hung tool": 0.15,
    "cancelled task": 0.15,
    "damaged snapshot": 0.3,
    "deleted log": 0.02,
}
# The chance that a seed has each feature.
FEATURES = {
    "subagents": 0.5,
    "background calls": 0.35,
    "deferred calls": 0.35,
    "guards": 0.3,
    "deploy": 0.5,
    "lazy opening": 0.5,
    "workers": 0.35,
    "handlers": 0.25,
    "distilling": 0.2,
    "final tools": 0.2,
    "exclusive tools": 0.25,
    "searchable tools": 0.15,
    "budgets": 0.2,
    "imports": 0.15,
    "forks": 0.12,
    "rewinds": 0.2,
    "slow polls": 0.6,  # no promise may rest on how soon a waiter tries again
    "a store of one's own": 0.1,  # with the released methods only
    "group": 0.06,
    "two apps": 0.15,  # in place of one conversation
}


class Asked(NamedTuple):
    """A request that reached a model. `written` counts the events that the disk had taken."""

    body: bytes
    request: Request
    written: int


class Effect(NamedTuple):
    tool: str
    call_id: str
    key: str
    arguments: dict
    written: int


class Cluster:
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.loop = VirtualLoop()
        self.clock = VirtualClock(self.loop, dice)
        # With a few faults on at a time, runs get deeper than with all of them.
        share = dice.choice([0.1, 0.4, 0.8])
        self.chances = {name: odds for name, odds in FAULTS.items() if dice.random() < share}
        self.features = {name for name, odds in FEATURES.items() if dice.random() < odds}
        if "two apps" in self.features:
            self.features &= {"two apps", "deploy", "lazy opening", "handlers"}
            self.features.add("slow polls")
        if "a store of one's own" in self.features:
            self.features.discard("workers")
            self.chances.pop("deleted log", None)
        if "group" in self.features:
            self.features -= {"workers", "guards"}
            self.chances.pop("deleted log", None)
        self.struck = Counter()
        self.latency = dice.choice([0, 0.002, 0.02, 0.1])
        self.disk = (SharedDisk if "two apps" in self.features else Disk)(self)
        self.locks, self.down_until = {}, 0.0
        self.providers_down_until = 0.0
        self.state_at_unlock = self.disk.state  # when a driver last let go
        self.processes = []
        self.is_winding_up = False  # no more faults, and the model gets to the point
        self.trace = []

        # What really happened, as seen from outside the library.
        self.requests: list[Asked] = []
        self.effects: list[Effect] = []
        self.logged: list[BaseException] = []  # tracebacks that went to the logger

    def note(self, what):
        self.trace.append(f"{self.loop.time():9.3f}  {what}")

    def strikes(self, fault):
        if fault not in self.chances or self.dice.random() >= self.chances[fault]:
            return False
        self.struck[fault] += 1
        self.note(f"!! {fault}")
        return True

    async def delay(self, typical):
        if typical:
            await asyncio.sleep(self.dice.expovariate(1 / typical))

    def start_process(self):
        kind = FlakyProcess if "a store of one's own" in self.features else IndexedProcess
        self.processes.append(process := kind(self))
        return process
