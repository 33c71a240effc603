"""Fuzz our parsers with atheris: `uv run --with atheris tests/fuzz/fuzz.py SECONDS [TARGET...]`.

Each target gets that many seconds. An input that fails is left in `found/`, where the tests run it.
"""

import json
import multiprocessing
import os
import random
import sys
import tempfile
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from zlib import crc32

import atheris

FOUND = Path(__file__).with_name("found")
sys.path[:0] = [str(FOUND.parents[1]), str(FOUND.parent)]

instrumenting = atheris.instrument_imports(include=["turnfold"], enable_loader_override=False)
with redirect_stderr(StringIO()), instrumenting:  # it names each module
    from fuzz_targets import TARGETS

ODD_VALUES = [
    None,
    True,
    -1,
    1.5,
    10**30,
    1e308,
    "",
    "\0",
    "\ud83d",
    [],
    {},
    [None],
    [[]],
    {"": {}},
]


def with_an_odd_value(value, dice):
    """Changing bytes seldom leaves JSON whole, so this changes one value inside it."""
    if not (isinstance(value, dict | list) and value) or dice.random() < 0.12:
        return dice.choice(ODD_VALUES)
    place = dice.choice(list(value)) if isinstance(value, dict) else dice.randrange(len(value))
    if dice.random() < 0.1:
        del value[place]
    else:
        value[place] = with_an_odd_value(value[place], dice)
    return value


def mutate(data, max_size, seed):
    dice = random.Random(seed)
    lines = [data] if data.lstrip()[:2] in (b"{\n", b"[{") else data.split(b"\n")
    at = dice.randrange(len(lines))
    start = min((found for it in (b"{", b"[") if (found := lines[at].find(it)) >= 0), default=0)
    try:
        value = with_an_odd_value(json.loads(lines[at][start:]), dice)
    except (ValueError, RecursionError):
        return atheris.Mutate(data, max_size)
    if dice.random() < 0.3:
        return atheris.Mutate(data, max_size)
    lines[at] = lines[at][:start] + json.dumps(value).encode()
    return b"\n".join(lines)[:max_size]


def fuzz(seconds, name, report):
    for stream in (sys.stdout, sys.stderr):
        os.dup2(report.fileno(), stream.fileno())
    check, examples = TARGETS[name]

    def target(data):
        try:
            check(data)
        except Exception:  # libFuzzer keeps the input only if its process ends in the usual way
            Path(FOUND, f"{name}.{crc32(data):08x}").write_bytes(data)
            raise

    with tempfile.TemporaryDirectory() as corpus:
        for number, example in enumerate(examples()):
            Path(corpus, str(number)).write_bytes(example)
        flags = [f"-max_total_time={seconds}", "-timeout=10", f"-artifact_prefix={FOUND}/{name}."]
        atheris.Setup([sys.argv[0], corpus, *flags], target, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    seconds, *names = sys.argv[1:]
    failed = []
    # A process each, as atheris ends its own. They are forked, as instrumenting takes long.
    for name in names or TARGETS:
        with tempfile.TemporaryFile("w+", errors="replace") as report:
            run = multiprocessing.get_context("fork").Process(
                target=fuzz, args=(seconds, name, report)
            )
            run.start()
            run.join()
            report.seek(0)
            text = report.read()
        if run.exitcode:
            failed.append(name)
        print(f"{name}: {text[-3000:] if run.exitcode else text.splitlines()[-1]}", flush=True)
    sys.exit(bool(failed))
