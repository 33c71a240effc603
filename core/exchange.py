"""What goes to a model and what comes back, in no provider's format."""

from collections.abc import Sequence
from typing import Literal

from attrs import field

from .config import ModelSpec, ToolSpec
from .messages import Message
from .values import Problem, frozen


@frozen
class Request:
    """One model call. In `messages`, each call's result follows it directly, in call order."""

    model: ModelSpec
    system: str
    tools: tuple[ToolSpec, ...]
    messages: Sequence[Message]
    stream: bool = False
    token_estimate: int = field(default=0, eq=False)


@frozen
class Usage:
    """Token counts. For every provider, `input_tokens` includes cache reads and writes."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
        )


NO_USAGE = Usage()

# `complete` covers answers and tool calls alike; `paused` is a server-side turn to be sent again.
StopReason = Literal["complete", "paused", "truncated", "refused"]


@frozen
class Response:
    """A model's reply as it was read. Its call ids are still raw: maybe empty or repeated."""

    message: Message
    stop: StopReason = "complete"
    usage: Usage = NO_USAGE
    # The size of the last prompt, where `usage` sums several (Anthropic's server tools).
    context_tokens: int | None = None


@frozen
class Fault:
    """A model call that gave no reply. `nature` says what can be done about it.

    transient  the same request may work later
    rejected   the provider will never take this request's content
    overflow   the request is longer than the context window
    mistake    the provider refused the model's own tool call; the model can be told
    fatal      anything else: a bad key, no credit, an unknown model, an unreadable reply
    """

    problem: Problem
    nature: Literal["transient", "rejected", "overflow", "mistake", "fatal"] = "fatal"
    retry_after_ms: int | None = None


@frozen
class Delta:
    """A piece of a reply in flight, shown live and never logged.

    `reset` means that the attempt was discarded: drop the text shown since the call began.
    """

    type: Literal["text", "reasoning", "reset"]
    text: str = ""
