"""Who may see and do what in a conversation."""

from collections.abc import Collection
from typing import Literal

from attrs import evolve, field, frozen

from ...context.request import READ
from ...values.jsontext import clean
from ...values.messages import ToolCall, ToolResult
from ...values.problem import Problem
from .transcript import CallItem, ErrorItem, Item, MessageItem

Approves = Literal["none", "own", "all"] | Collection[str]

_ERROR_TEXT = {
    "denied": "The call was denied.",
    "not_run": "The call was not run.",
    "unknown": "The outcome of the call is unknown.",
}
_PROBLEM_TEXT = {
    "cancelled": "The reply was stopped.",
    "blocked": "The reply was blocked.",
}


def _user_id(given: str) -> str:
    if not isinstance(given, str) or not given.strip() or given != clean(given):
        raise ValueError(f"a user id must be text, and not empty: {given!r}")
    return given


def _approves(given: Approves) -> Approves:
    if given in ("none", "own", "all"):
        return given
    if isinstance(given, str) or not isinstance(given, Collection):
        raise ValueError(f"approves is 'none', 'own', 'all' or a set of user ids, not {given!r}")
    return frozenset(map(_user_id, given))


@frozen
class Caller:
    """Who made a request. `approves` says whose calls they may decide.

    With "all" or a set of user ids they are a reviewer, and see those users' conversations whole.
    """

    user_id: str = field(converter=_user_id)
    approves: Approves = field(default="none", kw_only=True, converter=_approves)


@frozen
class Access:
    is_owner: bool = False
    is_reviewer: bool = False
    may_decide: bool = False


def access_of(caller: Caller, owner: str | None) -> Access | None:
    """None if the conversation does not exist, as far as this caller can tell."""
    approves, is_owner = caller.approves, owner == caller.user_id
    is_reviewer = approves == "all" if isinstance(approves, str) else owner in approves
    if not (is_owner or is_reviewer):
        return None
    return Access(is_owner, is_reviewer, is_reviewer or approves == "own")


def visible(item: Item, access: Access) -> Item | None:
    """The item less what this reader may not see, or None if that is all of it."""
    if access.is_reviewer:
        return item
    if isinstance(item, MessageItem):
        return item if item.message.source is None else None
    if isinstance(item, ErrorItem):
        return evolve(item, problem=visible_problem(item.problem, access))
    return _visible_call(item, access)


def _visible_call(item: CallItem, access: Access) -> CallItem | None:
    result = item.result
    if item.subagent is not None and not (access.may_decide and item.approval_id):
        return None
    # The log does not say which errors were exceptions, so none is shown.
    if result is not None and result.is_error and not item.is_client_tool:
        result = ToolResult(result.call_id, _ERROR_TEXT.get(item.status, "The call failed."), True)
    elif result is not None and (item.subagent is not None or item.call.name == READ.name):
        # The loop's own tool may read such an error again.
        result = ToolResult(result.call_id, "")
    call = ToolCall(item.call.id, item.call.name) if item.is_unguarded else item.call
    return evolve(item, call=call, result=result, by=None, denial=None)


def visible_problem(problem: Problem, access: Access) -> Problem:
    """Its message may quote an exception or a provider."""
    if access.is_reviewer:
        return problem
    return Problem(
        problem.kind, _PROBLEM_TEXT.get(problem.kind, "The reply could not be finished.")
    )
