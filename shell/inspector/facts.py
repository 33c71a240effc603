"""All that the page shows, worked out here by the core, as plain data."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from turnfold.core.formats.codec import encode_event
from turnfold.core.formats.dialects.portable import IMAGE_TYPES, data_url
from turnfold.core.machine import tree
from turnfold.core.machine.decider import decide
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.views.replay import narration
from turnfold.core.views.replay.entries import Entry
from turnfold.core.views.replay.gists import Tone, call_of, cut_off, gist, tone_of
from turnfold.core.views.replay.moments import Moment, lazy_requests
from turnfold.core.views.replay.transcript import named, total_cost, transcript

from .charts import spans
from .requests import Requests
from .texts import Texts
from .versions import Versions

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
        "entries": [_entry(entry, texts) for entry in transcript(moments)],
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


def _entry(entry: Entry, texts: Texts) -> Json:
    """Only an image that the log itself holds is shown: a URL would be fetched."""
    held = (each for each in entry.images if each.data and each.media_type in IMAGE_TYPES)
    optional = {
        "about": entry.about,
        "cost": entry.cost is not None and narration.dollars(entry.cost),
        "depth": len(entry.path),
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
    return step | {"depth": len(moment.path)} if moment.path else step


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
