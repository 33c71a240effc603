"""The options that describe an agent, for every command that makes one."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import click
from attrs import frozen

from turnfold.adapters.executors import ExecutionContext
from turnfold.adapters.models.local.recipes import RECIPES
from turnfold.adapters.tools.workspace import workspace_tools
from turnfold.core.context.compaction import WINDOW_SHARE

from ..api.agent import Agent, Compaction
from ..api.manual import load_skills
from ..errors import unwrap
from .tool_file import load_tools
from .workspace import project_instructions

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)

_ASSUMED_WINDOW, _ASSUMED_LOCAL_WINDOW, _SMALLEST_WINDOW = 128_000, 8_192, 1_000  # tokens
_ITERATIONS, _WORKSPACE_ITERATIONS = 25, 500
_WORKSPACE_TIMEOUT = 600  # seconds for a command: enough for a build or a test suite


def _tokens(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,9})([km]?)", re.sub("[,_]", "", text.strip().lower()))
    count = int(found[1]) * {"": 1, "k": 1_000, "m": 1_000_000}[found[2]] if found else 0
    if count < _SMALLEST_WINDOW:
        raise click.BadParameter(f"give {_SMALLEST_WINDOW} tokens or more, as in 32768 or 200k")
    return count


_OPTIONS = (
    click.option(
        "--model",
        "-m",
        metavar="M",
        help="provider:name, local or local:PATH.gguf. [default: $TURNFOLD_MODEL, else local]",
    ),
    click.option("--instructions", metavar="TEXT", default="", help="The system prompt."),
    click.option(
        "--workspace",
        metavar="DIR",
        type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
        help="Offer tools to read, edit and run commands in this folder, and read its AGENTS.md.",
    ),
    click.option(
        "--tools",
        metavar="FILE.py",
        type=FILE,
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
        type=FILE,
        multiple=True,
        help="Offer the tools of the servers in an mcpServers file.",
    ),
    click.option(
        "--sandbox",
        is_flag=True,
        help="Run the commands of the workspace and of skills inside bubblewrap, without asking.",
    ),
    click.option(
        "--context",
        metavar="TOKENS",
        callback=_tokens,
        help="The model's context window, as in 200k. The history is summarised to fit. "
        "[default: 128k, or a local model's own; less if an overflow shows it]",
    ),
    click.option(
        "--max-iterations",
        metavar="N",
        type=click.IntRange(min=1),
        help="The most model calls in one turn. "
        f"[default: {_ITERATIONS}, or {_WORKSPACE_ITERATIONS} with --workspace]",
    ),
)


def agent_options(command: F) -> F:
    """Gives the command the keywords of `AgentOptions`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@frozen(kw_only=True, repr=False)
class AgentOptions:
    model: str | None
    instructions: str
    workspace: Path | None
    tools: tuple[Path, ...]
    skills: tuple[str, ...]
    mcp: tuple[Path, ...]
    sandbox: bool
    context: int | None
    max_iterations: int | None

    def __attrs_post_init__(self) -> None:
        if self.sandbox and not (self.skills or self.workspace):
            raise click.UsageError("--sandbox confines only commands: give --skills or --workspace")

    @property
    def model_name(self) -> str:
        return self.model or os.environ.get("TURNFOLD_MODEL", "").strip() or "local"

    @property
    def folder(self) -> Path:
        """Where commands and file tools work."""
        return self.workspace or Path.cwd().resolve()

    @property
    def window(self) -> int:
        """The model's context window in tokens, until an overflow shows that it is less."""
        provider, _, name = self.model_name.partition(":")
        if self.context or provider != "local":
            return self.context or _ASSUMED_WINDOW
        return RECIPES[name].context_tokens if name in RECIPES else _ASSUMED_LOCAL_WINDOW

    def compaction(self) -> Compaction:
        # One turn may fill the window, so no earlier turn is exempt from a summary.
        return Compaction(max_tokens=int(self.window * WINDOW_SHARE), keep_recent=0)

    @contextlib.contextmanager
    def agent(self, *, asks: bool = True) -> Iterator[Agent]:
        """The agent, for as long as its MCP servers run.

        If it `asks`, commands and file writes outside the sandbox need approval.
        """
        from turnfold.adapters import MCPTools, SandboxExecutor

        context = self._execution_context(needs_approval=asks and not self.sandbox)
        project = project_instructions(self.workspace) if self.workspace else ""
        iterations = _WORKSPACE_ITERATIONS if self.workspace else _ITERATIONS
        with contextlib.ExitStack() as servers:
            with explaining_mistakes():
                agent = Agent(
                    self.model_name,
                    instructions="\n\n".join(filter(None, (self.instructions, project))),
                    tools=[
                        workspace_tools(context) if self.workspace else [],
                        [load_tools(file) for file in self.tools],
                        [unwrap(load_skills(folder, skip_broken=True)) for folder in self.skills],
                        [servers.enter_context(MCPTools(file, optional=True)) for file in self.mcp],
                    ],
                    max_iterations=self.max_iterations or iterations,
                    executor=SandboxExecutor() if self.sandbox else None,
                    context=context,
                )
            yield agent

    def _execution_context(self, needs_approval: bool) -> ExecutionContext:
        if self.workspace is None:
            return ExecutionContext(needs_approval=needs_approval)
        return ExecutionContext(
            working_directory=self.workspace,
            timeout=_WORKSPACE_TIMEOUT,
            needs_approval=needs_approval,
        )


@contextlib.contextmanager
def explaining_mistakes() -> Iterator[None]:
    """Around the making of an agent, which raises for a bad model, tool or executor."""
    try:
        yield
    except (ValueError, TypeError, RuntimeError, ImportError) as error:
        raise click.ClickException(str(error)) from error
