"""`async with`, for every object that has a log open."""

from abc import ABC, abstractmethod
from typing import Any, Self

from returns.result import Failure, Result

from .errors import LoopError


class OpensLog(ABC):
    @abstractmethod
    async def _read_log(self) -> Result[Any, LoopError]: ...

    @abstractmethod
    async def close(self) -> None: ...

    async def __aenter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        if isinstance(result := await self._read_log(), Failure):
            await self.close()
            raise result.failure()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
