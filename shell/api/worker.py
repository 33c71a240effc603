"""`Worker`: it drives every conversation in a store that has work."""

import contextlib
import math
import os
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.adapters.stores.opening import lease

from ..errors import loop_error
from .agent import Agent
from .checks import check_count
from .driver_pool import DriverPool, opener_of
from .handle import StoreChoice
from .work_finder import WorkFinder


class Worker:
    """An async context manager. Any number, in any processes, may serve one store.

    `agent` is an `Agent`, or a function of `id` and `store` that gives a conversation. On the way
    out, running turns have `grace` seconds to finish, and any that is left goes to another worker.
    """

    def __init__(
        self,
        agent: Agent[Any, Any] | Callable[..., object],
        *,
        store: StoreChoice,
        concurrency: int = 100,
        grace: float = 25,
    ) -> None:
        if store is None:
            raise ValueError("clients cannot reach a store in memory: give a path or a URL")
        if not isinstance(store, str | os.PathLike | IndexedStore):
            raise TypeError(
                "a Worker needs a path, a URL or an IndexedStore, whose `find_work` says which "
                f"conversations have work; {type(store).__name__} is none of these"
            )
        check_count("concurrency", concurrency)
        if not isinstance(grace, int | float) or not 0 <= grace < math.inf:
            raise ValueError(f"grace must be a number of seconds, 0 or more, not {grace!r}")
        self._opener, self._store = opener_of(agent), store
        self._concurrency, self._grace = concurrency, grace
        self._serving: contextlib.AbstractAsyncContextManager[None] | None = None

    async def __aenter__(self) -> Self:
        """Raises `LoopError` if the store is out of reach."""
        if self._serving is not None:
            raise RuntimeError("this worker is already running")
        self._serving = self._serve()
        try:
            await self._serving.__aenter__()
        except BaseException as error:
            self._serving = None
            if isinstance(error, StoreError):
                raise loop_error(error) from None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        serving, self._serving = self._serving, None
        if serving is not None:
            await serving.__aexit__(None, None, None)

    @contextlib.asynccontextmanager
    async def _serve(self) -> AsyncIterator[None]:
        store, release = lease(self._store)
        assert isinstance(store, IndexedStore)
        pool = DriverPool(self._opener, store)
        try:
            async with WorkFinder(store, pool, self._concurrency).running():
                yield
        finally:
            try:
                await pool.stop(self._grace)
            finally:
                release()
