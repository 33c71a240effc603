"""What a log has cost, call by call."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from attrs import frozen

from ..values import events as e
from ..values.exchange import Usage
from ..values.problem import Problem
from .replay.moments import Moment, unfold


@frozen
class Spending:
    """One model call."""

    seq: int
    at: int  # UTC milliseconds
    model: str  # "provider:name"
    agent: str  # its name, or "summary" or "distiller"
    usage: Usage
    cost: Decimal | None  # in dollars; None where the price is unknown


def spending(events: Iterable[e.Event]) -> list[Spending]:
    """A row for each model call that was billed: children's, and those of failed turns too.

    A reset changes nothing. A fork has only its own rows. Raises `ValueError` for a corrupt log.
    """
    moments = unfold(list(events))
    if isinstance(moments, Problem):
        raise ValueError(moments.message)
    rows: list[Spending] = []
    for moment in moments:
        if isinstance(moment.event, e.Forked):
            rows.clear()
        rows += (Spending(moment.seq, moment.logged.at, *call) for call in _billed(moment))
    return rows


def _billed(moment: Moment) -> Iterator[tuple[str, str, Usage, Decimal | None]]:
    config = (moment.basis.state if moment.basis else moment.before).config
    match event := moment.event:
        case e.ModelReplied() | e.ModelFailed():
            if isinstance(event, e.ModelReplied) or event.billed.total_tokens:
                is_job = moment.path and e.served_call(moment.path[-1]) is None
                agent = moment.path[-1] if is_job else config.name
                yield str(config.models[event.model]), agent, event.billed, event.cost
        case e.ReplyDiscarded():
            yield event.model, event.agent, event.usage, event.cost
        case e.ToolFinished() | e.Summarized() | e.SummaryFailed() | e.Distilled():
            # Work that was done outside the log has only its total, and no model's name.
            has_child = len(moment.state.children) < len(moment.before.children)
            if event.usage.total_tokens and not has_child:
                yield "", config.name, event.usage, None
