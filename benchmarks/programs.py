"""Workflows beside DBOS and LangGraph, and what code mode saves. See docs/benchmarks.md.

The peers need a Python of their own, with benchmarks/requirements-workflows.txt installed.
"""

import argparse
import contextlib
import gc
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from urllib.parse import urlsplit

from report import machine, number, table
from rounds import interleave, medians, serve

PEERS = ("dbos", "langgraph")
QUIET = {"DO_NOT_TRACK": "1", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}


def add(a: int, b: int) -> int:
    return a + b


def timed(run, steps):
    gc.collect()
    cpu, wall = time.process_time(), time.perf_counter()
    assert run(steps) == steps
    return {
        "cpu": (time.process_time() - cpu) / steps,
        "wall": (time.perf_counter() - wall) / steps,
    }


def contend(name, store, steps):
    """In a process of its own: a round for each line of its input."""
    run = importlib.import_module(f"contenders.workflow_{name}").prepare(store, add)
    run(10)
    serve(lambda: timed(run, int(steps)))
    os._exit(0)  # DBOS leaves threads behind


@contextlib.contextmanager
def new_store(postgres):
    if postgres is None:
        with tempfile.TemporaryDirectory() as folder:
            yield f"{folder}/bench.db"
        return
    import psycopg

    name = f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield urlsplit(postgres)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def environment():
    return {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ} | QUIET


def command(python, name, store, steps):
    return [python, __file__, "--contend", name, store, str(steps)]


def syncs(python, name, steps):
    """For a step on SQLite: the difference between a process that makes one run, and two."""

    def count(runs):
        with new_store(None) as store:
            trace = ["strace", "-f", "-e", "trace=fsync,fdatasync", "-o", f"{store}.trace"]
            traced = [*trace, *command(python, name, store, steps)]
            pipes = {"input": b"\n" * runs, "stdout": subprocess.DEVNULL}
            subprocess.run(traced, env=environment(), check=True, **pipes)
            return Path(f"{store}.trace").read_text().count("sync(")

    return f"{(count(2) - count(1)) / steps:.2f}"


def beside_peers(pythons, postgres, steps, rounds):
    with contextlib.ExitStack() as stores:
        commands = [
            command(python, name, stores.enter_context(new_store(postgres)), steps)
            for name, python in pythons.items()
        ]
        found = map(medians, interleave(commands, rounds, environment()))
    counts = postgres is None and shutil.which("strace")
    rows = [
        [
            "turnfold" if name == "ours" else name,
            number(figures["cpu"] * 1e6),
            number(figures["wall"] * 1e6),
            syncs(python, name, steps) if counts else "",
        ]
        for (name, python), figures in zip(pythons.items(), found, strict=True)
    ]
    title = f"A step on {'PostgreSQL' if postgres else 'SQLite'} ({steps} steps)"
    return table([title, "µs of CPU", "µs in all", "syncs"], rows)


def going_on(store, steps):
    """The CPU seconds, for each logged step, in which a new object replays a run and ends it."""
    from turnfold import Conversation, Flow, workflow

    @workflow(tools=[add])
    async def count(flow: Flow, steps: int) -> int:
        total = 0
        for _ in range(steps):
            total = await flow.call(add, a=total, b=1)
        await flow.wait_for("go")
        return total

    with Conversation(count, id=(id := uuid.uuid4().hex), store=store) as chat:
        chat.send_message(steps).unwrap()
        chat.signal("go").unwrap()

    def finish(_):
        with Conversation(count, id=id, store=store) as chat:
            return chat.resume().unwrap().output

    return timed(finish, steps)


def growth(postgres, short, long, rounds):
    from contenders.workflow_ours import prepare

    with new_store(postgres) as store:
        run = prepare(store, add)
        measures = {
            "A step": lambda steps: timed(run, steps),
            "Going on in a new process, for each logged step": lambda it: going_on(store, it),
        }
        rows = []
        for what, measure in measures.items():
            pairs = [(measure(short), measure(long)) for _ in range(rounds)]
            small, large = (medians(each)["cpu"] * 1e6 for each in zip(*pairs, strict=True))
            rows.append([what, number(small), number(large), f"{large / small:.2f}"])
    title = f"µs of CPU on {'PostgreSQL' if postgres else 'SQLite'}"
    return table([title, f"{short:,} steps", f"{long:,} steps", "ratio"], rows)


SCRIPT = """\
import asyncio
orders = await asyncio.gather(*[find_order(order=n) for n in range({count})])
sum(order["total"] for order in orders)"""


def lookups(count):
    """The replies are scripted, the script too, and tokens are estimated at four characters."""
    from turnfold import Agent, Conversation, code_tool
    from turnfold.testing import ScriptedModel, call

    def find_order(order: int) -> dict:
        """Look up an order."""
        lines = [{"sku": f"A-{order}-{n}", "quantity": 1, "price": 10} for n in range(3)]
        return {"id": order, "status": "shipped", "lines": lines, "total": 30}

    calls = [call("find_order", order=n) for n in range(count)]
    ways = {
        "One call a reply": (calls, [find_order]),
        "All calls in one reply": ([calls], [find_order]),
        "Code mode": (
            [call("run_code", code=SCRIPT.format(count=count))],
            [code_tool([find_order])],
        ),
    }
    rows = []
    for way, (replies, tools) in ways.items():
        model = ScriptedModel([*replies, f"They come to {30 * count}."])
        with Conversation(Agent(model, name="clerk", tools=tools, max_iterations=99)) as chat:
            reply = chat.send_message(f"What do orders 0 to {count - 1} come to?").unwrap()
        assert (
            str(30 * (count if way == "Code mode" else 1))
            in model.requests[-1].messages[-1].content
        )
        rows.append([way, len(model.requests), f"{reply.usage.input_tokens:,}"])
    return table([f"{count} lookups", "requests", "input tokens"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has DBOS and LangGraph")
    parser.add_argument("--postgres", metavar="URL", help="of a server that may make databases")
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, once")
    parser.add_argument("--contend", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contend:
        contend(*options.contend)
    pythons = {"ours": sys.executable} | dict.fromkeys(
        PEERS if options.peers else (), options.peers
    )
    short, long, rounds = (30, 500, 1) if options.quick else (300, 5000, 5)
    print(machine())
    for postgres in [None, *([options.postgres] if options.postgres else [])]:
        print(f"\n{beside_peers(pythons, postgres, short, rounds)}", flush=True)
        print(f"\n{growth(postgres, short, long, min(rounds, 3))}", flush=True)
    print(f"\n{lookups(50)}")


if __name__ == "__main__":
    main()
