"""The tool calls that a driver has in flight.

Each is a task that is never waited for once its time is up, so a tool that ignores cancellation
holds up nothing.
"""

import asyncio
from collections.abc import Iterable
from contextvars import ContextVar

from turnfold.adapters.tools import OutcomeUnknown, Tool, ToolContext
from turnfold.core.machine.calls import lost_track
from turnfold.core.machine.state import State
from turnfold.core.values import results
from turnfold.core.values.copying import copy_with
from turnfold.core.values.events import ToolFinished
from turnfold.core.values.exchange import NO_USAGE
from turnfold.core.values.messages import ToolCall

from ..sync.calls import in_user_loop
from .setting import Setting


class Run:
    """One attempt at one call. A subagent finds its parent through `current_run`."""

    def __init__(self, setting: Setting, state: State, tool: Tool, call: ToolCall) -> None:
        self.setting, self.state, self.tool, self.call = setting, state, tool, call
        self.loop = asyncio.get_running_loop()
        self.usage = NO_USAGE
        self.task: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle | None = None


current_run: ContextVar[Run] = ContextVar("turnfold_run")


class ToolRuns:
    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._runs: dict[str, Run] = {}
        self._finished: list[ToolFinished] = []
        self._news: asyncio.Future[None] | None = None

    def start(self, calls: Iterable[ToolCall], epoch: int) -> None:
        setting, state = self._setting, self._setting.journal.state
        for call in calls:
            started = state.running(call.id)
            if started is None or state.epoch != epoch:  # overtaken since it was stored
                continue
            tool = setting.tool(state, call.name)
            context = setting.tool_context(state, started)
            run = self._runs[call.id] = Run(setting, state, tool, call)
            run.task = run.loop.create_task(self._run(run, context))
            if tool.timeout is not None:
                run.timer = run.loop.call_later(tool.timeout, self._time_out, run)

    async def finished(self, since: int) -> list[ToolFinished]:
        """Wait until a call has finished, or the log has grown past `since`."""
        if not self._finished and self._setting.journal.state.seq == since:
            self._news = asyncio.get_running_loop().create_future()
            await self._news
        return self.collect()

    def collect(self) -> list[ToolFinished]:
        finished, self._finished = self._finished, []
        return finished

    def follow(self, state: State, epoch: int) -> None:
        """The log has grown: stop whatever it no longer has as running."""
        for run in list(self._runs.values()):
            if state.epoch != epoch or state.running(run.call.id) is None:
                self._drop(run)
        self._wake()

    def abandon(self) -> None:
        for run in list(self._runs.values()):
            self._drop(run)

    async def _run(self, run: Run, context: ToolContext) -> None:
        current_run.set(run)
        call = run.call
        try:
            event = ToolFinished(await in_user_loop(run.tool.run(call, context)))
        except OutcomeUnknown as cause:
            event = lost_track(call, run.tool.spec, str(cause))
        except asyncio.CancelledError:
            event = lost_track(call, run.tool.spec, "it was cancelled")
        except (Exception, SystemExit) as error:
            event = ToolFinished(results.raised(call, error))
        run.task = None
        self._finish(run, event)

    def _time_out(self, run: Run) -> None:
        cause = f"it timed out after {run.tool.timeout:g} s"
        self._finish(run, lost_track(run.call, run.tool.spec, cause))

    def _finish(self, run: Run, event: ToolFinished) -> None:
        if run.call.id in self._runs:
            self._drop(run)
            result = results.capped(event.result, run.call, run.state.config.max_result_chars)
            self._finished.append(copy_with(event, result=result, usage=run.usage))
            self._wake()

    def _drop(self, run: Run) -> None:
        del self._runs[run.call.id]
        if run.timer is not None:
            run.timer.cancel()
        if run.task is not None:
            run.task.cancel()

    def _wake(self) -> None:
        if self._news is not None and not self._news.done():
            self._news.set_result(None)
