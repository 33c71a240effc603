"""A conversation in numbers."""

from attrs import frozen

from ..values.exchange import NO_USAGE, Usage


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

    @property
    def message_count(self) -> int:
        return self.user_message_count + self.assistant_message_count


@frozen(slots=False)
class Tally:
    """The running totals that `Analytics` is read from."""

    user_messages: int = 0
    assistant_messages: int = 0
    tool_calls: int = 0
    turns: int = 0
    response_ms: int = 0
    started_at: int | None = None
    usage: Usage = NO_USAGE

    @classmethod
    def restore(cls, analytics: Analytics, now: int) -> "Tally":
        return cls(
            analytics.user_message_count,
            analytics.assistant_message_count,
            analytics.tool_call_count,
            analytics.turn_count,
            analytics.avg_response_time_ms * analytics.turn_count,
            now - analytics.duration_ms,
            analytics.usage,
        )

    def read(self, now: int, *, is_active: bool) -> Analytics:
        return Analytics(
            user_message_count=self.user_messages,
            assistant_message_count=self.assistant_messages,
            tool_call_count=self.tool_calls,
            turn_count=self.turns,
            duration_ms=0 if self.started_at is None else max(now - self.started_at, 0),
            avg_response_time_ms=self.response_ms // max(self.turns, 1),
            is_active=is_active,
            usage=self.usage,
        )
