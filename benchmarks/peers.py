"""turnfold beside its peers, each in a process of its own. See docs/benchmarks.md."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from report import machine, number, table, verdict, versions
from rounds import interleave, interleave_afresh, medians

HERE = Path(__file__).resolve().parent
OURS = {"turnfold": "ours", "turnfold-loop": "ours_loop"}
PEERS = {
    "pydantic-ai": "with_pydantic_ai",
    "openai-agents": "with_openai_agents",
    "langgraph": "with_langgraph",
    "langgraph-delta": "with_langgraph_delta",
    "agno": "with_agno",
    "agno-async": "with_agno_async",
}
CONTENDERS = OURS | PEERS | {"bare": "bare"}


def usual(*, but=(), also=()):
    """Everybody, less the variants that only one row needs."""
    return CONTENDERS.keys() - {"langgraph-delta", "agno-async", *but} | set(also)


class Row(NamedTuple):
    title: str
    where: str
    steps: int
    turns: int
    rounds: int
    target: float | None  # how many times less CPU than the best peer
    contenders: set[str] = usual()


PLAIN = usual(but=["turnfold-loop", "bare"])
SAVING = usual(but=["turnfold-loop"], also=["langgraph-delta"])
AT_ONCE = usual(but=["agno"], also=["agno-async"])
ROWS = {
    "step": Row("µs per step, scripted model", "memory", 100, 1, 9, 2.5),
    "plain": Row("µs per step, blocking, with a plain function", "plain", 100, 1, 5, None, PLAIN),
    "long": Row("µs per step in a long turn", "memory", 500, 1, 1, None),
    "sqlite": Row("µs per step on SQLite", "sqlite", 100, 1, 5, 6, SAVING),
    "http": Row("µs per step over HTTP", "http", 200, 1, 3, 4),
    "crowd": Row("µs per turn, many at once over HTTP", "http", 2, 500, 1, 5, AT_ONCE),
    "import": Row("ms from a cold start to the first reply", "http", 0, 0, 3, 5),
}


def environment(folder):
    """turnfold as installed, with no keys, proxies, tracing or telemetry."""
    shutil.copytree(HERE.parent / "shell", folder / "turnfold")
    for layer in ("core", "adapters"):
        shutil.copytree(HERE.parent / layer, folder / "turnfold" / layer)
    return {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ} | {
        "PYTHONPATH": str(folder),
        "AGNO_TELEMETRY": "false",
        "DO_NOT_TRACK": "1",
        "LANGSMITH_TRACING": "false",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "PYDANTIC_AI_NO_BANNER": "1",
        "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    }


def measure(names, row, url, env):
    work = (row.steps, row.turns, url if row.where == "http" else row.where)
    commands = [[sys.executable, HERE / "measure.py", CONTENDERS[name], *work] for name in names]
    found = (interleave if row.turns else interleave_afresh)(commands, row.rounds, env)
    return {name: per_unit(row, medians(each)) for name, each in zip(names, found, strict=True)}


def per_unit(row, found):
    if not row.turns:
        return {"cpu": found["cpu"] * 1e3}
    figures = {"cpu": found["cpu"] * 1e6 / (row.turns if row.turns > 1 else row.steps)}
    if row.where == "sqlite":
        figures["bytes per step"] = found["stored"] / row.steps
    if row.turns > 1:
        figures["peak MB"] = found["memory"] / 1e6
    return figures


def judge(name, row, found, short):
    """Each comparison that can be made from what was run, and whether it meets its target."""
    ours, peers = found[name], [found[peer] for peer in PEERS if peer in found]
    if peers:
        ratio = min(peer["cpu"] for peer in peers) / ours["cpu"]
        said = f"{ratio:.2f} times less CPU than the best peer"
        yield (f"{said} ({row.target})", ratio >= row.target) if row.target else (said, None)
    if name in short:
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
        targets = "; ".join(
            what if met is None else f"{what}: {verdict(met)}" for what, met in judged
        )
        lines.append([name, *map(number, figures.values()), targets])
    size = f" ({row.turns} x {row.steps:,} steps)" if row.turns else ""
    _, *others = next(iter(found.values()))
    print("\n" + table([row.title + size, "CPU", *others, "target"], lines), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--quick", action="store_true", help="a tenth of the work, once")
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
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
                    row = row._replace(steps=steps, turns=turns, rounds=1)
                row = row._replace(rounds=options.rounds or row.rounds)
                if names := [name for name in options.contenders if name in row.contenders]:
                    results[key] = measure(names, row, url, env)
                    show(row, results[key], results.get("step", {}) if key == "long" else {})
        finally:
            serving.terminate()


if __name__ == "__main__":
    main()
