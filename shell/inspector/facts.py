"""All that the page shows, worked out here by the core, as plain data."""

from collections.abc import Sequence
from typing import Any

from turnfold.core.formats.codec import encode_event
from turnfold.core.formats.dialects.portable import IMAGE_TYPES, data_url
from turnfold.core.machine.decider import decide
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.views.replay import narration
from turnfold.core.views.replay.moments import Asking, Moment, askings, request_body
from turnfold.core.views.replay.narration import Entry, Tone

from .charts import spans, token_bars
from .versions import Versions

Json = dict[str, Any]

_BRIEF_CHARS = 120  # of what each event repeats, or the page would outgrow the log
_TONES: dict[type, Tone] = {
    c.AwaitUser: "user",
    c.AwaitApproval: "wait",
    c.CallModel: "model",
    c.RunTools: "tool",
    c.AwaitTools: "tool",
}
_FACTS = ("Agent", "Turn", "Messages", "Tokens", "Open calls")
_GROUP_FACTS = ("Speaker", "Transcript", "Words", "Tokens", "Open calls")


def facts(moments: Sequence[Moment], title: str) -> Json:
    versions = Versions()
    steps: list[Json] = []
    entries: list[Json] = []
    requests: list[Json] = []
    shown = None
    for moment, asking in zip(moments, askings(moments), strict=True):
        if asking is not None and asking is not shown:
            requests.append(_request(shown := asking, versions))
        entries += map(_entry, narration.entries(moment))
        setup = moment.state.setup
        values = f'{{"state":{setup.values.text},"metadata":{setup.metadata.text}}}'
        positions = {
            "entries": len(entries),
            "request": len(requests) - 1 if requests else None,
            "values": versions.add(values.encode(), "values"),
        }
        steps.append(_step(moment) | positions)
    calls = [moment.seq for moment in moments if moment.basis is not None]
    return {
        "title": title,
        "totals": _totals(moments, len(calls)),
        "fact_names": _FACTS if moments[0].group is None else _GROUP_FACTS,
        "steps": steps,
        "entries": entries,
        "requests": requests,
        "versions": versions.stored,
        "calls": calls,
        "spans": spans(moments),
        "tokens": token_bars(moments),
    }


def _request(asking: Asking, versions: Versions) -> Json:
    request = asking.request()
    body, model, basis = request_body(request), request.model, asking.basis
    # Requests resemble each other only in one format, and under one kind of window.
    lane = (model.provider, model.dialect, basis.state.setup.history_mode.mode)
    if asking.outcome is None:
        when = f"Due at #{basis.seq}"
    else:
        when = f"Built at #{basis.seq}, ended at #{asking.outcome}"
    size = f"{len(body):,} bytes" if model.dialect else "no wire format"
    return {"version": versions.add(body, lane), "caption": f"{when} · {model} · {size}"}


def _entry(entry: Entry) -> Json:
    """Only an image that the log itself holds is shown: a URL would be fetched."""
    fields = entry._asdict()
    held = (each for each in fields.pop("images") if each.data and each.media_type in IMAGE_TYPES)
    return fields | {"pictures": [data_url(image) for image in held]}


def _step(moment: Moment) -> Json:
    command = decide(moment.state)
    tone = _TONES.get(type(command), "plain")
    return {
        "type": moment.event.type,
        "tone": narration.tone_of(moment.event),
        "gist": _brief(narration.gist(moment)),
        "at": moment.logged.at,
        "line": encode_event(moment.logged),
        "decision": (type(command).__name__, _brief(narration.meaning(command)), tone),
        "facts": [_brief(fact) for fact in _state(moment)],
    }


def _state(moment: Moment) -> list[str]:
    state, group, turn = moment.state, moment.group, moment.state.turn
    calls = list(turn.calls.values())[:10] if turn else ()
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


def _totals(moments: Sequence[Moment], model_calls: int) -> list[list[str]]:
    counts = {
        "event": len(moments),
        "model call": model_calls,
        "tool run": sum(isinstance(moment.event, e.ToolStarted) for moment in moments),
        "token": narration.usage_of(moments[-1]).total_tokens,
    }
    return [narration.counted(number, noun).split(" ", 1) for noun, number in counts.items()]


def _brief(text: str) -> str:
    return text if len(text) <= _BRIEF_CHARS else f"{text[:_BRIEF_CHARS]}…"
