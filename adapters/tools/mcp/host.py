"""The thread and the event loop that the connections live on."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypeVar

from .. import OutcomeUnknown

if TYPE_CHECKING:
    from .connection import Connection

T = TypeVar("T")


class Host:
    def __init__(self) -> None:
        self.connections: list[Connection] = []
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._lock = threading.Lock()  # so that nothing is submitted to a loop that has stopped
        self._stopping = False
        self._stop = asyncio.Event()
        self._stopped: Future[None] = Future()
        self._stopped.set_running_or_notify_cancel()
        threading.Thread(target=self._serve, name="turnfold-mcp", daemon=True).start()

    @property
    def is_inherited(self) -> bool:
        """A forked child has no such thread, and the servers are still its parent's."""
        return self._pid != os.getpid()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self.is_inherited:
            work.close()
            raise ConnectionError(
                "MCPTools was connected before this process was forked, so the tool was not run: "
                "enter it in this process"
            )
        with self._lock:
            if self._stopping:
                work.close()
                raise ConnectionError("MCPTools has been closed, so the tool was not run")
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Await a tool's call from any other loop."""
        try:
            return await asyncio.wrap_future(self.submit(work))
        except asyncio.CancelledError:
            caller = asyncio.current_task()
            if caller is not None and caller.cancelling():
                raise
            raise OutcomeUnknown("MCPTools was closed during the call") from None

    def stop(self) -> Future[None]:
        with self._lock:
            self._stopping = True
        self._loop.call_soon_threadsafe(self._stop.set)
        return self._stopped

    def _serve(self) -> None:
        async def until_stopped() -> None:
            await self._stop.wait()
            await asyncio.gather(*(connection.close() for connection in self.connections))

        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                runner.run(until_stopped())
        finally:
            self._stopped.set_result(None)
