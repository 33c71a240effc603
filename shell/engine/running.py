"""The effects that a driver has in flight.

Each is a task. One that is no longer wanted is cancelled and never waited for, so a tool or a
model that ignores cancellation holds up nothing.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from turnfold.core.machine.decider import Task, background_call
from turnfold.core.machine.outcomes import is_overtaken
from turnfold.core.machine.state import State
from turnfold.core.values.commands import RunTools
from turnfold.core.values.events import Event

from .context import Context, Job
from .effects import perform
from .registry import BuiltAgent

Outcome = list[Event] | BaseException  # an exception is for the driver to raise


class Running:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.tasks: dict[int, tuple[Task, asyncio.Task[None]]] = {}
        self.finished: list[tuple[Task, Outcome]] = []  # until the driver has stored them
        self._news: asyncio.Future[None] | None = None

    def start(self, task: Task, agent: BuiltAgent) -> None:
        job = Job(task, agent, self._context, self._give_up)
        caller = self._context.observer.waiters_context()
        if caller is not None and background_call(task, self._context.state):
            caller = None
        self.tasks[id(task)] = task, asyncio.create_task(self._perform(job), context=caller)

    def cancel(self, is_unwanted: Callable[[Task], bool]) -> None:
        for task, running in list(self.tasks.values()) if self.tasks else ():
            if is_unwanted(task):
                del self.tasks[id(task)]
                running.cancel()

    def is_busy(self, due: Task, state: State) -> bool:
        """Tools run side by side. Any other effect is awaited before its line of work goes on."""
        for task, _ in self.tasks.values():
            is_same_line = task.path == due.path and task.is_background == due.is_background
            is_awaited = is_same_line and not isinstance(task.command, RunTools)
            if is_awaited and not is_overtaken(task, state):
                return True
        return False

    async def next_news(self, deadline: int | None) -> None:
        """Wait until an effect has finished, the log has grown, or the deadline has come."""
        loop = asyncio.get_running_loop()
        self._news = loop.create_future()
        if deadline is None:
            return await self._news
        timer = loop.call_later((deadline - self._context.log.clock.now_ms()) / 1000, self.wake)
        try:
            return await self._news
        finally:
            timer.cancel()

    def wake(self) -> None:
        if self._news is not None and not self._news.done():
            self._news.set_result(None)

    @contextlib.contextmanager
    def watching_log(self) -> Iterator[None]:
        """On the way out, whatever still runs is cancelled."""
        context, tracer = self._context, self._context.tracer

        def on_change() -> None:
            self.wake()
            if tracer is not None:
                tracer.follow(context.state)

        context.log.listeners.append(on_change)
        try:
            yield
        finally:
            context.log.listeners.remove(on_change)
            self.cancel(lambda task: True)
            if tracer is not None:
                tracer.stop(context.state)

    async def _perform(self, job: Job) -> None:
        tracer = self._context.tracer
        outcome: Outcome
        try:
            outcome = await (tracer.effect(job.task, perform(job)) if tracer else perform(job))
        except GeneratorExit:  # its loop has gone
            raise
        except BaseException as error:
            outcome = error
        self._finish(job.task, outcome)

    def _give_up(self, task: Task, outcome: list[Event]) -> None:
        if (running := self.tasks.get(id(task))) is not None:
            self._finish(task, outcome)
            running[1].cancel()

    def _finish(self, task: Task, outcome: Outcome) -> None:
        if self.tasks.pop(id(task), None) is not None:
            self.finished.append((task, outcome))
            self.wake()
