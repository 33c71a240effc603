"""For tests of watchers: a store of a user's own, and a reader of what `watch` yields."""

import contextlib

from turnfold import Delta
from turnfold.adapters import Store, open_store


class ReleasedStore:
    """It has only the methods of a plain `Store`."""

    def __init__(self):
        inner = open_store(None)
        for name in vars(Store):
            if not name.startswith("_"):
                setattr(self, name, getattr(inner, name))


async def watch_turn(chat, after=0):
    """Until a turn ends: deltas as `type:text`, and the types of the events about replies."""
    seen = []
    async with contextlib.aclosing(chat.watch(after)) as items:
        async for item in items:
            if isinstance(item, Delta):
                seen.append(f"{item.type}:{item.text}")
            elif item.type == "turn_ended":
                return seen
            elif item.type in ("model_replied", "model_failed", "nudged", "answered"):
                seen.append(item.type)
    return seen
