"""The commands that list, read, replay, fork, copy, redact and delete logs."""

import asyncio
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from turnfold.adapters.stores import IndexedStore, LogInfo
from turnfold.adapters.stores.copying import copy_store
from turnfold.adapters.stores.opening import resolve
from turnfold.core import Event, State, decide, encode_event, request_at, request_body
from turnfold.core.kinds import CONVERSATION
from turnfold.core.values.jsontext import clean, dump
from turnfold.core.values.results import duration
from turnfold.core.views.replay import narration
from turnfold.core.views.replay.moments import (
    Moment,
    out_of_range,
    unfold,
)
from turnfold.core.views.replay.narration import counted
from turnfold.core.views.replay.transcript import Entry, total_cost, transcript
from turnfold.core.views.status import Status

from ..errors import LoopError, loop_error, or_raise, unwrap
from ..inspector import page
from ..logfiles import read_log, write_log, write_whole
from ..session import Session
from ..terminal_text import one_line, safe, table
from .common import (
    exists,
    is_store_named,
    no_such_log,
    note,
    store_option,
    use_existing,
    use_store,
)

_COLOURS = {"user": "blue", "model": "magenta", "tool": "green", "wait": "yellow", "bad": "red"}
_BRIEF_CHARS = 80
_TITLE_CHARS = 50
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

at_option = click.option(
    "--at", type=int, metavar="SEQ", help="The event to stop at. [default: the last]"
)


def is_file(source: str) -> bool:
    """An id can look like anything, so naming a store settles a doubt in its favour."""
    signs = (
        source.lower().endswith(".jsonl"),
        os.path.exists(source) and not os.path.isdir(source),
    )
    return all(signs) if is_store_named() else any(signs)


def read_source(source: str, store: str) -> Sequence[Event]:
    if is_file(source):
        if events := unwrap(read_log(source)):
            return events
        raise LoopError("invalid_input", f"{source} holds no events")
    if stored := use_existing(store, lambda opened: opened.read(source)):
        return stored
    raise no_such_log(source)


def moments_until(events: Sequence[Event], at: int | None = None) -> list[Moment]:
    return or_raise((at is not None and out_of_range(events, at)) or unfold(events[:at]))


def refuse_to_overwrite(output: str, source: str, store: str) -> None:
    for precious in (source, resolve(store)):
        if (
            os.path.isfile(output)
            and os.path.exists(precious)
            and os.path.samefile(output, precious)
        ):
            raise click.UsageError(f"writing {output} would overwrite a log; choose another name")


@click.command()
@click.argument("source")
@store_option
def log(source: str, store: str) -> None:
    """Print the events of SOURCE, a .jsonl file or an id, as JSON Lines."""
    _print_exactly(f"{encode_event(event)}\n".encode() for event in read_source(source, store))


def _print_exactly(chunks: Iterable[bytes]) -> None:
    """Byte for byte, whatever the locale; but a terminal gets nothing that it would act on."""
    if sys.stdout.isatty():
        for chunk in chunks:
            click.echo(safe(chunk.decode().removesuffix("\n")))
    else:
        sys.stdout.buffer.writelines(chunks)


@click.command()
@click.argument("source")
@click.option("--from", "start", type=int, metavar="SEQ", help="The event to start at.")
@at_option
@click.option("--brief", is_flag=True, help="One short line for each entry.")
@store_option
def show(source: str, start: int | None, at: int | None, brief: bool, store: str) -> None:
    """Print SOURCE, a .jsonl file or an id, as a transcript. Each entry has its event's SEQ."""
    events = read_source(source, store)
    moments, start = moments_until(events, at), 1 if start is None else start
    if problem := out_of_range(events, start):
        raise loop_error(problem)
    if start > len(moments):
        raise click.UsageError(f"--from {start} is after --at {at}")
    width = len(str(len(moments)))
    for entry in transcript(moments):
        if entry.seq >= start:
            click.echo(f"{entry.seq:>{width}}  {_told(entry, width + 2, brief)}")
    if cost := total_cost(moments[start - 1 :]):
        click.echo(f"{'':{width}}  {click.style('total', bold=True)}: {cost}")


