"""Finding the log that a command is about: a JSON Lines file, or an id in a store."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import click
from click.core import ParameterSource

from turnfold.adapters.stores import IndexedStore
from turnfold.adapters.stores.opening import open_store, resolve
from turnfold.core.values.events import Event
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import Moment, out_of_range, unfold

from ..api.logfiles import read_log
from ..errors import LoopError, loop_error, unwrap

T = TypeVar("T")

at_option = click.option(
    "--at", type=int, metavar="SEQ", help="The event to stop at. [default: the last]"
)


def is_store_named() -> bool:
    return click.get_current_context().get_parameter_source("store") is ParameterSource.COMMANDLINE


def is_file(source: str) -> bool:
    """An id can look like anything, so naming a store settles a doubt in its favour."""
    signs = (
        source.lower().endswith(".jsonl"),
        os.path.exists(source) and not os.path.isdir(source),
    )
    return all(signs) if is_store_named() else any(signs)


def exists(store: str) -> bool:
    """Opening a SQLite store that is not there would make one."""
    place = resolve(store)
    return not isinstance(place, Path) or (place.exists() and place.stat().st_size > 0)


def use_store(store: str | None, work: Callable[[IndexedStore], Awaitable[T]]) -> T:
    async def run() -> T:
        with closing(open_store(store)) as opened:
            return await work(opened)

    return asyncio.run(run())


def use_existing(store: str, work: Callable[[IndexedStore], Awaitable[T]]) -> T:
    if not exists(store):
        raise LoopError("invalid_input", f"there is no store at {resolve(store)}")
    return use_store(store, work)


def no_such_log(id: str) -> LoopError:
    return LoopError("invalid_input", f"the store has no log {id!r}; `turnfold list` shows its ids")


def read_source(source: str, store: str) -> Sequence[Event]:
    if is_file(source):
        if events := unwrap(read_log(source)):
            return events
        raise LoopError("invalid_input", f"{source} holds no events")
    if stored := use_existing(store, lambda opened: opened.read(source)):
        return stored
    raise no_such_log(source)


def moments_until(events: Sequence[Event], at: int | None = None) -> list[Moment]:
    moments = (at is not None and out_of_range(events, at)) or unfold(events[:at])
    if isinstance(moments, Problem):
        raise loop_error(moments)
    return moments


def refuse_to_overwrite(output: str, source: str, store: str) -> None:
    for precious in (source, resolve(store)):
        if (
            os.path.isfile(output)
            and os.path.exists(precious)
            and os.path.samefile(output, precious)
        ):
            raise click.UsageError(f"writing {output} would overwrite a log; choose another name")
