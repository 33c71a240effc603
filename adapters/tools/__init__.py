"""Tools, which are whatever a model can call, and what they are told about a conversation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import product, starmap
from typing import TYPE_CHECKING, Any, Generic, Protocol, cast, runtime_checkable

from attrs import field, frozen
from typing_extensions import TypeVar

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.frozen import NO_VALUES, JsonObject
from turnfold.core.values.jsontext import clean, dump, optional_seconds, parse
from turnfold.core.values.messages import ToolCall, ToolResult, checked_json

if TYPE_CHECKING:
    from ..stores import Store

__all__ = [
    "CheckedTool",
    "Deferred",
    "OutcomeUnknown",
    "RunContext",
    "Tool",
    "ToolContext",
    "Toolset",
]

Deps = TypeVar("Deps", default=Any, covariant=True)


@frozen(kw_only=True, slots=False)
class RunContext(Generic[Deps]):
    """What a guard, a rule or a function for instructions may know."""

    conversation_id: str = ""
    user_id: str | None = None
    deps: Deps = field(default=cast(Any, None))
    _values: JsonObject = field(default=NO_VALUES, repr=False)

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of the conversation's state as the call started."""
        state: dict[str, Any] = parse(self._values.text)
        return state


@frozen(kw_only=True, slots=False)
class ToolContext(RunContext[Deps]):
    """What a tool may know about its call. Ask for it with a parameter of this type."""

    call_id: str = ""
    idempotency_key: str = ""  # the same on every attempt at this call, and for no other call
    _store: "Store | None" = field(default=None, repr=False)  # for the memory tools
    _show: Callable[[str], None] | None = field(default=None, repr=False, eq=False)
    _changes: list[tuple[str, str]] = field(factory=list, repr=False, eq=False)  # key and JSON
    _on_cut_off: Callable[[Callable[[], str]], None] | None = field(
        default=None, repr=False, eq=False
    )

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of the conversation's state as the call started, with what the call has set."""
        state: dict[str, Any] = parse(self._changed().text)
        return state

    def set_state(self, key: str, value: object) -> None:
        """Set a JSON value in the state. It is stored with this call's result. Dots nest."""
        change = clean(key), dump(value)
        self._changed().set(*change)  # raises now, in the tool, if it cannot go there
        self._changes.append(change)

    def progress(self, text: str) -> None:
        """Show how the call is going, from any thread. It is not logged."""
        if self._show is not None:
            self._show(clean(text))

    def if_cut_off(self, output_so_far: Callable[[], str]) -> None:
        """Say what to keep if the call is cancelled or times out. It must return at once."""
        if self._on_cut_off is not None:
            self._on_cut_off(output_so_far)

    def _changed(self) -> JsonObject:
        values = self._values
        for change in self._changes:
            values = values.set(*change)
        return values


def values_set(context: ToolContext) -> list[tuple[str, str]]:
    """Each key that the tool has set, with its JSON."""
    return context._changes.copy()


def checked_timeout(value: Any, name: str = "timeout") -> float | None:
    """Seconds, or None for no limit."""
    if value is None:
        return None
    rule = f"{name} must be a positive number of seconds, or None, not {value!r}"
    if not hasattr(value, "__float__"):
        raise TypeError(rule)
    if not value > 0:
        raise ValueError(rule)
    return optional_seconds(value)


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

    spec: ToolSpec
    timeout: float | None
    max_result_chars: int | None = None  # if that is less than the agent's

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

    @abstractmethod
    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult | Any: ...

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


class _PlainTool(CheckedTool):
    """A user's own `Tool`. Its `screen` is its check and its rule in one."""

    def __init__(self, tool: Tool) -> None:
        self._tool, self.spec, self.timeout = tool, tool.spec, tool.timeout
        self.max_result_chars = getattr(tool, "max_result_chars", None)

    def check(self, call: ToolCall) -> None:  # type: ignore[override]
        return None

    def are_same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        return one == other

    async def needs_approval(self, call: ToolCall, context: RunContext) -> Any:
        return await self._tool.screen(call)

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult | Any:
        return await self._tool.run(call, context)


def as_checked(tool: Tool) -> CheckedTool:
    """So that the engine has one kind of tool to ask."""
    return tool if isinstance(tool, CheckedTool) else _PlainTool(tool)


def _versions(call: ToolCall) -> list[dict[str, Any]]:
    return [call.arguments] + ([] if checked_json(call) is None else [call.checked_arguments])


@runtime_checkable
class Toolset(Protocol):
    """One entry of a `tools` list that brings several tools, such as an MCP server."""

    def tools(self) -> Sequence[Tool]: ...


class OutcomeUnknown(Exception):
    """Raised by a tool that cannot tell whether its effect happened, as after a lost connection.

    The model is told so, and the same call is not run again until a person has heard of it.
    """
