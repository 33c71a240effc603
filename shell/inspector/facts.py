"""All that the page shows, worked out here by the core, as plain data."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from turnfold.core.log.codec import encode_event
from turnfold.core.machine import tree
from turnfold.core.machine.decider import decide
from turnfold.core.providers.writing import data_url
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.exchange import NO_USAGE, Usage
from turnfold.core.values.messages import IMAGE_TYPES
from turnfold.core.views.calls import spending_at
from turnfold.core.views.replay import narration
from turnfold.core.views.replay.moments import Moment, lazy_requests
from turnfold.core.views.replay.narration import Tone, brief, call_of, cut_off, gist, tone_of
from turnfold.core.views.replay.transcript import Entry, named, total_cost, transcript

from .requests import Requests, Texts, Versions

Json = dict[str, Any]

_BRIEF_CHARS = 120  # of what each event repeats, or the page would outgrow the log
_TONES: dict[type, Tone] = {
    c.AwaitUser: "user",
    c.AwaitApproval: "wait",
    c.AwaitResults: "wait",
    c.CallModel: "model",
    c.RunTools: "tool",
    c.AwaitTools: "tool",
}
_FACTS = ("Agent", "Turn", "Messages", "Tokens", "Open calls")
_GROUP_FACTS = ("Speaker", "Transcript", "Words", "Tokens", "Open calls")


def facts(moments: Sequence[Moment], title: str) -> Json:
    texts, versions = Texts(), Versions()
    requests = Requests(texts, versions)
    steps: list[Json] = [
        _step(moment, texts)
        | {"request": lazy and requests.index_of(lazy, moment), "values": values}
        for moment, lazy, values in zip(
            moments, lazy_requests(moments), _values(moments, versions), strict=True
        )
    ]
    requests.add_exact_bytes(sum(len(step["line"]) for step in steps))
    calls = [moment.seq for moment in moments if moment.basis is not None]
    drawn = spans(moments)
    return {
        "title": title,
        "totals": _totals(moments, len(calls), drawn),
        "fact_names": _FACTS if moments[0].group is None else _GROUP_FACTS,
        "steps": steps,
        "entries": [entry_facts(entry, texts) for entry in transcript(moments)],
        "calls": calls,
        "spans": drawn,
        "requests": requests.stored,
        "messages": requests.messages,
        "toolsets": requests.toolsets,
        "versions": versions.stored,
        "texts": texts.stored,  # last, as the others add to it
    }


def _values(moments: Sequence[Moment], versions: Versions) -> Iterator[int]:
    shown, version = None, 0
    for setup in (moment.root.setup for moment in moments):
        if setup is not shown:
            text = f'{{"state":{setup.values.text},"metadata":{setup.metadata.text}}}'
            shown, version = setup, versions.add(text.encode(), "values")
        yield version


def entry_facts(entry: Entry, texts: Texts) -> Json:
    """Only an image that the log itself holds is shown: a URL would be fetched."""
    held = (each for each in entry.images if each.data and each.media_type in IMAGE_TYPES)
    optional = {
        "about": entry.about,
        "cost": entry.cost is not None and narration.dollars(entry.cost),
        "within": entry.within,
        "lane": "/".join(entry.path[:1]),
        "edit": entry.edit,
        "pictures": [data_url(image) for image in held],
    }
    return {
        "seq": entry.arrived or entry.seq,
        "tone": entry.tone,
        "style": entry.style,
        "label": entry.label,
        "text": texts.add(entry.text),
    } | {name: value for name, value in optional.items() if value}


def _step(moment: Moment, texts: Texts) -> Json:
    command = decide(moment.root)
    meaning, tone = narration.meaning(command), _TONES.get(type(command), "plain")
    step = {
        "type": moment.event.type,
        "tone": "bad" if cut_off(moment) else tone_of(moment.event),
        "gist": texts.add(_brief(_gist(moment))),
        "at": moment.logged.at,
        "line": encode_event(moment.logged),
        "decision": [texts.add(_brief(it)) for it in (type(command).__name__, meaning, tone)],
        "facts": [texts.add(_brief(fact)) for fact in _state(moment)],
    }
    if isinstance(moment.event, e.CallEvent):
        step["is_about_call"] = True
    if moment.path:
        agent = moment.side_task or moment.state.config.name
        step |= {
            "depth": len(moment.path),
            "lane": moment.path[0],
            "agent": texts.add(_brief(agent)),
        }
    return step


def _gist(moment: Moment) -> str:
    call = call_of(moment) if isinstance(moment.event, e.CallEvent) else None
    if call is None:
        return gist(moment)
    by = getattr(moment.event, "by", None)
    call = tree.own_call(moment.state, call.request.id) or call
    return " · ".join(filter(None, (gist(moment), by and f"by {by}", named(call.request))))


def _state(moment: Moment) -> list[str]:
    state, group, turn = moment.state, moment.group, moment.state.turn
    calls = islice(state.own_calls(), 10)
    open_calls = ", ".join(f"{call.request.name} ({call.status})" for call in calls) or "none"
    common = [f"{narration.usage_of(moment).total_tokens:,}", open_calls]
    if group is not None:
        speaker = group.episode.speaker if group.episode else "nobody"
        return [speaker, narration.counted(len(group.history), "line"), f"{group.words:,}", *common]
    return [
        state.setup.agent or "none",
        f"{turn.number}, step {turn.steps}" if turn else f"{state.turns_ended} ended",
        f"{state.history.length:,}" + (f" + {len(state.inbox):,} queued" if state.inbox else ""),
        *common,
    ]


def _totals(moments: Sequence[Moment], model_calls: int, drawn: list[Json]) -> list[list[str]]:
    counts = {
        "event": len(moments),
        "model call": model_calls,
        "tool run": sum(isinstance(moment.event, e.ToolStarted) for moment in moments),
        "token": sum(usage[0] + usage[2] for span in drawn if (usage := span.get("usage"))),
    }
    totals = [narration.counted(number, noun).split(" ", 1) for noun, number in counts.items()]
    return [*totals, [cost, "spent"]] if (cost := total_cost(moments)) else totals


def _brief(text: str) -> str:
    return narration.brief(text, _BRIEF_CHARS)


# The numbers behind the charts: the time, tokens and cost of each model call and tool run.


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
            whose = f"{moment.state.config.name}: " if moment.path else ""
            running[call.key] = _Span(
                *(event.at, moment.seq, moment.seq, 0, whose + call.request.name, "tool"),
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
