"""Opening a log and letting it go: by `async with`, by `with`, or else at the first look."""

from typing import Any, Self

from returns.result import Failure, Result

from ..bridge.calls import block, blocking
from ..errors import LoopError
from .handle import LogHandle


class OpensLog:
    _handle: LogHandle[Any]

    @property
    def id(self) -> str:
        return self._handle.log.id

    async def refresh(self) -> Result[None, LoopError]:
        """Catch up with other writers."""
        return (await self._handle.attempt(self._handle.refresh())).map(lambda _: None)

    async def close(self) -> None:
        """Let go of the store, once running calls have finished. The log itself stays as it is."""
        await self._handle.close()

    async def __aenter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        if isinstance(result := await self.refresh(), Failure):
            await self.close()
            raise result.failure()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class BlockingFace:
    _async: OpensLog

    @property
    def id(self) -> str:
        return self._async.id

    refresh = blocking(OpensLog.refresh)
    close = blocking(OpensLog.close)

    def __enter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        block(self._async.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
