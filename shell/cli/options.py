"""The options that `run` and `chat` share, and the agent that they describe."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
from attrs import frozen

from turnfold.adapters.executors import ExecutionContext
from turnfold.adapters.stores.opening import resolve

from ..api.agent import Agent
from ..api.getters import Getters
from ..api.logfiles import write_log
from ..api.manual import load_skills
from .common import note, unwrap
from .tool_file import load_tools

F = TypeVar("F", bound=Callable[..., Any])

_FILE = click.Path(dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option(
        "--model",
        "-m",
        metavar="M",
        help="provider:name, local or local:PATH.gguf. [default: $TURNFOLD_MODEL, else local]",
    ),
    click.option("--instructions", metavar="TEXT", default="", help="The system prompt."),
    click.option(
        "--tools",
        metavar="FILE.py",
        type=_FILE,
        multiple=True,
        help="Offer the file's `tools` list, or else its public functions.",
    ),
    click.option(
        "--skills",
        metavar="DIR",
        multiple=True,
        help="Offer a skill, a folder of skills or a .skill zip.",
    ),
    click.option(
        "--mcp",
        metavar="CONFIG.json",
        type=_FILE,
        multiple=True,
        help="Offer the tools of the servers in an mcpServers file.",
    ),
    click.option("--sandbox", is_flag=True, help="Run the commands of skills inside bubblewrap."),
    click.option("--yes", "-y", is_flag=True, help="Approve every tool call without asking."),
    click.option(
        "--store",
        metavar="DB",
        help="Save to a SQLite file or a postgresql:// URL. "
        "[default: $TURNFOLD_STORE, else a file in your data folder]",
    ),
    click.option("--id", metavar="ID", help="Continue this conversation, or start it."),
    click.option(
        "--save-log",
        metavar="FILE.jsonl",
        type=_FILE,
        help="On leaving, write the conversation's events to this file.",
    ),
)


def shared_options(command: F) -> F:
    """Gives the command the keywords of `Options`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@frozen(kw_only=True, repr=False)  # a store's URL may hold a password
class Options:
    model: str | None
    instructions: str
    tools: tuple[Path, ...]
    skills: tuple[str, ...]
    mcp: tuple[Path, ...]
    sandbox: bool
    yes: bool
    store: str | None
    id: str | None
    save_log: Path | None

    def __attrs_post_init__(self) -> None:
        if self.sandbox and not self.skills:
            raise click.UsageError("--sandbox confines only the commands of skills: give --skills")
        if self.id is not None and not (self.id.strip() and self.id.isprintable()):
            raise click.UsageError("--id must be printable text, and not empty")
        if self.save_log and not os.access(self.save_log.resolve().parent, os.W_OK):
            raise click.UsageError(f"--save-log cannot write to the folder {self.save_log.parent}")

    @contextlib.contextmanager
    def agent(self) -> Iterator[Agent]:
        """The agent, for as long as its MCP servers run."""
        from turnfold.adapters import MCPTools, SandboxExecutor

        with contextlib.ExitStack() as servers:
            try:
                agent = Agent(
                    self.model or os.environ.get("TURNFOLD_MODEL", "").strip() or "local",
                    instructions=self.instructions,
                    tools=[
                        [load_tools(file) for file in self.tools],
                        [unwrap(load_skills(folder, skip_broken=True)) for folder in self.skills],
                        [servers.enter_context(MCPTools(file, optional=True)) for file in self.mcp],
                    ],
                    executor=SandboxExecutor() if self.sandbox else None,
                    context=ExecutionContext(needs_approval=not (self.sandbox or self.yes)),
                )
            except (ValueError, TypeError, RuntimeError, ImportError) as error:
                raise click.ClickException(str(error)) from error
            yield agent

    @contextlib.contextmanager
    def saving_log(self, chat: Getters, store: str | None) -> Iterator[None]:
        """Write `--save-log` however the block ends: a failure's log is the one most wanted."""
        place = resolve(store) if store else None
        if self.save_log and isinstance(place, Path) and place.resolve() == self.save_log.resolve():
            raise click.UsageError("--save-log would overwrite the store: name another file")
        try:
            yield
        finally:
            if self.save_log and (events := chat.events()):
                write_log(events, self.save_log)


def warn_of_missing_tools(chat: Getters, agent: Agent) -> None:
    """Tools are code, so the log cannot bring them back: they must be given again."""
    for name in sorted(
        {call.name for call in chat.pending_approvals()} - {*agent._built.toolbox.tools}
    ):
        note(f"warning: a call to {name} awaits approval, but no option gives that tool")
