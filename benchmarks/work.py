"""The work that every benchmark does, and the checks that it was really done.

A step is one model reply that asks for `add(a, b)`, plus running it. Step n asks for `add(n, 1)`.
This file is imported by every contender, so it uses the standard library alone.
"""

from collections.abc import Iterable

PROMPT = "Count to {steps}."
ANSWER = "Done."


class WorkNotDone(Exception):
    """A run skipped, repeated or garbled some of its steps, so its figure means nothing."""


class Tally:
    calls = 0


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    Tally.calls += 1
    return a + b


def plain_add(a: int, b: int) -> int:
    """Add two numbers."""
    Tally.calls += 1
    return a + b


plain_add.__name__ = "add"  # what the script calls


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise WorkNotDone(f"{what}: expected {str(wanted)[:80]}, found {str(found)[:80]}")


def check_turn(steps: int, answer: object, results: Iterable[object]) -> None:
    """The turn's history holds each step's sum, in order, and then the answer."""
    expect("tool results", [str(each) for each in results], [str(n + 1) for n in range(steps)])
    expect("answer", answer, ANSWER)


def chat_reply(done: int, steps: int) -> dict[str, object]:
    """What the model says after `done` steps, in the Chat Completions format."""
    if done >= steps:
        return {"role": "assistant", "content": ANSWER}
    function = {"name": "add", "arguments": f'{{"a":{done},"b":1}}'}
    call = {"id": f"call_{done}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
