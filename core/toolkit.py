"""What a shell of your own needs beside `reduce` and `decide`: see `examples/own_shell.py`.

Each function gives the events to append, and changes nothing.
"""

from collections.abc import Mapping
from typing import Any, get_args

from returns.result import Failure, Result, Success

from .machine import intents, outcomes
from .machine.reducer import fold, step
from .machine.state import State
from .values import events as e
from .values.exchange import Fault, Response
from .values.jsontext import clean, dump
from .values.messages import Content, ToolResult, user_message
from .values.problem import Problem

Events = Result[list[e.Event], Problem]


def record_reply(
    state: State, reply: Response | Fault, model: int = 0, *, jitter: float = 0.0
) -> e.ModelReplied | e.ModelFailed:
    """The event for what a model made of `build_request(state, model)`, with its ids made unique.

    `jitter`, from 0 to 1, spreads the wait before a retry.
    """
    event = outcomes.of_model(state, outcomes.recognised(reply), model, jitter=jitter)
    return outcomes.with_unique_ids(state, event) if isinstance(event, e.ModelReplied) else event


def send(
    state: State, content: Content, *, when: intents.When = "after_turn", key: str | None = None
) -> Events:
    """No events, if the `key` has been used."""
    check_sending(when, key)
    return _checked(state, intents.send(state, user_message(content), when, key))


def check_sending(when: intents.When, key: str | None) -> None:
    if when not in get_args(intents.When):
        raise ValueError(f"when must be 'after_turn', 'next_step' or 'now', not {when!r}")
    if key is not None and not (isinstance(key, str) and key == clean(key)):
        raise TypeError(f"key must be text, not {key!r}")


def approve(
    state: State, call_id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
) -> Events:
    edit = None if arguments is None else dump(arguments)
    return _checked(state, intents.judge(state, e.CallApproved(call_id, by=by, arguments=edit)))


def deny(state: State, call_id: str, reason: str = "", *, by: str | None = None) -> Events:
    return _checked(state, intents.judge(state, e.CallDenied(call_id, reason, by=by)))


def resolve(state: State, call_id: str, result: object, *, is_error: bool = False) -> Events:
    resolved = e.CallResolved(ToolResult(call_id, result, is_error))
    return _checked(state, intents.resolve(state, resolved))


def cancel(state: State) -> Events:
    """No events, if no turn is running."""
    return _checked(state, intents.cancel(state))


def _checked(state: State, intent: intents.Intent) -> Events:
    if isinstance(intent := intents.unless_ended(state, intent), Problem):
        return Failure(intent)
    if isinstance(after := fold(step, state, intent), Failure):
        return Failure(Problem("invalid_input", after.failure().reason))
    return Success(list(intent))
