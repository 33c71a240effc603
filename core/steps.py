"""The steps of the loop, one at a time, for people who drive it themselves.

Each takes a response as a dict or an official SDK's object, in any of the wire formats.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import evolve, frozen
from returns.result import Failure

from .context.pairing import unique_call_ids
from .providers import dialect, read_any_response
from .values.config import DialectName
from .values.exchange import Response
from .values.messages import Message, Part, ToolCall, ToolResult, from_model, from_tool
from .values.problem import Problem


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
    message = _without_calls(reply.message) if reply.stop in _UNFINISHED else reply.message
    return name, Response(unique_call_ids(message, ()), reply.stop)


_UNFINISHED = ("truncated", "refused")


def _without_calls(message: Message) -> Message:
    parts: list[Part] = [part for part in message.parts if not isinstance(part, ToolCall)]
    return from_model(tuple(parts))
