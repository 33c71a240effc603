"""The options that describe an agent, and those of one conversation with it."""

import contextlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import click
from attrs import evolve, field, frozen

from turnfold import (
    Agent,
    AsyncConversation,
    Compaction,
    Conversation,
    ExecutionContext,
    RemoteConversation,
    code_tool,
    load_skills,
    tool_definitions,
    workspace_tools,
    write_log,
)
from turnfold.adapters.models.local.recipes import RECIPES
from turnfold.adapters.stores.opening import resolve
from turnfold.adapters.tools.workspace import TOOL_NAMES, files
from turnfold.adapters.tools.workspace.files import Refused, Unfit, Workspace
from turnfold.core import Event, State
from turnfold.core.context.compaction import WINDOW_SHARE
from turnfold.core.values.jsontext import parse
from turnfold.core.values.text import decode

from ..agent import tool_names
from ..errors import unwrap
from ..session import session_of
from .common import FILE, F, exists, logging_as_notes, note

_ASSUMED_WINDOW, _ASSUMED_LOCAL_WINDOW, _SMALLEST_WINDOW = 128_000, 8_192, 1_000  # tokens
_ITERATIONS, _WORKSPACE_ITERATIONS = 25, 500
_WORKSPACE_TIMEOUT = 600  # seconds for a command: enough for a build or a test suite


SETUP = "terminal"  # the key of `Options.setup` in the metadata
STRANDED = "The open turn was cancelled, as its calls were meant for another folder."

_INSTRUCTIONS_FILE = "AGENTS.md"
_LONGEST_INSTRUCTIONS = 100_000  # bytes; they are in every request


