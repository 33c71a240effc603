"""What goes to a model and what comes back, in no provider's format."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import groupby
from typing import Literal

from attrs import field, frozen

from .config import ModelSpec, ToolSpec
from .frozen import copy_with
from .jsontext import optional_whole, whole
from .messages import Message
from .problem import Problem


@frozen(slots=False)
class Request:
    """One model call. In `messages`, each call's result follows it directly, in call order."""

    model: ModelSpec
    system: str
    tools: tuple[ToolSpec, ...]
    messages: Sequence[Message]
    stream: bool = False
    token_estimate: int = field(default=0, eq=False)
    # The end of `system` that changes often, so that a provider's cache should stop before it.
    volatile_system: str = field(default="", kw_only=True, eq=False)
    # Whether the turn has made a call. From then on, settings do not force another.
    has_called: bool = field(default=False, kw_only=True, eq=False)
    # The JSON Schema of the answer, if the provider itself is to enforce it.
    output_schema: str | None = field(default=None, kw_only=True)
    # The model has refused images, so a note stands for each.
    without_images: bool = field(default=False, kw_only=True)


@frozen(slots=False)
class Usage:
    """Token counts. For every provider, `input_tokens` includes cache reads and writes."""

    input_tokens: int = field(default=0, converter=whole)
    output_tokens: int = field(default=0, converter=whole)
    cache_read_tokens: int = field(default=0, converter=whole)
    cache_write_tokens: int = field(default=0, converter=whole)

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return copy_with(
            self,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cache_read_tokens=self.cache_read_tokens + other.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
        )


NO_USAGE = Usage()


@frozen(slots=False)
class Receipt:
    """What else a reply says that bears on its price. The names are those of genai-prices."""

    cost: Decimal | None = None  # in dollars, where the provider states it
    units: tuple[tuple[str, int], ...] = ()  # such as audio tokens, or searches
    terms: tuple[tuple[str, str], ...] = ()  # such as the tier that served it


NO_RECEIPT = Receipt()


@frozen(slots=False)
class Bill:
    """What some model calls came to. `cost` is in dollars, and None if any price is unknown."""

    usage: Usage = NO_USAGE
    cost: Decimal | None = None

    def plus(self, usage: Usage, cost: Decimal | None = None) -> "Bill":
        if self.cost is None:
            return Bill(self.usage + usage, None if self.usage.total_tokens else cost)
        if cost is None:
            return Bill(self.usage + usage, None if usage.total_tokens else self.cost)
        return Bill(self.usage + usage, self.cost + cost)


NO_BILL = Bill()

# `complete` covers answers and tool calls alike; `paused` is a server-side turn to be sent again.
StopReason = Literal["complete", "paused", "truncated", "refused"]


@frozen(slots=False)
class Response:
    """A model's reply as it was read. Its call ids are still raw: maybe empty or repeated."""

    message: Message
    stop: StopReason = "complete"
    usage: Usage = NO_USAGE
    # The size of the last prompt, where `usage` sums several (Anthropic's server tools).
    context_tokens: int | None = field(default=None, converter=optional_whole)
    receipt: Receipt = field(default=NO_RECEIPT, kw_only=True, eq=False)
    # For traces, where the provider says.
    id: str = field(default="", kw_only=True, eq=False)
    model: str = field(default="", kw_only=True, eq=False)
    reasoning_tokens: int | None = field(default=None, kw_only=True, eq=False)


Nature = Literal["transient", "rejected", "overflow", "mistake", "fatal"]
Subject = Literal["reasoning", "attachment", "images", "request"]


@frozen(slots=False)
class Fault:
    """A model call that gave no reply. `nature` says what can be done about it.

    transient  the same request may work later
    rejected   the provider will never take this request's content
    overflow   the request is longer than the context window
    mistake    the provider refused the model's own tool call; the model can be told
    fatal      anything else: a bad key, no credit, an unknown model, an unreadable reply

    `about` says what a refused request might be taken without.

    reasoning   sealed reasoning that the provider cannot open, or that it finds out of place
    attachment  one of its images or files
    images      all of its images, as this model takes none
    request     nothing explains the refusal, so it may be any of those, or an overflow
    """

    problem: Problem
    nature: Nature = "fatal"
    retry_after_ms: int | None = field(default=None, converter=optional_whole)
    usage: Usage = field(default=NO_USAGE, kw_only=True)  # what the attempt was billed
    # The context window in tokens, if an overflow names it.
    window: int | None = field(default=None, kw_only=True, converter=optional_whole)
    about: Subject | None = field(default=None, kw_only=True)
    receipt: Receipt = field(default=NO_RECEIPT, kw_only=True, eq=False, repr=False)


@frozen(slots=False)
class Delta:
    """A piece of a reply in flight, shown live and never logged.

    `reset` means that the attempt was discarded: drop the text shown since the call began.
    """

    type: Literal["text", "reasoning", "reset"]
    text: str = ""


def merged(deltas: Iterable[Delta]) -> list[Delta]:
    """With neighbours of one type joined."""
    runs = groupby(deltas, lambda delta: delta.type)
    return [Delta(type, "".join(delta.text for delta in run)) for type, run in runs]


@frozen(kw_only=True, slots=False)
class Analytics:
    """A conversation in numbers."""

    user_message_count: int = 0
    assistant_message_count: int = 0  # replies that end a turn
    tool_call_count: int = 0
    turn_count: int = 0  # turns that ended in an answer
    duration_ms: int = 0  # from the first event to the latest
    avg_response_time_ms: int = 0
    is_active: bool = True
    usage: Usage = NO_USAGE
    cost: Decimal | None = None  # in dollars; None unless every price is known

    @property
    def message_count(self) -> int:
        return self.user_message_count + self.assistant_message_count
