"""The four tools, bound to an agent's skills and executor. A model reads their docstrings."""

import asyncio
import re
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from returns.result import Failure, Result, Success

from turnfold.core.context.prompts import workspace_section
from turnfold.core.values.results import NO_OUTPUT, shorten

from ...executors import CommandResult, ExecutionContext, Executor
from ...executors.processes import CommandContext, LocalExecutor, Shell
from ...executors.reach import folder_with_a_home
from ...executors.sandbox import SandboxExecutor, mechanism_for, obstacle_to_confining
from .. import OutcomeUnknown, Tool, ToolContext
from ..functions import as_tool, tool
from ..skills import Skill, skills_prompt
from . import TOOL_NAMES, WorkspaceTool
from .editing import FileTools, Seen
from .files import Workspace

MAX_RESULT_CHARACTERS = 30_000  # of a command's output, once the guards have seen it
_GRACE_SECONDS = 10  # so that the executor's timeout, which keeps the output, comes first

_Timeout = Annotated[
    Annotated[float, Meta(gt=0)] | None,
    "Seconds after which it is killed. The default is also the most allowed.",
]
_Background = Annotated[
    bool, "Leave it running, as for a server. Its output goes to a file, for the view tool."
]

_ENDED = "[processes that it left running were ended: to keep one up, give background=true]"
_ENDED_FOR_GOOD = (
    "[processes that it left running were ended: start and use a server in one command]"
)
_TO_ALLOW = (
    "The user can allow the network with network_access=True (--network in the terminal), a "
    "folder with allowed_paths (--allow-path), or everything with LocalExecutor() (--unconfined)."
)
# How the system words what confinement refuses. This only decides whether a hint is added.
_REFUSAL = re.compile(
    "Permission denied|Read-only file system|Network is unreachable|name resolution|"
    "not resolve host|EACCES|EROFS|EAI_AGAIN"
)


class Toolkit:
    """With both skills and `workspace_tools`, there is one set of tools: the workspace's."""

    def __init__(
        self,
        skills: Sequence[Skill],
        asked: Sequence[WorkspaceTool],
        executor: Executor | None,
        context: ExecutionContext | None,
    ) -> None:
        context = _only_context([context, *(each.context for each in asked)])
        commands_ask = writes_ask = context.needs_approval
        if executor is None and (obstacle := obstacle_to_confining(context)):
            if context.network_access is False:
                raise ValueError(f"network_access=False cannot be enforced: {obstacle}")
            executor, commands_ask = LocalExecutor(), True
            writes_ask |= folder_with_a_home(context) is not None  # ~/.bashrc is a command too
        else:
            executor = _checked(executor or SandboxExecutor(), context)
        context.working_directory.mkdir(parents=True, exist_ok=True)
        folders = [context.skills_root, *(skill.location.parent.resolve() for skill in skills)]
        read_only = tuple(dict.fromkeys(folder for folder in folders if folder))
        writable = (context.working_directory, *context.allowed_paths)
        commands = self.commands = Commands(executor, context, read_only)
        workspace = Workspace(writable, read_only, relative=bool(asked))
        files = FileTools(workspace, commands.seen, commands.outputs)

        for_workspace = commands.with_background if commands.can_stay else commands.for_workspace
        bash = as_tool(
            tool(
                for_workspace if asked else commands.for_skills,
                name="bash_tool",
                timeout=context.timeout + _GRACE_SECONDS,
                needs_approval=commands_ask,
                exclusive=True,
            )
        )
        bash.max_result_chars = MAX_RESULT_CHARACTERS
        write = tool(needs_approval=writes_ask, exclusive=True)
        view = as_tool(tool(files.view, repeatable=True))
        tools = [view, bash, as_tool(write(files.create_file)), as_tool(write(files.str_replace))]
        wanted = TOOL_NAMES if skills else {each.name for each in asked}
        self.tools: list[Tool] = [each for each in tools if each.spec.name in wanted]
        guide = [_whereabouts(context, commands.can_stay)] if asked else []
        if isinstance(executor, SandboxExecutor) and "bash_tool" in wanted:
            guide.append(_confinement(context))
        self.prompts = [skills_prompt(skills), workspace_section("\n".join(guide)) if guide else ""]


