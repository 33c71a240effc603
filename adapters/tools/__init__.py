"""Tools: whatever a model can call."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from attrs import field, frozen

from turnfold.core.config import ToolSpec
from turnfold.core.jsontext import parse
from turnfold.core.messages import ToolCall, ToolResult

if TYPE_CHECKING:
    from ..stores import Store


@frozen(kw_only=True, slots=False)
class ToolContext:
    """What a tool may know about its call. Ask for it with a parameter of this type."""

    call_id: str = ""
    idempotency_key: str = ""  # the same on every attempt at this call, and for no other call
    conversation_id: str = ""
    user_id: str | None = None
    deps: Any = None
    _state_json: str = field(default="{}", repr=False)
    _store: "Store | None" = field(default=None, repr=False)  # for the memory tools

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of the conversation's state as the call started."""
        state: dict[str, Any] = parse(self._state_json)
        return state


@runtime_checkable
class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec:
        """What the model and the log are told about this tool."""

    @property
    def timeout(self) -> float | None:
        """Seconds that a call may take. The driver enforces it, by cancelling `run`."""

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        """Whether the call needs approval, or an error result if it could never run.

        Asked once for each call, and only if `spec.guarded`.
        """

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        """Validate the arguments and do the work. An exception becomes an error result."""


@runtime_checkable
class Toolset(Protocol):
    """One entry of a `tools` list that brings several tools, such as an MCP server."""

    def tools(self) -> Sequence[Tool]: ...


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its effect happened, as after a lost connection.

    The model is told so, and the same call is not run again in this turn.
    """
