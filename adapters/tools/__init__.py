"""Tools: whatever a model can call."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import product, starmap
from typing import Any, Protocol, runtime_checkable

from attrs import field, frozen

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import ToolCall, ToolResult, checked_json

from .context import RunContext, ToolContext
from .timeouts import checked_timeout

__all__ = [
    "CheckedTool",
    "Deferred",
    "OutcomeUnknown",
    "RunContext",
    "Tool",
    "ToolContext",
    "Toolset",
]


@frozen(kw_only=True)
class Deferred:
    """Returned by a tool whose result will come later, through `resolve`.

    The call stays open in the log and holds no process. Past `timeout` seconds, its outcome is
    unknown.
    """

    timeout: float | None = field(default=None, converter=checked_timeout)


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

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult | Any:
        """Validate the arguments and do the work. An exception becomes an error result.

        It may also give a `Deferred`, which is typed as `Any` so that callers need not narrow.
        """


class CheckedTool(ABC):
    """A `Tool` of ours, which can say what its function would get. Users' own need only be `Tool`.

    Its `run` passes on exactly the `checked_arguments` of a call that has been screened.
    """

    @abstractmethod
    def check(self, call: ToolCall) -> str | ToolResult:
        """The JSON of what the function would get, defaults included; or else an error result.

        Checking that JSON again gives it back, unless the function has changed.
        """

    @abstractmethod
    def are_same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        """Whether the function would get the same from both, generated defaults aside."""

    @abstractmethod
    async def needs_approval(self, call: ToolCall, context: RunContext) -> bool:
        """Ask the tool's rule about a call whose arguments have been checked. It may raise."""

    def is_same(self, call: ToolCall, other: ToolCall) -> bool:
        """An approver may have edited a call, so both what was asked and what was fixed count."""
        return any(starmap(self.are_same, product(_versions(call), _versions(other))))

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        """For a tool of the user's that wraps this one. A conversation asks the methods above."""
        if isinstance(checked := self.check(call), ToolResult):
            return checked
        try:
            return await self.needs_approval(call, RunContext())
        except Exception:  # a rule that raises has not shown the call to be safe
            return True

    @property
    def enabled(self) -> Callable[[RunContext], object] | None:
        """The user's function, plain or async, that says whether the tool is on offer."""
        return None


def _versions(call: ToolCall) -> list[dict[str, Any]]:
    return [call.arguments] + ([] if checked_json(call) is None else [call.checked_arguments])


@runtime_checkable
class Toolset(Protocol):
    """One entry of a `tools` list that brings several tools, such as an MCP server."""

    def tools(self) -> Sequence[Tool]: ...


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its effect happened, as after a lost connection.

    The model is told so, and the same call is not run again in this turn.
    """
