"""The one error type of the public API."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from returns.result import Failure, Result, Success

from turnfold.adapters.stores import StoreError
from turnfold.core.values.problem import Problem

T = TypeVar("T")


class LoopError(Exception):
    """An expected failure. `messages` is the transcript so far, with every call answered."""

    def __init__(self, kind: str, message: str, messages: Sequence[Any] = ()) -> None:
        super().__init__(kind, message)
        self.kind, self.message, self.messages = kind, message, list(messages)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def loop_error(cause: Problem | StoreError, messages: Sequence[Any] = ()) -> LoopError:
    message = cause.message if isinstance(cause, Problem) else str(cause)
    return LoopError(cause.kind, message, messages)


def or_raise(outcome: T | Problem) -> T:
    if isinstance(outcome, Problem):
        raise loop_error(outcome)
    return outcome


def unwrap(result: Result[T, LoopError]) -> T:
    """The value, or else raise the `LoopError` itself."""
    if isinstance(result, Failure):
        raise result.failure()
    return result.unwrap()


async def attempt(
    work: Awaitable[T | Problem], transcript: Callable[[], Sequence[Any]] = list
) -> Result[T, LoopError]:
    """The edge of the shell: a problem, returned or raised, becomes a `Failure`."""
    try:
        outcome = await work
    except (LoopError, StoreError) as raised:
        error = raised if isinstance(raised, LoopError) else loop_error(raised)
        error.messages = error.messages or list(transcript())
        return Failure(error)
    if isinstance(outcome, Problem):
        return Failure(loop_error(outcome, transcript()))
    return Success(outcome)
