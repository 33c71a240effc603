"""What a log has cost, call by call."""

from collections.abc import Iterable
from decimal import Decimal
from functools import partial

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
        rows += filter(None, [spending_at(moment)])
    return rows


def spending_at(moment: Moment) -> Spending | None:
    row = partial(Spending, moment.seq, moment.logged.at)
    config = (moment.basis.state if moment.basis else moment.before).config
    match event := moment.event:
        case e.ModelReplied() | e.ModelFailed():
            if isinstance(event, e.ModelReplied) or event.billed.total_tokens:
                agent = moment.side_task or config.name
                return row(str(config.models[event.model]), agent, event.billed, event.cost)
        case e.ReplyDiscarded():
            return row(event.model, event.agent, event.usage, event.cost)
        case e.ToolFinished() | e.Summarized() | e.SummaryFailed() | e.Distilled():
            # Work that was done outside the log has only its total, and no model's name.
            has_child = len(moment.state.children) < len(moment.before.children)
            if event.usage.total_tokens and not has_child:
                return row("", config.name, event.usage, None)
    return None
