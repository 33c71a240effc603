"""What a log's agents have done and spent, call by call."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import partial
from typing import Any, Literal

from attrs import evolve, field, frozen

from ..machine import tree
from ..machine.state import Call
from ..values import events as e
from ..values.exchange import Usage
from ..values.messages import Message, ToolCall
from ..values.problem import Problem
from .replay.moments import Moment, unfold
from .replay.narration import call_of

CallStatus = Literal[
    "running", "awaiting_approval", "waiting", "done", "failed", "denied", "not_run", "unknown"
]


@frozen
class CallRow:
    """One tool call, as it stands at the end of the log."""

    seq: int  # of the reply that made it
    at: int  # UTC milliseconds
    id: str
    agent: str
    name: str
    arguments: dict[str, Any] = field(hash=False)  # after any edit by a guard or an approver
    status: CallStatus = "running"
    result: str | None = None
    by: str | None = None  # who approved or denied it


def calls(events: Iterable[e.Event]) -> list[CallRow]:
    """A row for each call, at any depth, in the order made. Raises `ValueError` for a corrupt log.

    A reset or a rewind changes nothing. The calls in an imported history have the import's `seq`.
    """
    moments = unfold(list(events))
    if isinstance(moments, Problem):
        raise ValueError(moments.message)
    rows: list[CallRow] = []
    places: dict[str, int] = {}  # by the call's id, which a group's next speech may use again
    for moment in moments:
        for message in _new_messages(moment):
            for call in message.tool_calls:
                places[call.id] = len(rows)
                rows.append(_row(moment, call))
            if result := message.tool_result:
                status: CallStatus = "failed" if result.is_error else "done"
                place = places[result.call_id]
                rows[place] = evolve(rows[place], status=status, result=result.content)
        if isinstance(moment.event, e.CallEvent) and (about := call_of(moment)):
            place = places[about.request.id]
            rows[place] = _followed(rows[place], moment)
    return rows


def _new_messages(moment: Moment) -> Iterator[Message]:
    if isinstance(moment.event, e.ModelReplied):
        yield moment.event.message
    elif isinstance(moment.event, e.Imported) and moment.group is None:
        yield from moment.event.messages


def _row(moment: Moment, call: ToolCall) -> CallRow:
    agent = moment.state.config.name
    return CallRow(moment.seq, moment.logged.at, call.id, agent, call.name, call.arguments)


def _followed(row: CallRow, moment: Moment) -> CallRow:
    event = moment.event
    if isinstance(event, e.ToolFinished):
        status = status_of_ending(event, is_denied=row.status == "denied")
        return evolve(row, status=status, result=event.result.content)
    call = tree.own_call(moment.state, row.id)
    assert call is not None  # only finishing closes a call
    by = event.by if isinstance(event, e.CallApproved | e.CallDenied) else row.by
    return evolve(row, arguments=call.request.arguments, status=status_of_call(call), by=by)


def status_of_call(call: Call) -> CallStatus:
    if call.status == "deferred" and call.resolution is None:
        return "waiting"
    if call.status == "awaiting":
        return "awaiting_approval"
    return "denied" if call.status == "denied" else "running"


def status_of_ending(event: e.ToolFinished, *, is_denied: bool) -> CallStatus:
    if is_denied:
        return "denied"
    if event.outcome == "unknown":
        return "unknown"
    if not event.result.is_error:  # the loop itself answers some calls, such as a transfer
        return "done"
    return "failed" if event.outcome == "ran" else "not_run"


# Model calls, and their cost.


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
