"""The options that describe an agent, for every command that makes one."""

import contextlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import click
from attrs import frozen

from turnfold.adapters.executors import ExecutionContext
from turnfold.adapters.models.local.recipes import RECIPES
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.adapters.tools.workspace import files, workspace_tools
from turnfold.adapters.tools.workspace.files import Refused, Unfit, Workspace
from turnfold.core.context.compaction import WINDOW_SHARE
from turnfold.core.values import text as saved_text

from ..agent import Agent, Compaction
from ..errors import unwrap
from ..run_loop import load_skills

# `--tools FILE.py`: a Python file as a list of tools.


def load_tools(path: Path) -> list[object]:
    """The file's `tools` list if it has one, or else the public functions that it defines."""
    data = path.read_bytes()
    try:
        tools = _tools_of(_execute(path, data))
        Toolbox([each for each in tools if inspect.isroutine(each)])  # blame this file
    except (Exception, SystemExit) as error:
        raise click.ClickException(_explain(path, error)) from error
    if not tools:
        raise click.ClickException(f"{path} has no tools: define a function, or a `tools` list")
    return tools


def _execute(path: Path, data: bytes) -> ModuleType:
    try:
        source = decode_source(data)
    except (SyntaxError, UnicodeError):  # saved as UTF-16 or Windows-1252
        source = saved_text.decode(data)
    # Registered so that annotations resolve, under a name that shadows no real module.
    module = ModuleType(f"_turnfold_tools_{len(sys.modules)}")
    module.__file__ = str(path.absolute())
    sys.modules[module.__name__] = module
    sys.path.append(str(path.resolve().parent))  # it may import its neighbours
    exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module


def _tools_of(module: ModuleType) -> list[object]:
    listed = vars(module).get("tools")
    if isinstance(listed, list | tuple):
        return list(listed)
    if not (listed is None or inspect.ismodule(listed) or inspect.isfunction(listed)):
        raise TypeError(f"`tools` must be a list, not {type(listed).__name__}")
    own = (
        value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and inspect.isroutine(value)
        and getattr(value, "__module__", None) == module.__name__
    )
    return list(dict.fromkeys(own))  # an alias is not a second tool


def _explain(path: Path, error: BaseException) -> str:
    file, reason = str(path.absolute()), str(error)
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file]
    if isinstance(error, SyntaxError) and error.filename == file:
        lines, reason = [error.lineno], error.msg
    place = f"{path}, line {lines[-1]}" if lines and lines[-1] else path
    return f"{place}: {type(error).__name__}: {reason}"


# What the command line itself reads in a workspace.


_INSTRUCTIONS_FILE = "AGENTS.md"
_LONGEST_INSTRUCTIONS = 100_000  # bytes; they are in every request


def read_inside(folder: Path, path: str) -> bytes:
    """As the tools read: a model may have left a link here that leads to a secret."""
    return files.read(Workspace((folder,), (), relative=False).readable_path(path))


def project_instructions(folder: Path) -> str:
    """The folder's AGENTS.md as a part of the system prompt, or nothing if it has none."""
    file = folder / _INSTRUCTIONS_FILE
    if not os.path.lexists(file):
        return ""
    try:
        data = read_inside(folder, _INSTRUCTIONS_FILE)
    except Refused:
        raise click.ClickException(f"{file} is a link that leads out of the workspace") from None
    except Unfit as kind:
        raise click.ClickException(f"{file} is {kind}") from None
    if len(data) > _LONGEST_INSTRUCTIONS:
        raise click.ClickException(f"{file} is larger than {_LONGEST_INSTRUCTIONS:,} bytes")
    text = saved_text.decode(data).strip()
    return text and f"This project's own instructions, from {_INSTRUCTIONS_FILE}:\n\n{text}"


# The options that describe an agent, for every command that makes one.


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
