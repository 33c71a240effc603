"""Promise 4: an approval is spent once, on exactly the arguments that its approver saw."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from attrs import define

from turnfold.core.values import events as e
from turnfold.core.values.config import Config
from turnfold.core.values.jsontext import is_object, parse

from .steps import Breach, with_configs


@define
class _Standing:
    name: str = ""
    status: str = "new"
    asked_as: str | None = None  # the id that a verdict must name
    shown: str | None = None  # the arguments that the approver sees
    due_at: int | None = None
    may_recheck: bool = False  # a release has come since it was screened


def approvals_are_spent_once(events: Iterable[e.Event]) -> Iterator[Breach]:
    calls: dict[str, _Standing] = defaultdict(_Standing)  # by its own id, and by any new one
    for logged, _, event, config in with_configs(events):
        how = None
        match event:
            case e.Configured():
                for call in calls.values():
                    call.may_recheck = call.shown is not None
            case e.ModelReplied(message):
                calls.update({call.id: _Standing(call.name) for call in message.tool_calls})
            case e.CallScreened(id):
                how = _screen(calls[id], event, config, logged.at)
                calls[event.new_id or id] = calls[id]
            case e.CallApproved(id) | e.CallDenied(id):
                how = _judge(calls[id], event, logged.at)
            case e.ToolStarted(id):
                how = _start(calls[id], id, config)
            case e.ToolFinished(result):
                calls[result.call_id] = _Standing(status="finished")
        if how is not None:
            yield logged, how


def _screen(call: _Standing, event: e.CallScreened, config: Config, at: int) -> str | None:
    id, before, how = event.call_id, call.status, None
    is_rechecked = call.may_recheck and before in ("awaiting approval", "approved")
    has_changed = event.arguments is not None or (
        is_rechecked and _parsed(call.shown) != _parsed(event.checked)
    )
    if before not in ("new", "edited") and not is_rechecked:
        how = f"{id!r} is screened again, though it is {before}"
    elif before != "new" and has_changed and not (event.new_id and event.needs_approval):
        how = f"{id!r} has other arguments than its approver saw, and is not asked about again"
    elif before == "awaiting approval" and not event.needs_approval:
        how = f"{id!r} was awaiting approval, and is cleared without one"
    if before == "new" and (tool := config.tool(call.name)):
        timeout = tool.approval_timeout
        call.due_at = None if timeout is None else at + round(timeout * 1000)
    elif event.new_id:  # under a release that may have another timeout
        call.due_at = None
    call.status = "cleared" if before == "new" else "approved"
    if event.needs_approval:
        call.status, call.asked_as = "awaiting approval", event.new_id or call.asked_as or id
    call.shown, call.may_recheck = event.checked, False
    return how


def _parsed(arguments: str | None) -> object:
    return parse(arguments) if arguments and is_object(arguments) else arguments


def _judge(call: _Standing, event: e.CallApproved | e.CallDenied, at: int) -> str | None:
    id, before = event.call_id, call.status
    if isinstance(event, e.CallDenied):
        call.status = "denied"
    elif event.arguments is not None:
        call.status, call.shown = "edited", None  # so it has to be checked again
    else:
        call.status = "approved"
    if before != "awaiting approval":
        return f"{id!r} gets a verdict, though it is {before}"
    if id != call.asked_as:
        return f"{id!r} gets a verdict, though approval is now asked as {call.asked_as!r}"
    if call.status != "denied" and call.due_at is not None and at > call.due_at:
        return f"{id!r} is approved {at - call.due_at} ms too late"
    return None


def _start(call: _Standing, id: str, config: Config) -> str | None:
    status, call.status = call.status, "started"
    if status == "new":
        tool = config.tool(call.name)
        needs_screening = (tool and tool.guarded) or "call" in config.guards
        status = "not screened" if needs_screening else "cleared"
    is_allowed = status in ("cleared", "approved", "started")
    return None if is_allowed else f"{id!r} starts, though it is {status}"
