"""Models: whatever can answer a request."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from returns.result import Result

from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response

# Slow preparations that are best made while a model thinks: once a request has been sent.
meanwhile: set[Callable[[], object]] = set()


@runtime_checkable
class Model(Protocol):
    @property
    def spec(self) -> ModelSpec:
        """What the log records about this model."""

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        """Make one attempt, streamed if `request.stream`. Retrying is the core's decision."""
