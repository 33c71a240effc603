"""turnfold beside its peers, each in a process of its own. See docs/benchmarks.md."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from report import machine, number, table, verdict, versions

HERE = Path(__file__).resolve().parent
OURS = {"turnfold": "ours", "turnfold-loop": "ours_loop"}
PEERS = {
    "pydantic-ai": "with_pydantic_ai",
    "openai-agents": "with_openai_agents",
    "langgraph": "with_langgraph",
    "langgraph-delta": "with_langgraph_delta",
}
CONTENDERS = OURS | PEERS | {"bare": "bare"}


class Row(NamedTuple):
    title: str
    where: str
    steps: int
    turns: int
    runs: int
    target: int | None  # how many times less CPU than the best peer
    without: tuple[str, ...] = ("langgraph-delta",)


ROWS = {
    "step": Row("µs per step, scripted model", "memory", 100, 1, 5, 20),
    "long": Row("µs per step in a long turn", "memory", 1000, 1, 1, None),
    "sqlite": Row("µs per step on SQLite", "sqlite", 100, 1, 3, 5, ("turnfold-loop",)),
    "http": Row("µs per step over HTTP", "http", 200, 1, 3, 8),
    "crowd": Row("µs per turn, many at once over HTTP", "http", 2, 500, 1, 5),
    "import": Row("ms from a cold start to the first reply", "http", 0, 0, 5, 5),
}


def environment(folder):
    """turnfold as installed, one bytecode cache for all, and no keys, proxies or tracing."""
    shutil.copytree(HERE.parent / "shell", folder / "turnfold")
    for layer in ("core", "adapters"):
        shutil.copytree(HERE.parent / layer, folder / "turnfold" / layer)
    return {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ} | {
        "PYTHONPATH": str(folder),
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "DO_NOT_TRACK": "1",
        "LANGSMITH_TRACING": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    }


def measure(name, row, url, env):
    def once(runs):
        where = url if row.where == "http" else row.where
        arguments = map(str, (CONTENDERS[name], row.steps, row.turns, runs, where))
        command = [sys.executable, HERE / "measure.py", *arguments]
        return json.loads(subprocess.check_output(command, env=env))

    if not row.turns:  # the first start fills the bytecode cache
        starts = [once(1)["cpu"] for _ in range(row.runs + 1)]
        return {"cpu": statistics.median(starts[1:]) * 1e3}
    found = once(row.runs if name in PEERS else 3 * row.runs)  # short runs are noisier
    figures = {"cpu": found["cpu"] * 1e6 / (row.turns if row.turns > 1 else row.steps)}
    if row.where == "sqlite":
        figures["bytes per step"] = found["stored"] / row.steps
    if row.turns > 1:
        figures["peak MB"] = found["memory"] / 1e6
    return figures


def judge(name, row, found, short):
    """Each target that can be judged from what was run."""
    ours, peers = found[name], [found[peer] for peer in PEERS if peer in found]
    if row.target and peers:
        ratio = min(peer["cpu"] for peer in peers) / ours["cpu"]
        yield f"{ratio:.1f} times less CPU than the best peer ({row.target})", ratio >= row.target
    if not row.target and name in short:
        ratio = ours["cpu"] / short[name]["cpu"]
        yield f"{ratio:.2f} times its cost in a short turn (1.3)", ratio <= 1.3
    if "bytes per step" in ours:
        yield "at most 1 kB", ours["bytes per step"] <= 1000
    if "peak MB" in ours and peers:
        yield "less memory", ours["peak MB"] < min(peer["peak MB"] for peer in peers)


def show(row, found, short):
    lines = []
    for name, figures in found.items():
        judged = judge(name, row, found, short) if name in OURS else ()
        targets = "; ".join(f"{what}: {verdict(is_met)}" for what, is_met in judged)
        lines.append([name, *map(number, figures.values()), targets])
    size = f" ({row.turns} x {row.steps:,} steps)" if row.turns else ""
    _, *others = next(iter(found.values()))
    print("\n" + table([row.title + size, "CPU", *others, "target"], lines), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, once")
    options = parser.parse_args()
    print(machine(), versions(), sep="\n")
    serving = subprocess.Popen([sys.executable, HERE / "provider.py"], stdout=subprocess.PIPE)
    with serving, tempfile.TemporaryDirectory() as folder:
        try:
            url, env = serving.stdout.readline().decode().strip(), environment(Path(folder))
            results = {}
            for key in options.rows:
                row = ROWS[key]
                if options.quick:
                    steps, turns = min(row.steps, max(2, row.steps // 10)), -(-row.turns // 10)
                    row = row._replace(steps=steps, turns=turns, runs=1)
                if names := [name for name in options.contenders if name not in row.without]:
                    results[key] = {name: measure(name, row, url, env) for name in names}
                    show(row, results[key], results.get("step", {}))
        finally:
            serving.terminate()


if __name__ == "__main__":
    main()
