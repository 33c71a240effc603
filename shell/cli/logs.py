"""The commands that list, read, replay, fork and delete logs."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click

from turnfold.core.formats.codec import encode_event
from turnfold.core.machine.decider import decide
from turnfold.core.machine.state import State
from turnfold.core.values.jsontext import clean, dump
from turnfold.core.views.replay import narration
from turnfold.core.views.replay.entries import Entry
from turnfold.core.views.replay.moments import Moment, out_of_range, request_at, request_body
from turnfold.core.views.replay.transcript import total_cost, transcript

from ..api.logfiles import write_log
from ..engine.clock import current_clock
from ..engine.forking import fork_log
from ..errors import loop_error, unwrap
from ..terminal_text import safe
from . import sources
from .common import one_line, store_option
from .sources import at_option, moments_until, read_source

_COLOURS = {"user": "blue", "model": "magenta", "tool": "green", "wait": "yellow", "bad": "red"}
_BRIEF_CHARS = 80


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
        text = safe(narration.brief(" ".join(entry.text.split()), _BRIEF_CHARS))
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
            f"due in {narration.duration(max(timer.due_at - state.at, 0))}: {timer.message.text}",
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
    parent = clean(Path(source).name if sources.is_file(source) else source)
    id = new_id or current_clock.get().token()
    target = store if output is None else None
    forked = sources.use_store(target, lambda it: fork_log(events, len(events), parent, it, id))
    if output is not None:
        write_log(forked, output)
    click.echo(one_line(output or id))


@click.command()
@click.argument("id")
@store_option
def delete(id: str, store: str) -> None:
    """Delete a conversation or a group, and all that was remembered from it."""
    if not sources.use_existing(store, lambda opened: opened.delete(id)):
        raise sources.no_such_log(id)
    click.echo(f"Deleted {one_line(id)}.")
