"""A conversation in numbers."""

from decimal import Decimal

from attrs import frozen

from .exchange import NO_USAGE, Usage


@frozen(kw_only=True, slots=False)
class Analytics:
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
