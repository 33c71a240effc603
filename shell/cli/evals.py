"""`turnfold eval` and `turnfold backtest`: a report, its comparison, and its page."""

import contextlib
import inspect
import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import click
from attrs import frozen

from turnfold.adapters.stores import IndexedStore
from turnfold.adapters.stores.opening import resolve
from turnfold.core.evals.steps import decisions
from turnfold.core.values.owners import NO_WORKER
from turnfold.core.values.problem import Problem
from turnfold.core.views.replay.moments import unfold

from ..agent import Agent
from ..bridge import block
from ..evals import Comparison, Report
from ..evals.backtesting import Backtest, Source
from ..evals.page import page_of
from ..evals.running import shows_progress
from ..logfiles import write_whole
from .common import FILE, F, imported, logging_as_notes, no_such_log, store_option, use_existing


def _output_options(command: F) -> F:
    """Gives the command the keywords of `_Outputs`."""
    for name, metavar, help in (
        ("--html", "FILE.html", "Write a page with the scores and each trial's transcript."),
        ("--against", "FILE.json", "Compare with a saved report, and exit with 1 if it is worse."),
        ("--save", "FILE.json", "Save the report, as a baseline for later."),
    ):
        command = click.option(name, metavar=metavar, type=FILE, help=help)(command)
    return command


@click.command("eval")
@click.argument("function", metavar="MODULE:NAME")
@_output_options
def evaluate(function: str, **files: Path | None) -> None:
    """Call NAME, a function that gives a Report, and print that."""
    outputs = _Outputs.checked(**files)
    if not callable(make_report := imported(function)):
        raise click.UsageError(f"{function} must be a function that gives a Report")
    with _at_work():
        report = make_report()
        report = block(report, shared=False) if inspect.iscoroutine(report) else report
    if not isinstance(report, Report):
        raise click.ClickException(f"{function} gave {type(report).__name__}, and not a Report")
    outputs.deliver(report)


@click.command()
@click.option("--agent", metavar="MODULE:NAME", required=True, help="Today's Agent.")
@store_option
@click.option(
    "--limit", metavar="N", type=click.IntRange(1), help="Only the latest N conversations."
)
@click.option(
    "--trials", metavar="N", type=click.IntRange(1), default=1, help="Ask N times a step."
)
@click.option("--concurrency", metavar="N", type=click.IntRange(1), default=8, show_default=True)
@click.option("--max-cost", metavar="DOLLARS", help="Call no model once this is spent.")
@_output_options
def backtest(
    agent: str,
    store: str,
    limit: int | None,
    trials: int,
    concurrency: int,
    max_cost: str | None,
    **files: Path | None,
) -> None:
    """Ask the agent at each step of its stored conversations. No tool runs, and nothing is stored.

    With --against, it takes the conversations of that report.
    """
    outputs = _Outputs.checked(store, **files)
    if not isinstance(today := imported(agent), Agent):
        raise click.UsageError(f"{agent} is no Agent")

    async def run(opened: IndexedStore) -> Report:
        ids = list(outputs.baseline.cases) if outputs.baseline else await _ids(opened, today, limit)
        test = Backtest(today, trials, None, concurrency, max_cost)
        return await test.of(lambda: _stored(opened, ids), can_read_twice=True)

    with _at_work():
        report = use_existing(store, run, read_only=True)
    outputs.deliver(report)


async def _ids(store: IndexedStore, agent: Agent, limit: int | None) -> list[str]:
    """Those under its name; or else those of the store's only agent, which it is to succeed."""
    if not (logs := await store.list_logs(agent=agent.name, limit=limit)):
        logs = [it for it in await store.list_logs() if it.owner not in (None, NO_WORKER)]
        if len(names := sorted({str(it.agent) for it in logs})) != 1:
            others = f", only those of {', '.join(names)}" if names else ""
            raise click.ClickException(f"the store has no conversation of {agent.name}{others}")
    return [it.id for it in logs[:limit]]


async def _stored(store: IndexedStore, ids: list[str]) -> AsyncIterator[Source]:
    """A conversation in which no model has replied yet has no step to ask."""
    for id in ids:
        if not (events := await store.read(id)):
            raise no_such_log(id)
        if isinstance(moments := unfold(events), Problem) or any(decisions(moments)):
            yield Source(id, list(events))


@contextlib.contextmanager
def _at_work() -> Iterator[None]:
    token = shows_progress.set(True)
    try:
        with logging_as_notes(debug=False):
            yield
    except (TypeError, ValueError) as error:
        raise click.ClickException(str(error)) from error
    finally:
        shows_progress.reset(token)


@frozen
class _Outputs:
    save: Path | None
    html: Path | None
    baseline: Report | None

    @classmethod
    def checked(cls, store: str | None = None, /, **files: Path | None) -> "_Outputs":
        """Raises now, before any money is spent."""
        save, html, against = files["save"], files["html"], files["against"]
        taken = [it for it in (against, store and resolve(store)) if isinstance(it, Path)]
        for path in filter(None, (save, html)):
            if not os.access(path.resolve().parent, os.W_OK):
                raise click.UsageError(f"cannot write to the folder {path.parent}")
            if path.resolve() in map(Path.resolve, taken):
                raise click.UsageError(f"{path} is already in use here: name another file")
            taken.append(path)
        return cls(save, html, Report.load(against) if against else None)

    def deliver(self, report: Report) -> None:
        """What was paid for is saved and shown, even if it cannot be compared."""
        if self.save:
            report.save(self.save)
        click.echo(str(report))
        result: Report | Comparison = report
        try:
            if self.baseline is not None:
                result = report.against(self.baseline)
                click.echo(f"\n{result}")
        except ValueError as error:
            raise click.ClickException(str(error)) from None
        finally:
            if self.html:
                write_whole(self.html, [page_of(result).encode()])
        if result.objection is not None:
            raise click.ClickException(result.objection)
