"""The four tools, bound to an agent's skills and executor. A model reads their docstrings."""

import asyncio
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Annotated, TypeVar

from attrs import evolve, frozen
from msgspec import Meta
from returns.result import Failure, Result, Success

from turnfold.core.context.prompts import workspace_prompt
from turnfold.core.values.messages import Image
from turnfold.core.values.results import NO_OUTPUT
from turnfold.core.values.text import decode

from ...executors import CommandResult, ExecutionContext, Executor
from ...executors.processes import LocalExecutor, showing_output
from .. import OutcomeUnknown, Tool, ToolContext
from ..functions import as_tool, tool
from ..skills import Skill, skills_prompt
from . import TOOL_NAMES, WorkspaceTool
from .files import MAX_LISTED, Refused, Unfit, Workspace, listing, read, write

# `bash_tool`, and the executor's clean-up. The tools' docstrings are what the model reads.


_Timeout = Annotated[
    Annotated[float, Meta(gt=0)] | None,
    "Seconds after which it is killed. The default is also the most allowed.",
]
_ENDED = "[processes that it left running were ended: start and use a server in one command]"


class Commands:
    """Shared by every conversation of an agent, whatever thread or event loop each is on."""

    def __init__(
        self, executor: Executor, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> None:
        self._executor, self._context, self._skills = executor, context, skills
        self._lock = threading.Lock()
        self._running = 0
        self._cleanup_wanted = False
        self._cleaning: Future[None] | None = None

    async def for_skills(self, command: str, context: ToolContext) -> Result[str, str]:
        """Run a bash command in the working directory, in a new shell, and show its output."""
        result = await self._run(command, self._context, context)
        if result.exit_code is None:  # a skill's script may be one that must not run twice
            raise OutcomeUnknown(f"the command was stopped\n{result.output}")
        return _told(result, [])

    async def for_workspace(
        self, command: str, context: ToolContext, timeout: _Timeout = None
    ) -> Result[str, str]:
        """Run a bash command in the working directory, in a new shell, and show its output."""
        limits = self._context
        if timeout is not None and timeout < limits.timeout:
            limits = evolve(limits, timeout=timeout)
        result = await self._run(command, limits, context)
        return _told(result, [_ENDED] if result.ended_processes else [])

    async def cleanup(self) -> None:
        """Clean up now or, if commands are running, as the last of them ends."""
        with self._lock:
            self._cleanup_wanted = True
        await self._clean_if_idle()

    async def _run(
        self, command: str, limits: ExecutionContext, context: ToolContext
    ) -> CommandResult:
        with self._lock:
            self._running += 1
            cleaning = self._cleaning
        try:
            if cleaning:
                await asyncio.wrap_future(cleaning)
            with showing_output(context.progress):
                return await self._executor.run(command, limits, self._skills)
        finally:
            with self._lock:
                self._running -= 1
            await self._clean_if_idle()

    async def _clean_if_idle(self) -> None:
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


def _told(result: CommandResult, notes: list[str]) -> Result[str, str]:
    if result.exit_code:
        notes = [*notes, f"[exit code {result.exit_code}]"]
    text = "\n".join([result.output.rstrip(), *notes]).lstrip("\n") if notes else result.output
    if result.exit_code == 0:
        return Success(text or NO_OUTPUT)
    return Failure(text or "[cut off]")


# `view`, `create_file` and `str_replace`. Their docstrings are what the model reads.


T = TypeVar("T")

_Path = Annotated[str, "Absolute, or relative to the working directory."]
_Range = Annotated[
    Annotated[list[int], Meta(min_length=2, max_length=2)] | None,
    "The first and last line to show, counted from 1. A last line of -1 means the end.",
]
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


@frozen
class FileTools:
    _workspace: Workspace

    def view(self, path: _Path, view_range: _Range = None) -> Result[str | Image, str]:
        """Show a text file with line numbers, a picture, or a folder two levels deep."""

        def show() -> str | Image:
            target = self._workspace.readable_path(path)
            if target.is_dir():
                names = list(islice(listing(target, levels=2), MAX_LISTED + 1))
                names[MAX_LISTED:] = ["[more are not shown]"] * (len(names) > MAX_LISTED)
                return "\n".join([f"{self._workspace.shown(target)}/", *names])
            data = read(target)
            if target.suffix.lower() in _PICTURES and data:
                with suppress(ValueError):  # it is not what its name says
                    return Image(data)
            return _numbered(decode(data), view_range)

        return _attempt(path, show)

    def create_file(self, path: _Path, file_text: str) -> Result[str, str]:
        """Write a file, making its folders. An existing file is replaced."""

        def create() -> str:
            write(target := self._workspace.writable_path(path), file_text.encode())
            return f"Wrote {self._workspace.shown(target)}"

        return _attempt(path, create)

    def str_replace(self, path: _Path, old_str: str, new_str: str) -> Result[str, str]:
        """Replace old_str, which must occur exactly once in the file, with new_str."""

        def edit() -> str:
            target = self._workspace.writable_path(path)
            write(target, lambda data: _replace_once(data, old_str.encode(), new_str.encode()))
            return f"Edited {self._workspace.shown(target)}"

        return _attempt(path, edit)


def _attempt(path: str, action: Callable[[], T]) -> Result[T, str]:
    try:
        return Success(action())
    except Refused as refusal:
        return Failure(str(refusal))
    except Unfit as kind:
        return Failure(f"{path} is {kind}")
    except OSError as error:
        return Failure(f"{path}: {error.strerror}")


def _numbered(text: str, view_range: list[int] | None) -> str:
    if "\0" in text:
        raise Refused("this is a binary file: use bash_tool on it")
    if not text:
        return "(empty file)"
    lines = text.removesuffix("\n").split("\n")
    first, last = view_range or (1, -1)
    if not 1 <= first <= len(lines) or (last != -1 and last < first):
        raise Refused(f"view_range {view_range} does not fit: the lines are 1 to {len(lines)}")
    shown = lines[first - 1 : None if last == -1 else last]
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(shown, first))


