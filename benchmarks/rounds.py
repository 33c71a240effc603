"""Processes that take turns, so that the machine's drift falls on all alike.

Each has a heap of its own, and so pays for nobody else's garbage collection.
"""

import contextlib
import json
import re
import resource
import statistics
import subprocess
import sys
from pathlib import Path


def interleave(commands, rounds, env=None):
    """The figures of each command in each round. Only one process works at a time."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env}
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            processes.append(stack.enter_context(subprocess.Popen(map(str, command), **pipes)))
            _answer(processes[-1])  # it is ready
        found = [[] for _ in processes]
        for _ in range(rounds):
            for process, figures in zip(processes, found, strict=True):
                print(file=process.stdin, flush=True)
                figures.append(_answer(process))
        return found


def _answer(process):
    if line := process.stdout.readline():
        return json.loads(line)
    raise subprocess.CalledProcessError(process.wait(), process.args)


def serve(one_round):
    """The other side of `interleave`."""
    print("{}", flush=True)
    for _ in sys.stdin:
        print(json.dumps(one_round()), flush=True)


def interleave_afresh(commands, rounds, env=None):
    """The same, with a new process for each round. A first, uncounted round warms the caches."""
    found = [
        [json.loads(subprocess.check_output(map(str, command), env=env)) for command in commands]
        for _ in range(rounds + 1)
    ]
    return list(zip(*found[1:], strict=True))


def medians(rounds):
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


def peak_memory():
    """The most bytes that this process has held."""
    if sys.platform == "linux":  # where `getrusage` would count the parent's peak too
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
