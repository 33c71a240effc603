"""Processes that share a log, and all that can go wrong between them and the store."""

import asyncio
import random
from collections import Counter

from turnfold.adapters.stores import StoreError
from turnfold.core import decode_event, encode_event
from turnfold.testing.processes import Process
from turnfold.testing.virtual_time import VirtualClock, VirtualLoop

LOG = "simulated"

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
    "hung tool": 0.15,
    "cancelled task": 0.15,
}


class Cluster:
    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        self.loop = VirtualLoop()
        self.clock = VirtualClock(self.loop, dice)
        # With a few faults on at a time, runs get deeper than with all of them.
        share = dice.choice([0.1, 0.4, 0.8])
        self.chances = {name: odds for name, odds in FAULTS.items() if dice.random() < share}
        self.struck = Counter()
        self.latency = dice.choice([0, 0.002, 0.02, 0.1])
        self.disk, self.locks, self.down_until = Disk(self), {}, 0.0
        self.length_at_unlock = 0  # of the log, when a driver last let go
        self.processes = []
        self.is_winding_up = False  # no more faults, and the model gets to the point
        self.trace = []

        # What really happened, as seen from outside the library.
        self.requests = []  # (the body, its request, the length of the log then)
        self.effects = []  # (tool, call id, idempotency key, the length of the log then)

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
        self.processes.append(process := FlakyProcess(self))
        return process


class Disk:
    """One log, kept as the lines that a real store would hold."""

    def __init__(self, cluster):
        self.lines, self.events = [], []
        self._cluster, self._watchers = cluster, []

    async def read(self, id, after=0):
        return self.events[after:]

    async def append(self, id, events):
        return self.write(events)

    def write(self, events):
        if events[0].seq != len(self.events) + 1:
            return False
        for event in events:
            self.lines.append(line := encode_event(event))
            self.events.append(decode_event(line).unwrap())
        self._cluster.note(" ".join(f"{event.seq}:{event.type}" for event in events))
        for wake in self._watchers:
            self._tell(wake)
        return True

    def watch(self, id, wake):
        self._watchers.append(wake)
        self._tell(wake)
        return lambda: self._watchers.remove(wake)

    def _tell(self, wake):
        cluster = self._cluster
        delay = cluster.dice.random() * cluster.latency * 3
        cluster.loop.call_later(delay, wake, len(self.events))


class FlakyProcess(Process):
    def __init__(self, cluster):
        super().__init__(cluster.loop, cluster.clock, cluster.disk, cluster.locks)
        self.cluster, self.name = cluster, f"p{len(cluster.processes)}"

    def may_crash(self, fault):
        if self.is_alive and self.cluster.strikes(fault):
            self.cluster.note(f"{self.name} is dead")
            self.crash()
        self.check_alive()

    async def read(self, id, after=0):
        await self._travel()
        events = await super().read(id, after)
        await self._travel()
        return events

    async def append(self, id, events):
        cluster = self.cluster
        self.check_alive()
        if cluster.strikes("late append"):  # its sender gives up, and it lands all the same
            cluster.loop.call_later(cluster.dice.random() * 0.2, cluster.disk.write, events)
            raise StoreError("timed out", transient=True)
        await self._travel()
        self.may_crash("crash before an append")
        is_stored = await super().append(id, events)
        self.may_crash("crash after an append")
        if cluster.locks and cluster.strikes("lost lock"):
            cluster.locks.clear()
        await self._travel()
        if cluster.strikes("lost acknowledgement"):
            raise StoreError("the connection broke", transient=True)
        return is_stored

    async def try_lock(self, id):
        await self._travel()
        is_ours = await super().try_lock(id)
        await self.cluster.delay(self.cluster.latency)
        return is_ours

    async def unlock(self, id):
        cluster = self.cluster
        try:
            await cluster.delay(cluster.latency)
        finally:
            if cluster.locks.get(id) is self:
                cluster.length_at_unlock = len(cluster.disk.events)
            await super().unlock(id)

    async def _travel(self):
        """One leg of a round trip to the store."""
        cluster = self.cluster
        self.check_alive()
        await cluster.delay(cluster.latency)
        self.check_alive()
        now = cluster.loop.time()
        if now >= cluster.down_until:
            if cluster.strikes("brief outage"):
                cluster.down_until = now + cluster.dice.uniform(0.01, 3)
            elif cluster.strikes("long outage"):  # longer than any writer will wait
                cluster.down_until = now + 25
        if now < cluster.down_until:
            raise StoreError("the store is down", transient=True)
