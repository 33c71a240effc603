"""A disk with many logs, which are redacted and expire while others write to them."""

import re

from turnfold.adapters.stores import Batch
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import State, decode_event, encode_event
from turnfold.core.machine import reducer

from ..store import at_once, name_of

CARD = re.compile(r"CARD\d+\.")


def is_ticket(event):
    """Any other input is the notice of a background call."""
    return event.type == "input_queued" and not event.call_id


class Log:
    """One log that has had its id, from its first event until it expires."""

    def __init__(self, id):
        self.id, self.app, self.is_expired = id, None, False
        # Each event as it was written, by whom, when, and how many the disk had taken before it.
        self.events, self.writers, self.times, self.places = [], [], [], []
        self.stored, self.state = [], State()  # as the store has them now, or last had
        self.redactions = {}  # the `seq` at which each card went

    def taken_back(self):
        """The text of a message that has been rewound, if none has been sent since."""
        said = [it for it in self.events if is_ticket(it) or it.type == "rewound"]
        return said[-2].message.text if said and said[-1].type == "rewound" else None


class SharedDisk(MemoryStore):
    state = None  # it has no one log

    def __init__(self, cluster):
        super().__init__()
        self._cluster, self.lines, self.logs = cluster, [], []

    def current(self, id):
        return next((it for it in reversed(self.logs) if it.id == id), Log(id))

    def state_of(self, id):
        return State() if (log := self.current(id)).is_expired else log.state

    def log_with(self, card):
        return next(it for it in self.logs if card in repr(it.events))

    def write(self, events, writer, id):
        read_back = [decode_event(encode_event(event)).unwrap() for event in events]
        batch = Batch(read_back, follows=events.follows, status=events.status)
        if is_stored := at_once(self.append(id, batch)):
            self._note(id, read_back, writer)
        return is_stored

    def _note(self, id, events, writer):
        if events[0].seq == 1:
            self.logs.append(Log(id))
        log = self.current(id)
        log.app, log.stored = log.app or writer.app, at_once(self.read(id))
        log.events += events
        log.writers += [writer] * len(events)
        log.times += [self._cluster.loop.time()] * len(events)
        log.places += range(len(self.lines), len(self.lines) + len(events))
        self.lines += map(encode_event, events)
        log.state = reducer.fold(reducer.step, log.state, events).value_or(log.state)
        who = writer.name if writer else "the store"
        self._cluster.note(f"{who} stores in {id}: {' '.join(map(name_of, events))}")

    # Each of these commits what was judged a moment ago, so that others can get in between.

    async def _rewrite(self, id, events, rewrite):
        await self._cluster.delay(0.3)
        before = set(CARD.findall(repr(self.current(id).stored)))
        if is_stored := await super()._rewrite(id, events, rewrite):
            self._note(id, events, None)
            log = self.current(id)
            gone = before - set(CARD.findall(repr(log.stored)))
            log.redactions |= dict.fromkeys(gone, events[-1].seq)
            log.state = reducer.fold(reducer.step, State(), log.stored).value_or(log.state)
        return is_stored

    async def _remove(self, work):
        await self._cluster.delay(1)
        for id in (ids := await super()._remove(work)):
            self.current(id).is_expired = True
            self._cluster.note(f"{id} expires")
        return ids
