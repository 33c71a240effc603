"""The four tools that skills bring, and the executor's clean-up."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from returns.result import Failure, Result, Success

from turnfold.core.values.results import NO_OUTPUT

from ...executors import ExecutionContext, Executor
from ...executors.local import LocalExecutor
from .. import OutcomeUnknown, Tool
from ..functions import as_tool, tool
from . import Skill
from .file_tools import FileTools
from .workspace import Workspace

_GRACE_SECONDS = 10  # so that the executor's timeout, which keeps the output, comes first


class SkillTools:
    """Shared by every conversation of an agent, whatever thread or event loop each is on."""

    def __init__(
        self, skills: Sequence[Skill], executor: Executor | None, context: ExecutionContext | None
    ) -> None:
        if isinstance(executor, type):
            raise TypeError(f"executor takes an instance: write {executor.__name__}()")
        self._executor = executor or LocalExecutor()
        self._context = context = context or ExecutionContext()
        self._executor.check(context)
        context.working_directory.mkdir(parents=True, exist_ok=True)
        folders = [context.skills_root, *(skill.location.parent.resolve() for skill in skills)]
        self._folders = tuple(dict.fromkeys(folder for folder in folders if folder))
        self._lock = threading.Lock()
        self._running = 0
        self._cleanup_wanted = False
        self._cleaning: Future[None] | None = None

    def tools(self) -> list[Tool]:
        context = self._context
        writable = (context.working_directory, *context.allowed_paths)
        files = FileTools(Workspace(writable, self._folders))
        guarded = context.needs_approval
        functions = (
            tool(files.view, repeatable=True),
            tool(self.bash_tool, needs_approval=guarded, timeout=context.timeout + _GRACE_SECONDS),
            tool(files.create_file, needs_approval=guarded),
            tool(files.str_replace, needs_approval=guarded),
        )
        return [as_tool(function) for function in functions]

    async def bash_tool(self, command: str) -> Result[str, str]:
        """Run a bash command in the working directory, in a new shell, and show its output."""
        with self._lock:
            self._running += 1
            cleaning = self._cleaning
        try:
            if cleaning:
                await asyncio.wrap_future(cleaning)
            result = await self._executor.run(command, self._context, self._folders)
        finally:
            with self._lock:
                self._running -= 1
            await self._clean_if_idle()
        if result.exit_code is None:
            raise OutcomeUnknown(f"the command was stopped\n{result.output}")
        if result.exit_code == 0:
            return Success(result.output or NO_OUTPUT)
        return Failure(f"{result.output.rstrip()}\n[exit code {result.exit_code}]".lstrip("\n"))

    async def cleanup(self) -> None:
        """Clean up now or, if commands are running, as the last of them ends."""
        with self._lock:
            self._cleanup_wanted = True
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
