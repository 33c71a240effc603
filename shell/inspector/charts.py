"""The numbers behind the charts: the time, tokens and cost of each model call and tool run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from turnfold.core.values import events as e
from turnfold.core.values.exchange import NO_USAGE, Usage
from turnfold.core.views.replay.gists import call_of, cut_off, tone_of
from turnfold.core.views.replay.moments import Moment
from turnfold.core.views.replay.narration import brief
from turnfold.core.views.spending import spending_at


class _Span(NamedTuple):
    start: int  # in milliseconds
    began: int  # the `seq` at which it did
    seq: int  # and that at which it ended
    ms: int
    label: str
    tone: str
    about: str = ""
    mark: str = ""  # what was unusual about it
    depth: int = 0
    usage: Usage = NO_USAGE
    cost: float | None = None


def spans(moments: Sequence[Moment]) -> list[dict[str, Any]]:
    """Model calls and tool runs, on a clock that stops while there is neither.

    A wait for the user would otherwise dwarf them all.
    """
    drawn, busy_until, idle = [], 0, 0
    for span in sorted(_spans(moments), key=lambda it: (it.start, it.began, it.seq)):
        idle += max(span.start - busy_until, 0)
        busy_until = max(busy_until, span.start + span.ms)
        usage = span.usage
        cached = min(usage.cache_read_tokens, usage.input_tokens)
        tokens = usage.total_tokens and [usage.input_tokens, cached, usage.output_tokens]
        fields = span._replace(start=span.start - idle)._asdict() | {"usage": tokens or None}
        drawn.append({name: value for name, value in fields.items() if value not in (None, "")})
    return drawn


def _spans(moments: Sequence[Moment]) -> Iterator[_Span]:
    running: dict[str, _Span] = {}  # by the call's key
    last_sign_of_life = 0
    for moment in moments:
        event, call = moment.event, call_of(moment)
        if billed := _billed(moment):
            yield billed
        if isinstance(event, e.ToolStarted) and call:
            running[call.key] = _Span(
                *(event.at, moment.seq, moment.seq, 0, call.request.name, "tool"),
                about=brief(call.request.arguments_json, 60),
                mark=f"attempt {call.attempts + 1}" if call.attempts else "",
                depth=len(moment.path),
            )
        elif isinstance(event, e.ToolFinished | e.CallDeferred) and call and call.key in running:
            span = _ended(running.pop(call.key), moment.seq, event.at, tone_of(event))
            yield span._replace(mark=_mark(event) or span.mark)
        for lost in cut_off(moment):  # nobody knows how much longer it ran
            if lost.key in running:
                span = _ended(running.pop(lost.key), moment.seq, last_sign_of_life, "bad")
                yield span._replace(mark="crash")
        if moment.logged.epoch:
            last_sign_of_life = event.at
    for span in running.values():
        yield _ended(span, moments[-1].seq, last_sign_of_life, "wait")._replace(mark="unfinished")


def _ended(span: _Span, seq: int, at: int, tone: str) -> _Span:
    return span._replace(seq=seq, ms=max(at - span.start, 0), tone=tone)


def _mark(event: e.ToolFinished | e.CallDeferred) -> str:
    if isinstance(event, e.CallDeferred):
        return "deferred"
    return "outcome unknown" if event.outcome == "unknown" else ""


def _billed(moment: Moment) -> _Span | None:
    seq, event, before = moment.seq, moment.event, moment.before
    depth = len(moment.path) - bool(moment.side_task)  # in subagents
    span = _Span(event.at, seq, seq, 0, "", tone_of(event), depth=depth)
    cost = None if (exact := getattr(event, "cost", None)) is None else float(exact)
    match event:
        case e.ModelReplied() | e.ModelFailed() if moment.basis is not None:
            config, ms = moment.basis.state.config, max(event.took_ms, 0)
            model = str(config.models[event.model])
            label = moment.side_task or (config.name if moment.group or moment.path else model)
            span = span._replace(start=event.at - ms, began=moment.basis.seq, ms=ms, label=label)
            return span._replace(about=model * (label != model), usage=event.billed, cost=cost)
        case e.ReplyDiscarded():
            return span._replace(label=event.model, mark="discarded", usage=event.usage, cost=cost)
        case e.Summarized() | e.SummaryFailed() | e.Distilled() | e.ToolFinished():
            if spending_at(moment) is None:  # its child's own calls are drawn
                return None
            if isinstance(event, e.ToolFinished):
                return span._replace(label="subagent", usage=event.usage)
            label = e.DISTILLER if isinstance(event, e.Distilled) else e.SUMMARY
            span = _ended(span._replace(start=before.at), seq, event.at, span.tone)
            return span._replace(label=label, usage=event.usage)
        case _:
            return None
