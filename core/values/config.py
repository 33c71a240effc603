"""An agent as the log knows it: all that `decide` and a request need, and never a key."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, get_args

from attrs import field, frozen

from .jsontext import clean, flag, optional_flag, optional_seconds, size_of

DialectName = Literal["anthropic", "openai", "openai-responses", "google", "bedrock"]
HistoryModeName = Literal["full", "none", "last-n"]
GuardStage = Literal["input", "call", "result", "output"]
ProgramKind = Literal["workflow", "script"]


@frozen
class ModelSpec:
    """Everything about a model that shapes the bytes of a request."""

    provider: str  # also the origin of the opaque parts that it makes and may be sent
    name: str = ""
    dialect: DialectName | None = None  # None for a model with no wire format
    settings: str = "{}"  # a JSON object, merged into each request body
    # None streams only while someone reads the deltas.
    stream: bool | None = field(default=None, converter=optional_flag)

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.name else self.provider


@frozen
class SubagentSpec:
    asks: bool = False  # its calls that need approval wait for it, and are not denied
    timeout_ms: int | None = None  # of its own work, less its waits


@frozen
class ToolSpec:
    name: str
    description: str = field(default="", converter=clean)
    schema: str = '{"type":"object","properties":{}}'  # JSON Schema of the arguments
    repeatable: bool = field(default=False, converter=flag)
    # Its calls may need approval, so each is screened before it runs.
    guarded: bool = field(default=False, converter=flag)
    transfer_to: str | None = None  # calling it hands the conversation to this agent
    approval_timeout: float | None = field(default=None, kw_only=True, converter=optional_seconds)
    background: bool = field(default=False, kw_only=True, converter=flag)  # the turn goes on
    exclusive: bool = field(default=False, kw_only=True, converter=flag)  # runs alone, in order
    searchable: bool = field(default=False, kw_only=True, converter=flag)  # offered once found
    final: bool = field(default=False, kw_only=True, converter=flag)  # its result is the answer
    client: bool = field(default=False, kw_only=True)  # the user's own client runs it
    subagent: SubagentSpec | None = field(default=None, kw_only=True)


@frozen
class CompactionSpec:
    max_tokens: int
    keep_recent: int
    keep_tool_results: int | None = None
    within_turn: bool = False  # true since 0.2.0, and read no more
    only_on_overflow: bool = field(default=False, kw_only=True)


@frozen(slots=False)
class Config:
    name: str = "assistant"
    instructions: str = field(default="", converter=clean)
    models: tuple[ModelSpec, ...] = (ModelSpec("scripted"),)  # later ones are fallbacks
    tools: tuple[ToolSpec, ...] = ()
    output_schema: str | None = None
    share_state: bool = True
    max_iterations: int = 25
    max_retries: int = 2
    max_parallel_tools: int = 8
    max_result_chars: int = 100_000
    max_tool_calls: int | None = None
    max_total_tokens: int | None = None
    max_turns: int | None = None
    compaction: CompactionSpec | None = None
    distill_every: int | None = None

    guards: tuple[GuardStage, ...] = field(default=(), kw_only=True)  # those that it has
    validates_output: bool = field(default=False, kw_only=True)
    native_output: bool = field(default=False, kw_only=True)  # the provider enforces the schema
    max_repeats: int | None = field(default=None, kw_only=True)
    max_cost: Decimal | None = field(default=None, kw_only=True)
    # It has one turn only, so no call can be left in the background.
    foreground_only: bool = field(default=False, kw_only=True)
    program: ProgramKind | None = field(default=None, kw_only=True)  # in the place of a model
    # The agents that its transfers lead to only by way of others.
    further_transfers: tuple[str, ...] = field(default=(), kw_only=True)

    @property
    def team(self) -> tuple[str, ...]:
        """Itself, and every agent that a conversation can pass to from it."""
        direct = (tool.transfer_to for tool in self.tools if tool.transfer_to is not None)
        return (self.name, *direct, *self.further_transfers)

    def tool(self, name: str) -> ToolSpec | None:
        return self._by_name.get(name)

    @cached_property
    def _by_name(self) -> dict[str, ToolSpec]:
        return {tool.name: tool for tool in reversed(self.tools)}

    @cached_property
    def has_final_tools(self) -> bool:
        return any(tool.final for tool in self.tools)

    @cached_property
    def has_searchable_tools(self) -> bool:
        return any(tool.searchable for tool in self.tools)

    @cached_property
    def tools_size(self) -> int:
        """Of the tools that are always offered."""
        return size_of_tools(tool for tool in self.tools if not tool.searchable)


def size_of_tools(tools: Iterable[ToolSpec]) -> int:
    return sum(size_of(f"{tool.name}{tool.description}{tool.schema}") for tool in tools)


@frozen
class HistoryMode:
    """How much of the history a request holds. `limit` counts messages, for `last-n`."""

    mode: HistoryModeName = "full"
    limit: int = 5

    def __iter__(self) -> Iterator[Any]:
        """So that `mode, limit = chat.get_history_mode()` works."""
        return iter((self.mode, self.limit))

    def changed(self, mode: HistoryModeName | None, limit: int | None) -> "HistoryMode":
        """What is omitted keeps its value."""
        if mode not in (None, *get_args(HistoryModeName)):
            raise ValueError(f"history mode must be 'full', 'none' or 'last-n', not {mode!r}")
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ValueError(f"history limit must be a whole number, at least 1, not {limit!r}")
        return HistoryMode(mode or self.mode, limit or self.limit)
