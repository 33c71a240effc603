"""Who may see and do what in a conversation, and what their actions come to."""

from collections.abc import Collection, Sequence
from typing import Literal

from attrs import evolve, field, frozen

from ...context.request import READ
from ...machine import intents, rewinds
from ...machine.reducer import fold, step
from ...machine.state import State
from ...values.events import Event, Guarded, TurnEnded, Unqueued
from ...values.frozen import copy_with
from ...values.jsontext import clean
from ...values.messages import Message, ToolCall, ToolResult
from ...values.problem import Problem
from ..said import queued, speaker_of
from ..status import status_of
from .transcript import CallItem, ErrorItem, Item, MessageItem, Transcript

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


# What the actions of a chat's reader come to, beyond the machine's own intents.


def resume(state: State, access: Access) -> intents.Intent:
    """An owner may have a turn tried again, but a pause is not theirs to end."""
    if state.paused and not access.is_reviewer:
        return Problem("forbidden", "the conversation is paused, and only a reviewer may resume it")
    return intents.resume(state)


def has_said_more(transcript: Transcript, call_id: str, seen: str) -> bool:
    """Whether a call still awaits approval, and its user's latest message is not the one `seen`."""
    ids = [it.id for it in transcript.messages() if speaker_of(it.message) == "user"]
    is_pending = any(call.id == call_id for call in transcript.state.pending_approvals)
    return is_pending and ids[-1:] != [seen]


def has_failed(state: State, message: MessageItem) -> bool:
    """Whether the turn that took it is the last, and can be tried again."""
    return message.turn == state.turns_begun and status_of(state).status == "failed"


def stop(state: State, turn: int, shown: str) -> intents.Intent:
    """Cancel this turn, and keep the words of its reply that had been `shown`."""
    return [
        copy_with(event, unfinished=shown) if isinstance(event, TurnEnded) else event
        for event in intents.cancel(state, turn)
    ]


def was_redacted(state: State, versions: Sequence[MessageItem]) -> bool:
    """A client that has not heard of it still has the old text, and must not bring that back."""
    return any(item.seq in state.setup.redacted_inputs for item in versions)


def is_edit(state: State, versions: Sequence[MessageItem], text: str) -> bool:
    return text != versions[-1].message.text and not was_redacted(state, versions)


def replace(
    state: State,
    log: Sequence[Event],
    at: int,
    message: Message,
    key: str | None,
    guarded: Guarded | None,
) -> intents.Intent:
    """Send a message in place of the one from the event `at`, and of all that followed it.

    Its open turn is cancelled, and the user's later messages leave the queue.
    """
    waiting = tuple(it.seq for it in queued(state) if it.speaker == "user" and it.seq >= at)
    is_open = state.turn is not None and at in state.turn.inputs
    stopping = [*([Unqueued(waiting)] if waiting else ()), *(intents.cancel(state) * is_open)]
    events = [copy_with(it, seq=seq, at=state.at) for seq, it in enumerate(stopping, state.seq + 1)]
    state = fold(step, state, events).unwrap()
    if at not in waiting:
        if isinstance(rewinding := rewinds.rewind(state, [*log, *events], at), Problem):
            return rewinding
        state, events = fold(step, state, rewinding).unwrap(), events + rewinding
    sending = intents.send(state, message, "burst", key, guarded=guarded)
    assert not isinstance(sending, Problem)  # only a timer's key can be refused
    return [*events, *sending]
