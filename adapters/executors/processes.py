"""Running a program for a bounded time, in bounded memory, leaving nothing behind."""

import asyncio
import contextlib
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from ..threads import Threads
from . import CommandResult

MAX_OUTPUT_BYTES = 20_000_000  # a command that prints more is cut off
KEPT_BYTES = 15_000  # at each end of the output

_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_STOP_SECONDS = 5

# Threads, not asyncio's subprocesses: they finish the clean-up even if the event loop closes.
_threads = Threads("turnfold-command", limit=2048)


class _Output:
    """The start and the end of a stream."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.size = 0

    def read(self, stream: IO[bytes]) -> None:
        with stream:
            while self.size <= MAX_OUTPUT_BYTES and (chunk := stream.read(1 << 16)):
                self.size += len(chunk)
                self._kept += chunk
                del self._kept[KEPT_BYTES:-KEPT_BYTES]

    def text(self) -> str:
        left_out = self.size - len(self._kept)
        gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
        return (self._kept[:KEPT_BYTES] + gap + self._kept[KEPT_BYTES:]).decode(errors="replace")


async def run_program(
    arguments: Sequence[str], folder: Path, environment: Mapping[str, str], timeout: float
) -> CommandResult:
    process = subprocess.Popen(
        [*_SUPERVISOR, *arguments],
        cwd=folder,
        env=environment,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,  # away from the terminal, and from its Ctrl-C
    )
    assert process.stdin is not None and process.stdout is not None
    output = _Output()
    reading = _threads.run(output.read, process.stdout)
    try:
        in_time, _ = await asyncio.wait([reading], timeout=timeout)
    finally:
        with process.stdin, contextlib.suppress(BrokenPipeError):
            process.stdin.write(b"\n")  # closing is not enough if a fork of ours shares the pipe
        ending: list[asyncio.Future[Any]] = [reading, _threads.run(process.wait)]
        await asyncio.wait(ending, timeout=_STOP_SECONDS)
    if output.size > MAX_OUTPUT_BYTES:
        reason = f"it printed more than {MAX_OUTPUT_BYTES:,} bytes"
    elif not in_time:
        reason = f"it timed out after {timeout:g} s"
    else:
        return CommandResult(output.text(), process.returncode)
    return CommandResult(f"{output.text().rstrip()}\n[cut off: {reason}]".lstrip("\n"), None)