def _told(entry: Entry, margin: int, is_brief: bool) -> str:
    nesting = "| " * len(entry.path)
    label = click.style(one_line(entry.label), fg=_COLOURS.get(entry.tone), bold=True)
    details = [entry.about] if entry.needs_about else []
    details += [] if entry.cost is None else [narration.dollars(entry.cost)]
    if details:
        label += click.style(f" [{one_line(', '.join(details))}]", dim=True)
    if is_brief:
        text = one_line(entry.text, _BRIEF_CHARS)
    else:  # further lines are indented, so that no text can pass for an entry
        text = f"\n{'':{margin}}{nesting}  ".join(safe(entry.text).splitlines())
    line = f"{label}: {text}" if text else label
    return nesting + (f"({line})" if entry.style == "note" else line)


@click.command()
@click.argument("source")
@at_option
@click.option("--request", is_flag=True, help="Print the exact body of the request instead.")
@store_option
def replay(source: str, at: int | None, request: bool, store: str) -> None:
    """Fold SOURCE, a .jsonl file or an id, and print its state and what would happen next."""
    events = read_source(source, store)
    if request:
        found = request_at(events, len(events) if at is None else at)
        _print_exactly([request_body(unwrap(found.alt(loop_error)))])
        return
    for name, value in _state(moments_until(events, at), len(events)):
        click.echo(f"{name + ':':<10}{one_line(value)}")


def _state(moments: Sequence[Moment], length: int) -> Iterator[tuple[str, str]]:
    moment = moments[-1]
    state, group, usage = moment.root, moment.group, narration.usage_of(moment)
    yield "event", f"{moment.seq} of {length} ({moment.event.type})"
    if group is None:
        yield "agent", state.setup.agent or "none"
        yield "messages", f"{len(state.messages)}, and {len(state.inbox)} queued"
        yield "turns", f"{state.analytics.turn_count} answered"
        yield "state", state.setup.values.text
        yield "metadata", state.setup.metadata.text
    else:
        yield "topic", group.topic
        yield "speaker", group.episode.speaker if group.episode else "none"
        yield "lines", f"{len(group.history)}, of {len(group.full_history)} in all"
    yield "tokens", f"{usage.input_tokens} in, {usage.output_tokens} out"
    if cost := total_cost(moments):
        yield "cost", cost
    yield from _waits(state)
    command = decide(state)
    yield "next", f"{type(command).__name__}: {narration.meaning(command)}"


def _waits(state: State) -> Iterator[tuple[str, str]]:
    running = (call.request for call in state.background.values() if call.status == "running")
    lists = {
        "pending": state.pending_approvals,
        "deferred": state.deferred_calls,
        "running": running,
    }
    for name, calls in lists.items():
        for call in calls:
            yield name, f"{call.id} {call.name} {call.arguments_json}"
            if call.checked_arguments != call.arguments:
                yield "  gets", dump(call.checked_arguments)
    for timer in state.timers:
        yield (
            "timer",
            f"due in {duration(max(timer.due_at - state.at, 0))}: {timer.message.text}",
        )


@click.command()
@click.argument("source")
@at_option
@click.option("--id", "new_id", metavar="ID", help="The fork's id. [default: a random one]")
@click.option("-o", "--output", metavar="FILE.jsonl", help="Write a new file, not to the store.")
@store_option
def fork(source: str, at: int | None, new_id: str | None, output: str | None, store: str) -> None:
    """Copy SOURCE, a .jsonl file or an id, up to an event, and print the copy's id.

    Unfinished calls are closed, and no approval or queued message is inherited.
    """
    if new_id is not None and (output is not None or not new_id):
        raise click.UsageError("--id must not be empty, and a file from --output has no id")
    if output is not None and os.path.isfile(output):
        raise click.UsageError(f"{output} exists; a fork never overwrites anything")
    events = [moment.logged for moment in moments_until(read_source(source, store), at)]
    parent = clean(Path(source).name if is_file(source) else source)

    async def work(opened: IndexedStore) -> str:
        with closing(Session(CONVERSATION, new_id, opened)) as session:
            forked = await session.begin_as_fork(events, parent)
        if output is not None:
            write_log(forked, output)
        return output or session.id

    click.echo(one_line(use_store(store if output is None else None, work)))


@click.command()
@click.argument("id")
@store_option
def delete(id: str, store: str) -> None:
    """Delete a conversation or a group, and all that was remembered from it."""
    if not use_existing(store, lambda opened: opened.delete(id)):
        raise no_such_log(id)
    click.echo(f"Deleted {one_line(id)}.")


