"""Where tracing attaches to the driver. Until it is turned on, nothing is wrapped."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from turnfold.adapters.models import Model
from turnfold.adapters.tools import Tool
from turnfold.core.machine.state import State


class Spans:
    """The spans of one conversation object."""

    def __init__(self, conversation_id: str) -> None:
        self.conversation_id = conversation_id

    def follow(self, state: State) -> None:
        """The log has grown while we drive it."""

    def stop(self, state: State) -> None:
        """We have stopped driving."""

    def inside_turn(self) -> AbstractContextManager[object]:
        """Around a side job, such as a summary, so that it counts as part of the running turn."""
        return nullcontext()

    def model(self, model: Model, state: State) -> Model:
        return model

    def tool(self, tool: Tool, state: State) -> Tool:
        return tool


new_spans: Callable[[str], Spans] = Spans
