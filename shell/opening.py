"""Opening a log: by `async with`, by `with`, or else at the first look."""

from abc import ABC, abstractmethod
from typing import Any, Self

from returns.result import Failure, Result

from turnfold.adapters.stores import StoreError

from .engine.journal import Journal
from .errors import LoopError, loop_error
from .sync.calls import block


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


class BlockingFace(ABC):
    _async: OpensLog

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        """Reads the log, and raises `LoopError` if it cannot."""
        block(self._async.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_if_unread(journal: Journal[Any]) -> None:
    """For a getter of an object that is used without `with`: block this once."""
    if not journal.is_loaded:
        try:
            journal.absorb(block(journal.store.read(journal.id), shared=False))
        except StoreError as error:
            raise loop_error(error) from None
