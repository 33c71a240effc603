"""The commands for workflows: `signal`, and `check`, which tries new code on the open work."""

import contextlib
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

import click

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.adapters.threads import user_threads
from turnfold.core.machine import tree
from turnfold.core.machine.state import Call, State
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import ToolResult, checked_json
from turnfold.core.values.owners import owns
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import WAITS, Run
from turnfold.core.values.results import written
from turnfold.core.views.status import Status

from ..engine.execution import Execution, Failed
from ..engine.registry import BuiltAgent
from ..engine.runtime import Runtime
from ..errors import LoopError
from ..host import Host
from .common import describe, note, one_line, store_option
from .logs import print_table, use_existing
from .temporal_options import temporal_options
from .waits import not_empty, store_input
from .worker import load_agent

_MAY_HAVE_OPEN_WORK: tuple[Status, ...] = (
    "working",
    "awaiting_approval",
    "waiting",
    "paused",
    "failed",
)


@click.command()
@click.argument("id", callback=not_empty)
@click.argument("name", callback=not_empty)
@click.argument("value", metavar="[JSON]", default="null")
@click.option("--key", callback=not_empty, help="A second signal of this name and key is dropped.")
@store_option
@temporal_options
def signal(id: str, name: str, value: str, key: str | None, **place: Any) -> None:
    """Give the workflow of the conversation ID the signal NAME."""
    try:
        data = parse(value)
    except ValueError as error:
        hint = "text needs its quotes, as in '\"dented\"'"
        raise click.UsageError(f"the value is not JSON ({error}); {hint}") from error
    store_input(id, "", lambda chat: chat.signal(name, data, key=key), **place)
    click.echo(f"Signalled {one_line(name)}.")


@click.command()
@click.option(
    "--agent",
    metavar="MODULE:NAME",
    required=True,
    help="An Agent, or a function of id= and store= that gives an AsyncConversation.",
)
@store_option
def check(agent: str, store: str) -> None:
    """List the conversations with open work that this code would break. No tool runs."""
    found = load_agent(agent)
    rows: list[tuple[str, ...]] = []

    async def look(opened: IndexedStore) -> int:
        host, count = Host(found, opened), 0
        for status in _MAY_HAVE_OPEN_WORK:
            for info in await opened.list_logs(agent=host.owners, status=status):
                if (breaks := await _breaks_of(host, info.id)) is not None:
                    rows.extend((one_line(info.id), one_line(it, 400)) for it in breaks)
                    count += 1
        return count

    count = use_existing(store, look, read_only=True)
    if rows:
        print_table(("ID", "PROBLEM"), rows)
        sys.exit(1)
    note(f"This code breaks none of its conversations with open work, of which there are {count}.")


async def _breaks_of(host: Host, id: str) -> list[str] | None:
    """None if the conversation is another agent's, or has no open work."""
    try:
        here = await host.open(id)
    except Exception as error:  # from the user's function
        return [f"it cannot be opened: {type(error).__name__}: {error}"]
    with contextlib.closing(here.session):
        try:
            state = await here.session.refresh()
        except (LoopError, StoreError) as error:
            return [f"it cannot be read: {describe(error)}"]
        if not (state.has_open_work and owns(here.registry.identity, state.owner or "")):
            return None
        return [each async for each in _breaks(here.runner.runtime)]


async def _breaks(runtime: Runtime) -> AsyncIterator[str]:
    root, registry = runtime.state, runtime.registry
    for path, state in tree.walk(root):
        for call in state.own_calls():
            maker = registry.at_path(root, path, call)
            if isinstance(maker, BuiltAgent):
                for change in _changes_to(call, state, maker):
                    yield f"{written(call.request)} {change}"
        agent, turn = registry.at_path(root, path), state.turn
        if isinstance(agent, Problem):
            if not path:  # or else it is told of the call that the child serves
                yield agent.message
        elif turn is not None and turn.run is not None and turn.step.answer is None:
            problem = await user_threads.run(_replay, agent, turn.run, runtime)
            has_failed_so = turn.halted and problem and turn.halted.kind == problem.kind
            if problem and not (has_failed_so and problem.kind == "program_error"):
                yield str(problem)


def _changes_to(call: Call, state: State, agent: BuiltAgent) -> Iterator[str]:
    request = call.request
    if call.status in ("finished", "denied") or (state.config.program and request.name in WAITS):
        return
    if (tool := agent.tools.get(request.name)) is None:
        if state.tool_of(call) is not None and agent.config.tool(request.name) is None:
            yield "waits, and its tool is gone"
    elif call.status in ("awaiting", "cleared") and checked_json(request) is not None:
        try:
            now = tool.check(request)
        except Exception as error:  # from a validator of the user's
            now = ToolResult(request.id, f"{type(error).__name__}: {error}")
        if isinstance(now, ToolResult):
            yield f"waits, and its tool takes other arguments now. {now.content}"
        elif parse(now) != request.checked_arguments:
            yield f"waits, and would now get {now}"


def _replay(agent: BuiltAgent, run: Run, runtime: Runtime) -> Problem | None:
    """An exception counts only up to where the run had got, as a later outcome may deserve one."""
    if agent.program is None:
        return Problem("diverged", "its agent is no longer a program")
    seen = copy_with(run, outcomes=run.outcomes[: max(run.seen, 0)])
    values = runtime.state.setup.values
    execution = Execution(agent.program, seen, runtime.for_user(), hides_errors=agent.hides_errors)
    with contextlib.closing(execution):
        if isinstance(end := execution.step(seen, agent.tools, values).end, Failed):
            return end.problem
        end = execution.step(run, agent.tools, values).end
        return end.problem if isinstance(end, Failed) and end.problem.kind == "diverged" else None