class Commands:
    """Shared by every conversation of an agent, whatever thread or event loop each is on."""

    def __init__(
        self, executor: Executor, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> None:
        self._executor, self._context, self._skills = executor, context, skills
        self.can_stay = isinstance(executor, LocalExecutor | SandboxExecutor)
        self._lock = threading.Lock()
        self._shells: dict[str, Shell] = {}  # by conversation, as are the next two
        self._seen: dict[str, Seen] = {}
        self._running = Counter[str]()  # commands
        self._closed: set[str] = set()  # conversations whose shells are yet to be closed
        self._cleanup_wanted = False
        self._cleaning: Future[None] | None = None

    async def for_skills(self, command: str, context: ToolContext) -> Result[str, str]:
        """Run a bash command in the working directory, in a new shell, and show its output."""
        result = await self._run(command, context)
        if result.exit_code is None:  # a skill's script may be one that must not run twice
            raise OutcomeUnknown(f"the command was stopped\n{result.output}")
        return self._told(result, [])

    async def for_workspace(
        self, command: str, context: ToolContext, timeout: _Timeout = None
    ) -> Result[str, str]:
        """Run a bash command in the working directory, in a new shell, and show its output."""
        result = await self._run(command, context, timeout)
        return self._told(result, [_ENDED_FOR_GOOD] if result.ended_processes else [])

    async def with_background(
        self,
        command: str,
        context: ToolContext,
        timeout: _Timeout = None,
        background: _Background = False,
    ) -> Result[str, str]:
        """Run a bash command in the working directory, in a new shell, and show its output."""
        result = await self._run(command, context, timeout, background)
        return self._told(result, [_ENDED] if result.ended_processes else [])

    def seen(self, context: ToolContext) -> Seen:
        with self._lock:
            id = context.conversation_id
            seen = self._seen[id] = self._seen.get(id) or Seen(context)
        return seen

    def outputs(self, context: ToolContext) -> tuple[Path, ...]:
        shell = self._shells.get(context.conversation_id)
        return (shell.outputs,) if shell else ()

    async def cleanup(self, conversation_id: str | None = None) -> None:
        """End what one conversation, or every one, has left running, once its commands are done.

        The executor cleans up now or, if any commands are running, as the last of them ends.
        """
        with self._lock:
            self._cleanup_wanted = True
            every = {*self._shells, *self._seen}
            self._closed |= every if conversation_id is None else {conversation_id}
        await self._clean_if_idle()

    async def _run(
        self,
        command: str,
        context: ToolContext,
        timeout: float | None = None,
        background: bool = False,
    ) -> CommandResult:
        id, longest = context.conversation_id, self._context.timeout
        with self._lock:
            shell = self._shells[id] = self._shells.get(id) or Shell(self._context)
            self._running[id] += 1
            cleaning = self._cleaning
        try:
            if cleaning:
                await asyncio.wrap_future(cleaning)
            given = CommandContext.of(
                self._context,
                timeout=min(timeout or longest, longest),
                shell=shell,
                show=context.progress,
                background=background,
            )
            context.if_cut_off(lambda: shorten(given.output.text(), MAX_RESULT_CHARACTERS))
            return await self._executor.run(command, given, self._skills)
        finally:
            with self._lock:
                self._running -= Counter([id])
            await self._clean_if_idle()

    async def _clean_if_idle(self) -> None:
        with self._lock:
            idle = self._closed - self._running.keys()
            self._closed -= idle
            shells = [self._shells.pop(id) for id in idle & self._shells.keys()]
            for id in idle:
                self._seen.pop(id, None)
        for shell in shells:
            await shell.close()
        with self._lock:
            if self._running or self._cleaning or not self._cleanup_wanted:
                return
            self._cleanup_wanted = False
            cleaning = self._cleaning = Future()
            cleaning.set_running_or_notify_cancel()  # so a waiter that is cancelled cannot end it
        try:
            await self._executor.cleanup()
        finally:
            self._cleaning = None
            cleaning.set_result(None)

    def _told(self, result: CommandResult, notes: list[str]) -> Result[str, str]:
        if result.exit_code:
            if isinstance(self._executor, SandboxExecutor) and _REFUSAL.search(result.output):
                notes.append(f"[Commands are confined, which may be the cause. {_TO_ALLOW}]")
            notes.append(f"[exit code {result.exit_code}]")
        text = "\n".join([result.output.rstrip(), *notes]).lstrip("\n") if notes else result.output
        if result.exit_code == 0:
            return Success(text or NO_OUTPUT)
        return Failure(text or "[cut off]")


def _whereabouts(context: ExecutionContext, can_stay: bool) -> str:
    return (
        f"Your working directory is {context.working_directory}\n"
        "Commands start there, and relative paths lead from there. "
        f"A command may run for {context.timeout:g} seconds, and whatever it starts ends with it"
        f"{', unless you start it in the background' if can_stay else ''}."
    )


def _confinement(context: ExecutionContext) -> str:
    mechanism = mechanism_for(context)
    writable = ", ".join(["the working directory", *map(str, context.allowed_paths)])
    limits = [
        f"Commands are confined. They can write only to {writable} and $TMPDIR, and cannot read "
        "the user's other files."
    ]
    if not context.network_access:
        reach = "only each other, on localhost" if mechanism.has_loopback else "not even localhost"
        limits.append(f"They have no network, and can reach {reach}.")
    limits.append("Leave git's hooks and config as they are.")
    return " ".join([*limits, "If a task needs more, say so.", _TO_ALLOW])


def _only_context(given: list[ExecutionContext | None]) -> ExecutionContext:
    """Choosing between two could drop a `needs_approval`."""
    first, *others = [context for context in given if context] or [ExecutionContext()]
    if any(other != first for other in others):
        raise ValueError(
            "an agent has one workspace, but was given two ExecutionContexts that differ: "
            "give one to workspace_tools, and leave out context="
        )
    return first


def _checked(executor: Executor, context: ExecutionContext) -> Executor:
    if isinstance(executor, type):
        raise TypeError(f"executor takes an instance: write {executor.__name__}()")
    executor.check(context)
    return executor
