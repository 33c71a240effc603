"""Ways to read the notes of a run."""

from collections import Counter

from returns.result import Success

from turnfold.core.log.redaction import overwritten
from turnfold.core.machine import tree

from ..agents import SERIAL


def unwrapped(logged):
    """A child's event, or a speech's, as its own conversation has it."""
    return tree.unnest(logged.event if logged.type == "group_step" else logged)[1]


def steps_of(life):
    """Each event of a conversation as `(seq, path, event)`, where a child's is unwrapped."""
    return [(logged.seq, *tree.unnest(logged)) for logged in life.events]


def request_for(cluster, reply):
    """What the model had been asked. A guard may have taken away the words that tell."""
    serial = SERIAL.search(reply.message.text)
    return cluster.requests[int(serial[1])] if serial else None


def of_type(events, *types):
    return [event for event in events if event.type in types]


def repeats(items, what):
    return (f"{item} {what} {times} times" for item, times in Counter(items).items() if times > 1)


def successes(application, *kinds):
    """The calls that succeeded, in a process that lived to hear it, and what each gave."""
    for act in application.acts:
        is_told = act.kind in kinds and act.was_heard and not act.task.exception()
        if is_told and isinstance(result := act.task.result(), Success):
            yield act, result.unwrap()


def life_of(cluster, effect):
    """An idempotency key begins with the id of the reply that made the call. None for a fork's."""
    id = effect.key.partition("-")[0]
    lives = (it for it in cluster.disk.lives if any(event.id == id for event in it.events))
    return next(lives, None)


def is_within_one_life(cluster, act):
    """Whether no log had been deleted by the time that it ended, so that a call id is one call."""
    return act.ended_at < cluster.disk.first_deleted_at


def is_as_written(seen, life, start=0, stop=None):
    """Whether these are the log's events, but for text that a guard has since had overwritten."""
    written = life.events[start:stop]
    if seen == written:
        return True
    refused = {event.id for event in overwritten(life.events, life.events)}
    pairs = zip(seen, written, strict=False)
    return len(seen) == len(written) and all(
        a == b or (a.id == b.id and b.id in refused) for a, b in pairs
    )
