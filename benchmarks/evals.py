"""What an eval adds to its model's time, and a backtest's memory: python benchmarks/evals.py"""

import asyncio
import subprocess
import sys
import tempfile
import time

from report import machine, number, table
from returns.result import Success
from rounds import peak_memory

from turnfold import Agent, Conversation, Message, ToolCall
from turnfold.core import ModelSpec, Response, Text, decode_event, encode_event
from turnfold.evals import Case, backtest, evaluate

TRIALS, CONCURRENCY = 1_000, 50


class Model:
    """Unlike a `ScriptedModel`, it keeps no request."""

    spec = ModelSpec("stand-in")

    def __init__(self, seconds):
        self._seconds = seconds

    async def respond(self, request, on_delta):
        await asyncio.sleep(self._seconds)
        if request.tools and not request.messages[-1].tool_result:
            return Success(Response(Message("tool_call", (ToolCall("", "find", {"order": 7}),))))
        return Success(Response(Message("assistant", (Text("It is on its way."),))))


def find(order: int) -> str:
    return "On its way. " * 100


def waiting(store):
    agent = Agent(Model(seconds=1), name="shop")
    cases = [Case(str(number), "Where is it?") for number in range(TRIALS)]
    clock, cpu = time.perf_counter(), time.process_time()
    report = evaluate(agent, cases, [lambda it: True], concurrency=CONCURRENCY, store=store)
    assert (report.score, report.unscored) == (1, 0)
    return number(time.perf_counter() - clock), number(time.process_time() - cpu)


def backtest_of(count):
    """Prints this process's peak memory in MB, and its CPU seconds."""
    agent = Agent(Model(seconds=0), name="shop", tools=[find])
    with Conversation(agent) as chat:
        for _ in range(2):
            chat.send_message("Where is it?").unwrap()
        lines = [encode_event(event) for event in chat.events()]
    report = backtest(agent, ([decode_event(it).unwrap() for it in lines] for _ in range(count)))
    assert (report.score, len(report.trials)) == (1, count)
    print(number(peak_memory() / 1e6), number(time.process_time()))


def main():
    print(machine(), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        rows = [["none", *waiting(None)], ["SQLite", *waiting(f"{folder}/evals.db")]]
    print(f"{TRIALS:,} trials of one second each, {CONCURRENCY} at a time:\n")
    print(table(["Store", "Seconds", "CPU seconds"], rows), end="\n\n")
    rows = [
        [
            f"{count:,}",
            *subprocess.check_output([sys.executable, __file__, str(count)], text=True).split(),
        ]
        for count in (1_000, 10_000)
    ]
    print("A backtest of logs of four steps:\n")
    print(table(["Logs", "Peak memory, MB", "CPU seconds"], rows))


if __name__ == "__main__":
    backtest_of(int(sys.argv[1])) if sys.argv[1:] else main()