@click.command()
@click.argument("id")
@click.argument("pattern")
@click.option(
    "--with",
    "stand_in",
    default="[redacted]",
    metavar="TEXT",
    show_default=True,
    help="What takes its place.",
)
@store_option
def redact(id: str, pattern: str, stand_in: str, store: str) -> None:
    """Replace each match of PATTERN, a regular expression, in a log and all that was made from it.

    It cannot be undone. Forks are other logs.
    """
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise click.UsageError(f"PATTERN is no regular expression: {error}") from None

    async def work(opened: IndexedStore) -> int:
        count = await opened.redact(id, partial(compiled.sub, lambda it: it[0] and stand_in))
        if not (count or await opened.read(id)):
            raise no_such_log(id)
        return count

    click.echo(f"Changed {counted(use_existing(store, work), 'text')} in {one_line(id)}.")


def _ago(_: click.Context, option: click.Parameter, age: str | None) -> datetime | None:
    if age is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,5})\s*([smhdw])", age.strip())):
        raise click.UsageError(f"{option.opts[0]} is a number and s, m, h, d or w, such as 90d")
    return datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: int(found[1])})


@click.command()
@click.option(
    "--older-than",
    "before",
    required=True,
    metavar="AGE",
    callback=_ago,
    help="Such as 90d or 12h.",
)
@click.option("--dry-run", is_flag=True, help="Only count them.")
@store_option
def expire(before: datetime, dry_run: bool, store: str) -> None:
    """Delete the logs that have not changed for so long.

    Those with open work or a timer stay, and so do remembered facts.
    """
    count = use_existing(store, lambda it: it.expire(before, dry_run=dry_run), read_only=dry_run)
    click.echo(f"{'Would delete' if dry_run else 'Deleted'} {counted(count, 'log')}.")


@click.command("list")
@click.option("--user", "user_id", metavar="ID", help="Only this user's conversations.")
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("--status", type=click.Choice(get_args(Status)), help="Only those in this state.")
@click.option("--text", metavar="WORDS", help="Only those in which all these words were said.")
@click.option("--tool", metavar="NAME", help="Only those in which this tool was called.")
@click.option("--since", metavar="AGE", callback=_ago, help="Only those changed within, say, 7d.")
@click.option("--limit", type=click.IntRange(1, 2**62), metavar="N", help="Only the latest N.")
@store_option
def list_logs(store: str, **filters: Any) -> None:
    """List the conversations and groups in a store, the most recently changed first."""

    async def rows(opened: IndexedStore) -> list[tuple[str, ...]]:
        logs = await opened.list_logs(**filters)
        titles = await opened.titles([each.id for each in logs])
        return [_row(each, titles.get(each.id, "")) for each in logs]

    if found := (is_store_named() or exists(store)) and use_existing(store, rows):
        headings = "ID", "KIND", "USER", "EVENTS", "UPDATED (UTC)", "STATUS", "DUE (UTC)"
        click.echo(table((*headings, "AGENT", "FIRST WORDS"), found))
    else:
        note(f"There are no conversations{' that match' if any(filters.values()) else ''}.")


def _row(info: LogInfo, title: str) -> tuple[str, ...]:
    who = one_line(info.id), info.kind, one_line(info.user_id or "-")
    state = str(info.length), _time(info.updated_at), info.status or "-", _time(info.due_at)
    return *who, *state, one_line(info.agent or "-"), one_line(title, _TITLE_CHARS)


def _time(at: int | None) -> str:
    if at is None:
        return "-"
    try:
        return f"{datetime.fromtimestamp(at // 1000, UTC):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # a forked file may hold any number
        return str(at)


@click.command()
@click.argument("source", metavar="FROM")
@click.argument("target", metavar="TO")
def copy(source: str, target: str) -> None:
    """Copy conversations, groups and memory from one store to another.

    Each is a SQLite file or a postgresql:// URL. FROM's logs stay as they are, and TO gains only
    what it lacks, so a copy can be repeated or continued.
    """
    copied = asyncio.run(copy_store(source, target))
    click.echo(
        f"Copied {counted(copied.logs, 'log')} ({counted(copied.events, 'event')}) "
        f"and {counted(copied.facts, 'fact')}; {counted(copied.unchanged, 'log')} needed no change."
    )


@click.command()
@click.argument("source")
@click.option("-o", "--output", metavar="FILE.html", required=True, help="The page to write.")
@store_option
def inspect(source: str, output: str, store: str) -> None:
    """Write one offline page that steps through SOURCE, a .jsonl file or an id.

    It shows the transcript, the state, the decision and the request at each event.
    """
    refuse_to_overwrite(output, source, store)
    moments = moments_until(read_source(source, store))
    title = Path(source).name if is_file(source) else source
    write_whole(Path(output), [page(moments, title).encode()])
    note(f"Wrote {output}. Open it in a browser.")
