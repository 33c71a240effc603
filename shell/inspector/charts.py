"""The numbers behind the two charts: where the time went, and the tokens of each step."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turnfold.core.values import events as e
from turnfold.core.views.replay.moments import Moment
from turnfold.core.views.replay.narration import gist, tone_of


class _Span(NamedTuple):
    start: int  # in milliseconds
    began: int  # the `seq` at which it did
    seq: int  # and that at which it ended
    ms: int
    label: str
    tone: str


def spans(moments: Sequence[Moment]) -> list[dict[str, Any]]:
    """Model calls and tool runs, on a clock that stops while there is neither.

    A wait for the user would otherwise dwarf them all.
    """
    drawn, busy_until, idle = [], 0, 0
    for span in sorted(_spans(moments)):
        idle += max(span.start - busy_until, 0)
        busy_until = max(busy_until, span.start + span.ms)
        drawn.append(span._replace(start=span.start - idle)._asdict())
    return drawn


def _spans(moments: Sequence[Moment]) -> Iterator[_Span]:
    running: dict[str, Moment] = {}
    for moment in moments:
        seq, event = moment.seq, moment.event
        if moment.basis is not None and isinstance(event, e.ModelCalled):
            config, ms = moment.basis.state.config, max(event.took_ms, 0)
            label = config.name if moment.group else str(config.models[event.model])
            yield _Span(event.at - ms, moment.basis.seq, seq, ms, label, tone_of(event))
        elif isinstance(event, e.ToolStarted):
            running[event.call_id] = moment
        elif isinstance(event, e.DriverStarted):
            running.clear()  # nobody knows how long those ran before the crash
        elif isinstance(event, e.ToolFinished) and event.result.call_id in running:
            began = running.pop(event.result.call_id)
            ms = max(event.at - began.event.at, 0)
            yield _Span(began.event.at, began.seq, seq, ms, gist(moment), tone_of(event))


def token_bars(moments: Sequence[Moment]) -> list[dict[str, int]]:
    """One for each reply, and for each summary or subagent that used tokens."""
    return [
        {
            "seq": moment.seq,
            "input": usage.input_tokens,
            "cached": min(usage.cache_read_tokens, usage.input_tokens),
            "output": usage.output_tokens,
        }
        for moment in moments
        if (usage := getattr(moment.event, "usage", None)) and usage.total_tokens
    ]
