"""The effects that a driver has in flight.

Each is a task. One that is no longer wanted is cancelled and never waited for, so a tool or a
model that ignores cancellation holds up nothing.
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence

from turnfold.core.machine.decider import Action, background_call
from turnfold.core.values.events import Event

from .context import Context, Effect
from .effects import perform
from .registry import BuiltAgent

Outcome = Sequence[Event] | BaseException  # an exception is for the driver to raise


class Running:
    def __init__(self, context: Context) -> None:
        self._context, self._loop = context, asyncio.get_running_loop()
        self.tasks: dict[Action, tuple[Effect, asyncio.Task[None]]] = {}
        self.finished: list[tuple[Action, Outcome]] = []  # until the driver has stored them
        self._news: asyncio.Future[None] | None = None

    def start(self, action: Action, agent: BuiltAgent) -> None:
        effect = Effect(action, agent, self._context, self._give_up)
        caller = self._context.observer.waiters_context()
        if caller is not None and background_call(action, self._context.state):
            caller = None
        self.tasks[action] = effect, self._loop.create_task(self._perform(effect), context=caller)

    def cancel(self, is_unwanted: Callable[[Action], bool]) -> None:
        for action, (effect, _) in list(self.tasks.items()):
            if is_unwanted(action):
                self._give_up(action, effect.if_cancelled)

    def forget(self, count: int) -> None:
        """The first `count` outcomes have been stored."""
        del self.finished[:count]

    async def next_news(self, deadline: int | None) -> None:
        """Wait until an effect has finished, the log has grown, or the deadline has come."""
        self._news = news = self._loop.create_future()
        await asyncio.sleep(0)  # an effect that waits for nothing is done by then
        timer = None
        if deadline is not None:
            seconds = (deadline - self._context.log.clock.now_ms()) / 1000
            timer = self._loop.call_later(seconds, self.wake)
        try:
            await news
        finally:
            if timer is not None:
                timer.cancel()

    def wake(self) -> None:
        if self._news is not None and not self._news.done():
            self._news.set_result(None)

    @contextlib.contextmanager
    def watching_log(self) -> Iterator[None]:
        """On the way out, whatever still runs is cancelled."""
        context, tracer = self._context, self._context.tracer
        listeners = [self.wake] + ([lambda: tracer.follow(context.state)] if tracer else [])
        try:
            with context.log.listening(*listeners):
                yield
        finally:
            self.cancel(lambda action: True)
            if tracer is not None:
                tracer.stop(context.state)

    async def _perform(self, effect: Effect) -> None:
        action, tracer = effect.action, self._context.tracer
        outcome: Outcome
        try:
            outcome = await (tracer.effect(action, perform(effect)) if tracer else perform(effect))
        except GeneratorExit:  # its loop has gone
            raise
        except BaseException as error:
            outcome = error
        self._finish(action, outcome)

    def _give_up(self, action: Action, outcome: Sequence[Event]) -> None:
        if (running := self.tasks.get(action)) is not None:
            self._finish(action, outcome)
            running[1].cancel()

    def _finish(self, action: Action, outcome: Outcome) -> None:
        if self.tasks.pop(action, None) is not None:
            self.finished.append((action, outcome))
            self.wake()
