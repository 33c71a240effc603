"""A chat's tasks. The first to fail ends the chat, with its own exception."""

import asyncio
from collections.abc import Collection, Coroutine
from typing import Any

Work = Coroutine[Any, Any, object]


class Tasks:
    def __init__(self) -> None:
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running: set[asyncio.Task[object]] = set()
        self._actions: set[asyncio.Task[object]] = set()

    def start(self, work: Work) -> asyncio.Task[object]:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_done)
        return task

    def start_action(self, work: Work) -> None:
        """Start what the user has asked for, which is finished before leaving."""
        self._actions.add(self.start(work))

    async def finish_actions(self) -> None:
        while self._actions:
            await asyncio.wait(self._actions)

    def end(self, error: BaseException | None = None) -> None:
        if not self.over.done():
            self.over.set_exception(error) if error else self.over.set_result(None)

    async def cancel(self, tasks: Collection[asyncio.Task[object]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def stop(self) -> None:
        while running := [task for task in self._running if not task.done()]:
            await self.cancel(running)

    def _on_done(self, task: asyncio.Task[object]) -> None:
        self._running.discard(task)
        self._actions.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.end(error)
