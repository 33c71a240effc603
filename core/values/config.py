"""An agent as the log knows it: all that `decide` and a request need, and never a key."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

from attrs import field, frozen

from .jsontext import clean

DialectName = Literal["anthropic", "openai", "openai-responses", "google", "bedrock"]
HistoryModeName = Literal["full", "none", "last-n"]


@frozen
class ModelSpec:
    """Everything about a model that shapes the bytes of a request."""

    provider: str  # also the origin of the opaque parts that it makes and may be sent
    name: str = ""
    dialect: DialectName | None = None  # None for a model with no wire format
    settings: str = "{}"  # a JSON object, merged into each request body
    stream: bool | None = None  # None streams only while someone reads the deltas

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}" if self.name else self.provider


@frozen
class ToolSpec:
    name: str
    description: str = field(default="", converter=clean)
    schema: str = '{"type":"object","properties":{}}'  # JSON Schema of the arguments
    repeatable: bool = False
    guarded: bool = False  # its calls may need approval, so each is screened before it runs
    transfer_to: str | None = None  # calling it hands the conversation to this agent
    approval_timeout: float | None = field(default=None, kw_only=True)  # seconds
    background: bool = field(default=False, kw_only=True)  # the conversation goes on meanwhile
    exclusive: bool = field(default=False, kw_only=True)  # it runs alone, in call order
    searchable: bool = field(default=False, kw_only=True)  # it is offered only once it is found
    final: bool = field(default=False, kw_only=True)  # its result is the turn's answer


@frozen
class CompactionSpec:
    max_tokens: int
    keep_recent: int


@frozen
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

    def tool(self, name: str) -> ToolSpec | None:
        for tool in self.tools:
            if tool.name == name:
                return tool
        return None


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
