"""A report, or its comparison with a baseline, as one HTML page that only draws."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from turnfold.core.evals.statistics import mean
from turnfold.core.evals.steps import are_same_calls
from turnfold.core.values import events as e
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall
from turnfold.core.views.replay.moments import Moment, unfold
from turnfold.core.views.replay.narration import dollars
from turnfold.core.views.replay.transcript import said, transcript

from .. import inspector
from ..errors import or_raise
from ..inspector import Page, asset
from ..inspector.facts import entry_facts
from ..inspector.requests import Texts
from .report import Comparison, Report, flaw_of
from .trials import Change, Trial

Json = dict[str, Any]


def page_of(result: Report | Comparison) -> str:
    sides = [result.baseline, result.report] if isinstance(result, Comparison) else [result]
    texts = Texts()
    facts = {
        "title": sides[-1].name,
        "sides": [_side(report) for report in sides],
        "comparison": _comparison(result) if isinstance(result, Comparison) else None,
        "cases": [_case(id, sides, texts) for id in sides[-1].cases],
        "texts": texts.stored,  # last, as the others add to it
    }
    return _page().showing(dump(facts))


def _side(report: Report) -> Json:
    return {
        "score": report.score if report.scores else None,
        "interval": report.interval,
        "cases": len(report.scores),
        "trials": len(report.trials),
        "unscored": report.unscored,
        "cost": report.cost is not None and dollars(report.cost),
        "objection": report.objection,
    }


def _comparison(comparison: Comparison) -> Json:
    return {
        "difference": comparison.difference if comparison.differences else None,
        "interval": comparison.interval,
        "p_value": comparison.p_value,
        "is_worse": comparison.is_worse,
        "is_better": Comparison(comparison.baseline, comparison.report).is_worse,
        "objection": comparison.objection,
        "smallest_drop": comparison.smallest_drop_found,
        "differences": list(comparison.differences.items()),
    }


def _case(id: str, sides: Sequence[Report], texts: Texts) -> Json:
    seen: list[tuple[ToolCall, ...]] = []
    return {
        "id": id,
        "means": [mean(it.scores[id]) if id in it.scores else None for it in sides],
        "trials": [[_trial(trial, seen, texts) for trial in it.cases[id]] for it in sides],
    }


def _trial(trial: Trial, seen: list[tuple[ToolCall, ...]], texts: Texts) -> Json:
    moments = or_raise(unfold(trial.events))
    entries = transcript(moments)
    # In the transcript's order, which untangles the subagents that worked side by side.
    told = (moments[seq - 1] for seq in dict.fromkeys(entry.seq for entry in entries))
    return {
        "score": trial.score,
        "flaw": flaw_of(trial),
        "problem": trial.problem,
        "checks": [(name, it, trial.reasons.get(name, "")) for name, it in trial.scores.items()],
        "entries": [entry_facts(entry, texts) for entry in entries],
        "steps": [(it.seq, kind) for it in told if (kind := _kind_of_step(it, seen)) is not None],
        "changes": [_change(change, texts) for change in trial.changes],
    }


def _kind_of_step(moment: Moment, seen: list[tuple[ToolCall, ...]]) -> int | None:
    """Within one case, the same number for all the replies that make the same calls."""
    if not isinstance(moment.event, e.ModelReplied):
        return None
    calls, config = moment.event.message.tool_calls, moment.state.config
    for kind, others in enumerate(seen):
        if are_same_calls(calls, others, config):
            return kind
    seen.append(calls)
    return len(seen) - 1


def _change(change: Change, texts: Texts) -> Json:
    recorded, now = (
        [
            entry._replace(about="denied" * (entry.about in denied))
            for entry in said(change.seq, [it])
        ]
        for it, denied in ((change.recorded, change.denied), (change.now, ()))
    )
    return {
        "seq": change.seq,
        "after": change.after,
        "recorded": [entry_facts(entry, texts) for entry in recorded],
        "now": [entry_facts(entry, texts) for entry in now],
    }


@cache
def _page() -> Page:
    css, js = (
        [asset(inspector.__name__, f"entries.{kind}"), asset(__package__, f"page.{kind}")]
        for kind in ("css", "js")
    )
    return Page(asset(__package__, "page.html"), css, js)
