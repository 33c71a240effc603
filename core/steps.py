"""For people who drive the loop themselves: its steps, and what a shell of their own needs."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

from attrs import evolve, frozen
from returns.result import Failure, Result, Success

from .context.pairing import unique_call_ids
from .machine import intents, outcomes
from .machine.reducer import fold, step
from .machine.state import State
from .providers import dialect, read_any_response
from .values import events as e
from .values.config import DialectName
from .values.exchange import Fault, Response
from .values.jsontext import clean, dump
from .values.messages import (
    Content,
    ToolCall,
    ToolResult,
    from_tool,
    user_message,
)
from .values.problem import Problem

# Each step takes a response as a dict or an official SDK's object, in any of the wire formats.


@frozen
class Done:
    """The model has answered."""

    text: str


@frozen
class Continue:
    """Run these calls, add their results, and ask again. A paused server turn has none."""

    tool_calls: tuple[ToolCall, ...]


@frozen
class Error:
    """There is no finished answer. `text` is what the model wrote before it stopped."""

    reason: Problem
    text: str = ""


def process_response(response: object) -> Done | Continue | Error:
    """Say what a response asks for. Never raises."""
    read = _read(response)
    if isinstance(read, Problem):
        return Error(read)
    _, reply = read
    text, calls = reply.message.text, reply.message.tool_calls
    if reply.stop == "truncated":
        return Error(Problem("truncated", "the reply was cut off at the token limit"), text)
    if reply.stop == "refused":
        return Error(Problem("refused", text or "the model refused to answer"), text)
    return Continue(calls) if calls or reply.stop == "paused" else Done(text)


def extract_text(response: object) -> str:
    """The response's prose, with a newline between blocks. Empty if it cannot be read."""
    read = _read(response)
    return "" if isinstance(read, Problem) else read[1].message.text


def extract_tool_uses(response: object) -> list[ToolCall]:
    """The calls to run, each with an id of its own. A truncated or refused reply has none."""
    outcome = process_response(response)
    return list(outcome.tool_calls) if isinstance(outcome, Continue) else []


def conversation_complete(response: object) -> bool:
    """Whether the response has no calls to run. `process_response` also tells why."""
    return not extract_tool_uses(response)


def format_tool_results_message(results: Iterable[ToolResult]) -> dict[str, Any]:
    """The results as one user message in Anthropic's format."""
    results = list(results)
    written = dialect("anthropic").write_messages(
        [from_tool(result) for result in results],
        "anthropic",
        keep_ids={result.call_id for result in results},
    )
    return written[0] if written else {"role": "user", "content": []}


def add_tool_results(
    messages: Sequence[dict[str, Any]], response: object, results: Iterable[ToolResult]
) -> list[dict[str, Any]]:
    """A new list: `messages`, the response, then the results in call order, in its format.

    Raises `ValueError` if anything is unreadable, or unless each call has exactly one result.
    """
    read = _read(response)
    if isinstance(read, Problem):
        raise ValueError(read.message)
    name, reply = read
    earlier = dialect(name).read_messages(messages, name)
    if isinstance(earlier, Failure):
        raise ValueError(earlier.failure().message)
    answers = _in_call_order(reply.message.tool_calls, list(results))
    taken = {call.id for message in earlier.unwrap() for call in message.tool_calls}
    message = unique_call_ids(reply.message, taken)
    answered = [
        from_tool(evolve(it, call_id=call.id))
        for call, it in zip(message.tool_calls, answers, strict=True)
    ]
    return [*messages, *dialect(name).write_messages([message, *answered], name)]


def _in_call_order(calls: Sequence[ToolCall], results: list[ToolResult]) -> list[ToolResult]:
    wanted, given = [call.id for call in calls], [result.call_id for result in results]
    if sorted(wanted) != sorted(given):
        raise ValueError(f"each call needs one result: the calls are {wanted}, the results {given}")
    by_id = {result.call_id: result for result in results}
    return [by_id[call_id] for call_id in wanted]


def _read(response: object) -> tuple[DialectName, Response] | Problem:
    """The reply with the calls that may run. Their ids depend on the response alone."""
    read = read_any_response(response)
    if isinstance(read, Failure):
        problem: Problem = read.failure().problem
        return problem
    name, reply = read.unwrap()
    return name, Response(unique_call_ids(outcomes.to_store(reply), ()), reply.stop)


# What a shell of your own needs beside `reduce` and `decide`: see `examples/own_shell.py`.
#
# Each function gives the events to append, and changes nothing.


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
        raise ValueError(f"when must be 'after_turn', 'next_step', 'now' or 'burst', not {when!r}")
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