def _replace_once(data: bytes, old: bytes, new: bytes) -> bytes:
    """Works on bytes, so that the rest of the file stays exactly as it was saved."""
    if not old:
        raise Refused("old_str is empty")
    if 0 < data.count(b"\r\n") == data.count(b"\n"):  # `view` showed these line ends as "\n"
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    first = data.find(old)
    if first < 0:
        raise Refused("old_str is not in the file: it must match exactly, with no line numbers")
    if data.find(old, first + 1) >= 0:
        times = max(data.count(old), 2)  # `count` misses a match that overlaps another
        raise Refused(f"old_str occurs {times} times: add the text round it until it is unique")
    return data.replace(old, new)


# The four tools, bound to an agent's skills, executor and context.


_GRACE_SECONDS = 10  # so that the executor's timeout, which keeps the output, comes first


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
        executor = _checked(executor, context)
        context.working_directory.mkdir(parents=True, exist_ok=True)
        folders = [context.skills_root, *(skill.location.parent.resolve() for skill in skills)]
        read_only = tuple(dict.fromkeys(folder for folder in folders if folder))
        writable = (context.working_directory, *context.allowed_paths)
        files = FileTools(Workspace(writable, read_only, relative=bool(asked)))
        self.commands = Commands(executor, context, read_only)

        bash = self.commands.for_workspace if asked else self.commands.for_skills
        write = tool(needs_approval=context.needs_approval, exclusive=True)
        functions = (
            tool(files.view, repeatable=True),
            write(tool(bash, name="bash_tool", timeout=context.timeout + _GRACE_SECONDS)),
            write(files.create_file),
            write(files.str_replace),
        )
        wanted = TOOL_NAMES if skills else {each.name for each in asked}
        tools = [as_tool(function) for function in functions]
        self.tools: list[Tool] = [each for each in tools if each.spec.name in wanted]
        self.prompts = [skills_prompt(skills)]
        if asked:
            self.prompts.append(workspace_prompt(str(context.working_directory), context.timeout))


def _only_context(given: list[ExecutionContext | None]) -> ExecutionContext:
    """Choosing between two could drop a `needs_approval`."""
    first, *others = [context for context in given if context] or [ExecutionContext()]
    if any(other != first for other in others):
        raise ValueError(
            "an agent has one workspace, but was given two ExecutionContexts that differ: "
            "give one to workspace_tools, and leave out context="
        )
    return first


def _checked(executor: Executor | None, context: ExecutionContext) -> Executor:
    if isinstance(executor, type):
        raise TypeError(f"executor takes an instance: write {executor.__name__}()")
    if executor is None and os.name != "posix":
        return LocalExecutor()  # it refuses each command, and the file tools still serve
    executor = executor or LocalExecutor()
    executor.check(context)
    return executor