def _tokens(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(r"([0-9]{1,9})([km]?)", re.sub("[,_]", "", text.strip().lower()))
    count = int(found[1]) * {"": 1, "k": 1_000, "m": 1_000_000}[found[2]] if found else 0
    if count < _SMALLEST_WINDOW:
        raise click.BadParameter(f"give {_SMALLEST_WINDOW} tokens or more, as in 32768 or 200k")
    return count


def _set_variables(
    _: click.Context, __: click.Parameter, names: tuple[str, ...]
) -> tuple[str, ...]:
    for name in names:
        if "=" in name:  # the rest may be a secret
            raise click.BadParameter(f"give only the name, and export {name.partition('=')[0]}")
        if name not in os.environ:
            raise click.BadParameter(f"{name} is not set")
    return names


_OPTIONS = (
    click.option(
        "--model",
        "-m",
        metavar="M",
        help="provider:name, local or local:PATH.gguf. [default: $TURNFOLD_MODEL, else local]",
    ),
    click.option(
        "--name",
        metavar="NAME",
        help="The agent's name. Agents that share a store need their own. [default: assistant]",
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
        "--code",
        is_flag=True,
        help="Have the model call the tools of --tools and --mcp from a script that it writes.",
    ),
    click.option(
        "--sandbox",
        is_flag=True,
        help="Do not ask about the confined commands and edits of the workspace and of skills.",
    ),
    click.option("--network", is_flag=True, help="Let commands reach the network."),
    click.option(
        "--allow-path",
        metavar="DIR",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help="Let commands and file tools read and write here too.",
    ),
    click.option(
        "--env",
        metavar="NAME",
        multiple=True,
        callback=_set_variables,
        help="Pass this variable to commands.",
    ),
    click.option("--unconfined", is_flag=True, help="Run commands as you, with all your files."),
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
    name: str | None
    instructions: str
    workspace: Path | None
    tools: tuple[Path, ...]
    skills: tuple[str, ...]
    mcp: tuple[Path, ...]
    code: bool
    sandbox: bool
    network: bool
    allow_path: tuple[Path, ...]
    env: tuple[str, ...]
    unconfined: bool
    context: int | None
    max_iterations: int | None
    skills_folder: Path = field(factory=lambda: Path.cwd().resolve())  # if no workspace

    @property
    def model_name(self) -> str:
        return self.model or os.environ.get("TURNFOLD_MODEL", "").strip() or "local"

    @property
    def folder(self) -> Path:
        """Where commands and file tools work."""
        return self.workspace or self.skills_folder

    @property
    def has_commands(self) -> bool:
        return bool(self.workspace or self.skills)

    @property
    def obstacle(self) -> str | None:
        """Why commands will not be confined, though that was not asked for."""
        from turnfold.adapters.executors.sandbox import obstacle_to_confining

        is_wanted = self.has_commands and not self.unconfined
        return obstacle_to_confining(self._execution_context()) if is_wanted else None

    @property
    def confinement(self) -> str:
        """What commands can reach, in a sentence."""
        if self.unconfined or self.obstacle:
            return f"Commands run as you: {self.obstacle or 'with your files and your network'}."
        return "Commands are confined" + ("." if self.network else "; --network lets them out.")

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
    def agent(self, *, judges: bool = False) -> Iterator[Agent]:
        """The agent, for as long as its MCP servers run.

        A caller that `judges` is asked about every command and edit, even in the sandbox.
        """
        from turnfold.adapters import LocalExecutor, SandboxExecutor
        from turnfold.adapters.tools.mcp import WaryMCPTools

        self._check()
        context = self._execution_context(needs_approval=judges or not self.sandbox)
        executor = SandboxExecutor if self.sandbox else LocalExecutor if self.unconfined else None
        project = project_instructions(self.workspace) if self.workspace else ""
        iterations = _WORKSPACE_ITERATIONS if self.workspace else _ITERATIONS
        with contextlib.ExitStack() as servers:
            with explaining_mistakes():
                own = [load_tools(file) for file in self.tools]
                mcp = [
                    servers.enter_context(WaryMCPTools(file, optional=True)) for file in self.mcp
                ]
                agent = Agent(
                    self.model_name,
                    name=self.name or "assistant",
                    instructions="\n\n".join(filter(None, (self.instructions, project))),
                    tools=[
                        workspace_tools(context) if self.workspace else [],
                        code_tool([own, mcp]) if self.code else own,
                        [unwrap(load_skills(folder, skip_broken=True)) for folder in self.skills],
                        [] if self.code else mcp,
                    ],
                    max_iterations=self.max_iterations or iterations,
                    executor=executor() if executor else None,
                    context=context,
                )
            yield agent

    def _check(self) -> None:
        if self.sandbox and self.unconfined:
            raise click.UsageError("give --sandbox or --unconfined, not both")
        for name in ("sandbox", "network", "allow_path", "env", "unconfined"):
            if getattr(self, name) and not self.has_commands:
                option = f"--{name.replace('_', '-')}"
                raise click.UsageError(
                    f"{option} is only for commands: give --skills or --workspace"
                )

    def _execution_context(self, needs_approval: bool = False) -> ExecutionContext:
        context = ExecutionContext(
            working_directory=self.folder,
            environment={name: os.environ[name] for name in self.env},
            allowed_paths=self.allow_path,
            network_access=self.network or None,
            needs_approval=needs_approval,
        )
        return evolve(context, timeout=_WORKSPACE_TIMEOUT) if self.workspace else context


@contextlib.contextmanager
def explaining_mistakes() -> Iterator[None]:
    """Around the making of an agent, which raises for a bad model, tool or executor."""
    try:
        yield
    except (ValueError, TypeError, RuntimeError, ImportError) as error:
        raise click.ClickException(str(error)) from error


_CONVERSATION_OPTIONS = (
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
        type=FILE,
        help="On leaving, write the conversation's events to this file.",
    ),
    click.option("--debug", is_flag=True, help="Show the traceback when a tool raises."),
)


def shared_options(command: F) -> F:
    """Gives the command the keywords of `Options`."""
    for option in reversed(_CONVERSATION_OPTIONS):
        command = option(command)
    return agent_options(command)


@frozen(kw_only=True, repr=False)  # a store's URL may hold a password
class Options(AgentOptions):
    yes: bool
    store: str | None
    id: str | None
    save_log: Path | None
    debug: bool

    def __attrs_post_init__(self) -> None:
        if self.id is not None and not (self.id.strip() and self.id.isprintable()):
            raise click.UsageError("--id must be printable text, and not empty")
        if self.save_log and not os.access(self.save_log.resolve().parent, os.W_OK):
            raise click.UsageError(f"--save-log cannot write to the folder {self.save_log.parent}")

    @property
    def setup(self) -> dict[str, Any]:
        """What a conversation keeps of these, in its metadata. No permission is among them."""
        provider, _, file = (model := self.model_name).partition(":")
        if provider == "local" and os.path.isfile(file):
            model = f"local:{os.path.abspath(file)}"
        return {
            "model": model,
            "context": self.context,
            "name": self.name,
            "folder": str(self.folder) if self.has_commands else None,
            "is_workspace": self.workspace is not None,
        }

    def continuing(self, store: str | None) -> "Options":
        """With what the conversation had last time, wherever nothing else is given."""
        if store is None or self.id is None:
            return self
        last = last_setup(stored_state(self.id, store))
        options = evolve(self, name=self.name or last.get("name"))
        if self.model is None:
            context = self.context or last.get("context")
            options = evolve(options, model=last.get("model"), context=context)
        if self.workspace or not last.get("folder"):
            return options
        if not (folder := Path(last["folder"])).is_dir():
            raise click.ClickException(f"it worked in {folder}, which is gone: give --workspace")
        if last.get("is_workspace"):
            return evolve(options, workspace=folder)
        return evolve(options, skills_folder=folder)

    def strands_calls(self, state: State) -> bool:
        """Whether the open turn has commands or edits to run that were meant for another folder."""
        last = last_setup(state).get("folder")
        calls = state.turn.calls.values() if state.turn else ()
        waiting = any(it.request.name in TOOL_NAMES and it.status != "finished" for it in calls)
        return waiting and self.has_commands and last not in (None, str(self.folder))

    @contextlib.contextmanager
    def agent_on_console(self) -> Iterator[Agent]:
        """Meanwhile, what its tools print and what the library logs go to stderr."""
        with (
            contextlib.redirect_stdout(sys.stderr),
            logging_as_notes(self.debug),
            self.agent(judges=True) as agent,
        ):
            yield agent

    @contextlib.contextmanager
    def saving_log(self, read: Callable[[], Sequence[Event]], store: str | None) -> Iterator[None]:
        """Write `--save-log` however the block ends: a failure's log is the one most wanted."""
        place = resolve(store) if store else None
        if self.save_log and isinstance(place, Path) and place.resolve() == self.save_log.resolve():
            raise click.UsageError("--save-log would overwrite the store: name another file")
        try:
            yield
        finally:
            if self.save_log and (events := read()):
                write_log(events, self.save_log)


def stored_state(id: str, store: str) -> State:
    if not exists(store):
        return State()
    with RemoteConversation(id=id, store=store) as chat:
        state: State = session_of(chat).state
    return state


def last_setup(state: State) -> dict[str, Any]:
    """`Options.setup` as a log has it. One that we did not begin may still name its workspace."""
    if isinstance(setup := parse(state.setup.metadata.text).get(SETUP), dict):
        return setup
    instructions = state.config.instructions if state.setup.agent else ""
    found = re.search(r"<workspace_guide>\nYour working directory is (.*)", instructions)
    return {"folder": found[1], "is_workspace": True} if found else {}


def warn_of_missing_tools(chat: Conversation | AsyncConversation, agent: Agent) -> None:
    """Tools are code, so the log cannot bring them back: they must be given again."""
    waiting = {call.name for call in chat.pending_approvals()}
    for name in sorted(waiting - tool_names(agent)):
        note(f"warning: a call to {name} awaits approval, but no option gives that tool")


def load_tools(path: Path) -> list[object]:
    """The file's `tools` list if it has one, or else the public functions that it defines."""
    source = decode(path.read_bytes())
    try:
        tools = _tools_of(_execute(path, source))
        tool_definitions([each for each in tools if inspect.isroutine(each)])  # blame this file
    except (Exception, SystemExit) as error:
        raise click.ClickException(_explain(path, error)) from error
    if not tools:
        raise click.ClickException(f"{path} has no tools: define a function, or a `tools` list")
    return tools


def _execute(path: Path, source: str) -> ModuleType:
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
    text = decode(data).strip()
    return text and f"This project's own instructions, from {_INSTRUCTIONS_FILE}:\n\n{text}"
