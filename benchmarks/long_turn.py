"""What one very long turn costs: CPU for each step, early and late, and the memory that it holds.

    python benchmarks/long_turn.py [--steps 2000] [--runs 5]

Each result has 8 kB, the log is in SQLite, and summaries keep requests under 26,000 tokens.
Every turn runs in a process of its own.
"""

import argparse
import gc
import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from report import Findings, growth, heading, line, machine, number, verdict
from rounds import interleave_afresh, medians, peak_memory
from work import ANSWER, expect

from turnfold import Agent, Compaction, Conversation
from turnfold.testing import ScriptedModel, call

THRESHOLD = 26_000  # tokens


async def read_page(page: int) -> str:
    """Read a page of the ledger."""
    return f"{page:>8}" * 1000


def take_turn(steps, lazy, gauge):
    """What `gauge` reads at each model call of one turn."""
    readings = []

    def step(request):
        for each in (model, summarizer):
            each.requests.clear()  # a real model keeps none
        expect("request fits", request.token_estimate < THRESHOLD * 1.1, True)
        expect("task sent", request.messages[0].text, "Read the ledger.")
        readings.append(gauge(len(readings)))
        return ANSWER if len(readings) > steps else call("read_page", page=len(readings))

    model, summarizer = ScriptedModel(step), ScriptedModel(lambda request: "I have been reading.")
    agent = Agent(model, tools=[read_page], max_iterations=steps + 1)
    policy = Compaction(max_tokens=THRESHOLD, model=summarizer)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "turn.db")
        with Conversation(agent, store=store, compaction=policy, lazy=lazy) as chat:
            reply = chat.send_message("Read the ledger.").unwrap()
    expect("answer and tool calls", (reply.content, len(reply.tool_calls)), (ANSWER, steps))
    return readings


def cpu(steps, lazy):
    """The mean over the first and the last fifth, with their summaries and snapshots."""
    times, fifth = take_turn(steps, lazy, lambda _: time.process_time()), steps // 5
    early, late = times[fifth] - times[0], times[-1] - times[-1 - fifth]
    return {"early": early / fifth, "late": late / fifth, "peak": peak_memory() / 1e6}


def memory(steps, lazy):
    """Live objects, in a run of its own, as tracing them is slow."""

    def held(step):
        if step in (0, steps // 5, steps):
            gc.collect()
        return tracemalloc.get_traced_memory()[0] / 1e6

    tracemalloc.start()
    sizes = take_turn(steps, lazy, held)
    return {"early": sizes[steps // 5] - sizes[0], "late": sizes[steps] - sizes[0]}


def long_turn(steps: int, runs: int) -> Findings:
    for mode in ("whole", "lazy"):
        command = [sys.executable, __file__, "--steps", steps, "--one", mode]
        (times,) = map(medians, interleave_afresh([[*command, "cpu"]], runs))
        what = f"CPU per step in the first and last fifth of {steps:,} steps, {mode}"
        yield growth(what, times["early"], times["late"])
        held = json.loads(subprocess.check_output(map(str, [*command, "memory"])))
        figure = f"{number(held['early'])} and {number(held['late'])} MB"
        what = f"memory held after {steps // 5:,} and {steps:,} steps, {mode}"
        yield what, f"{figure}; the process peaks at {number(times['peak'])} MB", "", ""


def main() -> bool:
    parser = argparse.ArgumentParser(description="What one very long turn costs.")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.steps < 5 or options.runs < 1:
        parser.error("it takes at least 5 steps and 1 run")
    if options.one:
        mode, what = options.one
        print(json.dumps({"cpu": cpu, "memory": memory}[what](options.steps, mode == "lazy")))
        return False
    print(f"{machine()}\n\n{heading('what', 'measured', 'limit', 'verdict')}", flush=True)
    findings = list(long_turn(options.steps, options.runs))
    print(*map(line, findings), sep="\n")
    return any(finding[-1] == verdict(False) for finding in findings)


if __name__ == "__main__":
    sys.exit(main())
