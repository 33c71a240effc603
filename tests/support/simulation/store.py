"""The log, and all that can go wrong between it and a process."""

from types import SimpleNamespace

from attrs import evolve

from turnfold.adapters.stores import Batch, StoreError
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import State, decode_event, encode_event, groups
from turnfold.core.machine import reducer, tree
from turnfold.core.machine.transitions import Impossible
from turnfold.testing.processes import Process

LOG = "simulated"


def at_once(work):
    """The result of a coroutine that never waits."""
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("it waited")


class Life:
    """One log that has had the id, from its first event to its deletion."""

    def __init__(self, start, empty):
        self.start = start  # how many events the disk had taken before it
        self.events, self.states = [], [empty]  # the states stop at an event that is rejected
        self.writers = []  # of each event: the process, and the time


class Disk(MemoryStore):
    """The real store of memory. It is given each event as it reads back from its line."""

    def __init__(self, cluster):
        super().__init__()
        self._cluster, is_group = cluster, "group" in cluster.features
        self.first_deleted_at = float("inf")
        self._step = groups.step if is_group else reducer.step
        self.lines, self.lives = [], [Life(0, groups.GroupState() if is_group else State())]
        self.forks = {}  # the events of each, by its id
        self.misread = []  # events that read back as something else

    @property
    def events(self):
        return self.lives[-1].events

    @property
    def state(self):
        return self.lives[-1].states[-1]

    def write(self, events, writer, id=LOG):
        lines, life = [encode_event(event) for event in events], self.lives[-1]
        stored = [decode_event(line).unwrap() for line in lines]
        self.misread += [it for it, read in zip(events, stored, strict=True) if it != read]
        if isinstance(events, Batch):
            stored = Batch(stored, follows=events.follows, status=events.status)
        if not at_once(self.append(id, stored)):
            return False
        if id != LOG:
            self.forks.setdefault(id, stored)  # a worker may go on to distil it
            self._cluster.note(f"{writer.name} stores the fork {id}")
            return True
        for event in stored:
            after = self._step(life.states[-1], event)
            life.states += [] if isinstance(after, Impossible) else [after]
        self.lines += lines
        life.events += stored
        life.writers += [(writer, self._cluster.loop.time())] * len(stored)
        self._cluster.note(f"{writer and writer.name} stores {' '.join(map(name_of, stored))}")
        return True

    def erase(self):
        at_once(self.delete(LOG))
        self.first_deleted_at = min(self.first_deleted_at, self._cluster.loop.time())
        self.lives.append(Life(len(self.lines), self.lives[0].states[0]))

    def watch(self, id, wake):
        loop, dice, latency = self._cluster.loop, self._cluster.dice, self._cluster.latency
        return super().watch(id, lambda it: loop.call_later(dice.random() * latency * 3, wake, it))


def name_of(logged):
    path, event = tree.unnest(logged)
    event = getattr(event, "event", event)
    about = getattr(event, "call_id", None) or getattr(event, "problem", None)
    about = event.result.call_id if hasattr(event, "result") else about
    return f"{logged.seq}:{'>' * len(path)}{event.type}{f'({about})' if about else ''}"


class FlakyProcess(Process):
    """It has the methods of a `Store`, and no more."""

    def __init__(self, cluster):
        super().__init__(cluster.loop, cluster.clock, cluster.disk, cluster.locks)
        self.cluster, self.name = cluster, f"p{len(cluster.processes)}"

    def may_crash(self, fault):
        if self.is_alive and self.cluster.strikes(fault):
            self.cluster.note(f"{self.name} is dead")
            self.crash()
        self.check_alive()

    async def read(self, id, after=0):
        return await self._visit(self.cluster.disk.read, id, after)

    async def append(self, id, events):
        cluster = self.cluster
        self.check_alive()
        if cluster.strikes("late append"):  # its sender gives up, and it lands all the same
            delay = cluster.dice.random() * 0.2
            cluster.loop.call_later(delay, cluster.disk.write, events, self, id)
            raise StoreError("timed out", transient=True)
        await self._travel()
        self.may_crash("crash before an append")
        is_stored = cluster.disk.write(events, self, id)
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
            if id == LOG and cluster.locks.get(id) is self:  # a sender's claim is no driver's lock
                cluster.state_at_unlock = cluster.disk.state
            await super().unlock(id)

    @property
    def memory(self):
        """It keeps nothing, but it is as hard to reach as the log."""

        async def reach(*_, **__):
            await self._travel()
            return []

        return SimpleNamespace(remember=reach, recall=reach)

    async def _visit(self, method, *arguments, **options):
        await self._travel()
        answer = await method(*arguments, **options)
        await self._travel()
        return answer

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


def _remote(name):
    async def method(self, *arguments, **options):
        return await self._visit(getattr(self.cluster.disk, name), *arguments, **options)

    return method


class IndexedProcess(FlakyProcess):
    """It has the methods of an `IndexedStore` too."""

    list_logs, titles, update_index = map(_remote, ("list_logs", "titles", "update_index"))
    find_work, count_work = map(_remote, ("find_work", "count_work"))
    serve, servers, redact, expire = map(_remote, ("serve", "servers", "redact", "expire"))

    async def save_snapshot(self, id, snapshot, entries, *, base):
        return await self._visit(self.cluster.disk.save_snapshot, id, snapshot, entries, base=base)

    async def load_snapshot(self, id):
        snapshot = await self._visit(self.cluster.disk.load_snapshot, id)
        if snapshot is None or not self.cluster.strikes("damaged snapshot"):
            return snapshot
        damages = [{"data": snapshot.data[:-9]}, {"data": b"{}"}, {"event_id": "of another log"}]
        damages += [{"release": "9.9.9"}, {"seq": snapshot.seq + 1}]
        return evolve(snapshot, **self.cluster.dice.choice(damages))

    async def look_up(self, id, names, *, release, base):
        found = await self._visit(self.cluster.disk.look_up, id, names, release=release, base=base)
        if not self.cluster.strikes("damaged snapshot"):
            return found
        return self.cluster.dice.choice([None, dict.fromkeys(names, "{")])

    def publish(self, id, basis, delta):
        if self.is_alive:
            self.cluster.disk.publish(id, basis, delta)

    def watch_live(self, id, on_delta):
        return self.cluster.disk.watch_live(id, on_delta)
