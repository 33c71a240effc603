"""Every call has an id of its own, and exactly one result straight after it."""

from collections.abc import Container, Iterable, Iterator
from hashlib import sha256
from itertools import count
from operator import length_hint

from attrs import evolve
from returns.result import Failure, Result, Success

from ..values.messages import Message, ToolCall, from_tool
from ..values.problem import Problem
from ..values.results import OUTCOME_UNKNOWN, outcome_unknown


def unique_call_ids(message: Message, taken: Container[str]) -> Message:
    """Replace the call ids that are empty, repeated in `message`, or already `taken`."""
    seen: set[str] = set()
    # Counting on from the number taken finds a free id at once, however often one is reused.
    parts, attempts = list(message.parts), count(length_hint(taken))
    repaired = False
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            id = part.id
            while not id or id in seen or id in taken:
                # Nine alphanumerics satisfy every known provider.
                id = sha256(f"{part.id}:{next(attempts)}".encode()).hexdigest()[:9]
            if id != part.id:
                parts[index], repaired = evolve(part, id=id), True
            seen.add(id)
    return Message(message.role, tuple(parts)) if repaired else message


def pair(
    messages: Iterable[Message], *, close_gaps: bool = False
) -> Result[tuple[Message, ...], Problem]:
    """Make a history from outside fit for the log: unique ids, and results in call order.

    Calls left unanswered at the end get "outcome unknown". Earlier ones do too if `close_gaps`,
    and are an error otherwise. A result without its call is always an error.
    """
    paired: list[Message] = []
    taken: set[str] = set()
    for message, results, is_last in _steps(messages):
        if message.role == "tool_result":
            return _orphan(message)
        unique = unique_call_ids(message, taken)
        paired.append(unique)
        for given, call in zip(message.tool_calls, unique.tool_calls, strict=True):
            taken.add(call.id)
            answer = next((each for each in results if _answers(each) == given.id), None)
            if answer is not None and answer.tool_result is not None:
                results.remove(answer)
                paired.append(from_tool(evolve(answer.tool_result, call_id=call.id)))
            elif is_last or close_gaps:
                paired.append(no_result(call))
            else:
                return _broken(f"call {given.id!r} to {given.name} has no result straight after it")
        if results:
            return _orphan(results[0])
    return Success(tuple(paired))


def unanswered(messages: Iterable[Message]) -> tuple[ToolCall, ...]:
    """The calls at the end of a history that have no result yet, with their ids as given."""
    for message, results, is_last in _steps(messages):
        if is_last:
            answered = {_answers(result) for result in results}
            return tuple(call for call in message.tool_calls if call.id not in answered)
    return ()


def no_result(call: ToolCall) -> Message:
    return from_tool(outcome_unknown(call, "the history has no result for it"))


def uncertain_calls(history: Iterable[Message]) -> tuple[ToolCall, ...]:
    """Those whose results say "outcome unknown", until the user has spoken after an answer."""
    uncertain: list[ToolCall] = []
    answered = 0  # how many of them
    for message, results, _ in _steps(history):
        if message.role == "assistant":
            answered = len(uncertain)
        elif message.role == "user" and message.source != "loop":
            uncertain, answered = uncertain[answered:], 0
        for call, result in zip(message.tool_calls, results, strict=False):
            if result.tool_result and OUTCOME_UNKNOWN in result.tool_result.content[:100]:
                uncertain.append(call)
    return tuple(uncertain)


def is_paired(messages: Iterable[Message]) -> bool:
    history = tuple(messages)
    return all(map(is_well_formed, history)) and pair(history) == Success(history)


def is_well_formed(message: Message) -> bool:
    """Whether a message's parts are those that its role may hold."""
    if message.role == "tool_result":
        return len(message.parts) == 1 and message.tool_result is not None
    return message.tool_result is None and bool(message.tool_calls) == (message.role == "tool_call")


def _steps(messages: Iterable[Message]) -> Iterator[tuple[Message, list[Message], bool]]:
    """Each message with the results that follow it, and whether it is the last."""
    head: Message | None = None
    results: list[Message] = []
    for message in messages:
        if head is not None and message.role == "tool_result":
            results.append(message)
            continue
        if head is not None:
            yield head, results, False
        head, results = message, []
    if head is not None:
        yield head, results, True


def _answers(message: Message) -> str | None:
    return message.tool_result.call_id if message.tool_result else None


def _orphan(message: Message) -> Failure[Problem]:
    return _broken(f"the result for call {_answers(message)!r} follows no unanswered call")


def _broken(reason: str) -> Failure[Problem]:
    return Failure(Problem("invalid_input", reason))
