"""`bash_tool`, and the executor's clean-up. The tools' docstrings are what the model reads."""

import asyncio
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated

from attrs import evolve
from msgspec import Meta
from returns.result import Failure, Result, Success

from turnfold.core.values.results import NO_OUTPUT

from ...executors import CommandResult, ExecutionContext, Executor
from ...executors.processes import showing_output
from .. import OutcomeUnknown, ToolContext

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
