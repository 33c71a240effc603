"""The CPU time to write the inspector's page, and its size, as a log grows.

Every request holds the whole history, in Anthropic's format. Each time is the best of three.
"""

import time

from turnfold import Agent, Conversation
from turnfold.core import ModelSpec
from turnfold.inspector import page_of
from turnfold.testing import ScriptedModel, call

SIZES = (2_500, 5_000, 10_000, 20_000)  # events
EVENTS_PER_TURN = 8


def add(a: int, b: int) -> int:
    return a + b


def record(length):
    model = ScriptedModel(
        step for turn in range(length) for step in (call("add", a=turn, b=1), f"It is {turn + 1}.")
    )
    model.spec = ModelSpec("anthropic", "fake", "anthropic")
    with Conversation(Agent(model, instructions="Add up. " * 50, tools=[add])) as chat:
        for turn in range(length // EVENTS_PER_TURN):
            chat.send_message(f"What is {turn} + 1?").unwrap()
        return chat.events()


def measure(events):
    start = time.process_time()
    size = len(page_of(events, "long").encode())
    return time.process_time() - start, size


if __name__ == "__main__":
    log = record(max(SIZES))
    for length in SIZES:
        seconds, size = min(measure(log[:length]) for _ in range(3))
        print(f"{length:>7,} events  {seconds:4.1f} s  {size / 1e6:4.1f} MB")
