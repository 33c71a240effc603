"""Where tracing attaches to the engine. Until it is turned on, there is no tracer."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from turnfold.core.machine.decider import Action
from turnfold.core.machine.state import State
from turnfold.core.values.events import Event, ModelFailed, ModelReplied
from turnfold.core.values.exchange import Fault, Request, Response
from turnfold.core.values.messages import ToolCall

Answer = tuple[Response | Fault, ModelReplied | ModelFailed]  # as the guards have left it


class Tracer(Protocol):
    """The spans of one conversation object."""

    def follow(self, state: State) -> None:
        """The log has grown while we drive it."""

    def stop(self, state: State) -> None:
        """We have stopped driving."""

    def raised(self, call: ToolCall, error: BaseException) -> None:
        """The error result that this call is about to give comes of an exception."""

    async def effect(self, action: Action, work: Awaitable[list[Event]]) -> list[Event]: ...

    async def model(self, action: Action, request: Request, work: Awaitable[Answer]) -> Answer: ...


new_tracer: Callable[[str], Tracer] | None = None


def tracer_for(conversation_id: str) -> Tracer | None:
    return None if new_tracer is None else new_tracer(conversation_id)
