"""Copying logs and remembered facts from one store to another."""

from collections.abc import Sequence
from contextlib import ExitStack
from operator import methodcaller
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from turnfold.core.log.redaction import first_kept_out
from turnfold.core.values.events import Event, Redacted

from . import Store, StoreError, memory_of
from .indexes import IndexedMemory, read_facts
from .opening import Location, lease, open_unmigrated, resolve

_BATCH = 1000


class Copied(NamedTuple):
    """What the target gained."""

    logs: int
    events: int
    facts: int
    unchanged: int  # logs that it had in full already


async def copy_store(source: Location | Store, target: Location | Store) -> Copied:
    """Add to `target` whatever it lacks, so that a copy may be repeated or continued.

    A log that was redacted since is copied afresh. One that differs in any other way is left as it
    is, and so are its facts. All the rest is copied, and then a `StoreError` names those logs.
    """
    with ExitStack() as leases:
        if isinstance(source, str | PathLike) and isinstance(place := resolve(source), Path):
            # To open a file that is missing or empty would make a store of it.
            if not (place.exists() and place.stat().st_size):
                raise StoreError(f"there is no store at {place}")
            source = leases.enter_context(open_unmigrated(str(place)))
        origin, release = lease(source)
        leases.callback(release)
        destination, release = lease(target)
        leases.callback(release)
        return await _copy(origin, destination)


async def _copy(source: Store, target: Store) -> Copied:
    logs = reversed(await source.list_logs())
    await target.list_logs(user_id="")  # a target that cannot be used fails, even with no logs
    added = {log.id: await _copy_log(log.id, source, target) for log in logs}
    diverged = {id for id, count in added.items() if count is None}
    counts = [count for count in added.values() if count is not None]
    facts = await _copy_facts(source, target, skipping=diverged)
    if diverged:
        names = ", ".join(map(repr, sorted(diverged)[:10])) + (", ..." * (len(diverged) > 10))
        raise StoreError(
            f"the target holds different events for {len(diverged)} of the logs, which were left "
            f"as they are: {names}. Everything else was copied"
        )
    return Copied(len(counts) - counts.count(0), sum(counts), facts, counts.count(0))


async def _copy_log(id: str, source: Store, target: Store) -> int | None:
    """How many events were added, or None if neither log is the start of the other."""
    events, present = await source.read(id), await target.read(id)
    if present and _has_been_rewritten(events, present):
        await target.delete(id)
        present = ()
    if any(ours != theirs for ours, theirs in zip(events, present, strict=False)):
        return None
    for start in range(len(present), len(events), _BATCH):
        if not await target.append(id, events[start : start + _BATCH]):
            raise StoreError(f"the log {id!r} changed in the target during the copy; copy again")
    return max(len(events) - len(present), 0)


def _has_been_rewritten(events: Sequence[Event], copied: Sequence[Event]) -> bool:
    """Whether it is the same log, from which text has been taken out since it was copied."""
    news = events[len(copied) :]
    is_same = all(ours.id == theirs.id for ours, theirs in zip(events, copied, strict=False))
    is_redacted = any(isinstance(each, Redacted) for each in news)
    return is_same and (is_redacted or first_kept_out(news) is not None)


async def _copy_facts(source: Store, target: Store, skipping: set[str]) -> int:
    ours, theirs = memory_of(source), memory_of(target)
    if not isinstance(ours, IndexedMemory) or not (facts := await ours.database.read(read_facts)):
        return 0
    if not isinstance(theirs, IndexedMemory):
        raise StoreError("the logs were copied, but the target cannot take remembered facts")
    present = {(it.conversation_id, it.digest) for it in await theirs.database.read(read_facts)}
    missing = [
        fact
        for fact in facts
        if fact.conversation_id not in skipping
        and (fact.conversation_id, fact.digest) not in present
    ]
    for start in range(0, len(missing), _BATCH):
        await theirs.database.write(methodcaller("add_memories", missing[start : start + _BATCH]))
    return len(missing)
