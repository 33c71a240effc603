"""Running a program for a bounded time, in bounded memory, leaving nothing behind."""

import asyncio
import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import CommandResult

MAX_OUTPUT_BYTES = 20_000_000  # a command that prints more is cut off
KEPT_BYTES = 15_000  # at each end of the output

_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_STOP_SECONDS = 5


class _Output:
    """The start and the end of a stream."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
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
    process = await asyncio.create_subprocess_exec(
        *_SUPERVISOR,
        *arguments,
        cwd=folder,
        env=environment,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,  # away from the terminal, and from its Ctrl-C
    )
    assert process.stdout is not None
    output = _Output()
    try:
        async with asyncio.timeout(timeout):
            while output.size <= MAX_OUTPUT_BYTES:
                if not (chunk := await process.stdout.read(1 << 16)):
                    return CommandResult(output.text(), await process.wait())
                output.add(chunk)
        reason = f"it printed more than {MAX_OUTPUT_BYTES:,} bytes"
    except TimeoutError:
        reason = f"it timed out after {timeout:g} s"
    finally:
        await _stop(process)
    return CommandResult(f"{output.text().rstrip()}\n[cut off: {reason}]".lstrip("\n"), None)


async def _stop(process: asyncio.subprocess.Process) -> None:
    assert process.stdin is not None and process.stdout is not None
    if process.returncode is None:
        process.stdin.write(b"\n")  # closing is not enough if a fork of ours shares the pipe
    process.stdin.close()
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_STOP_SECONDS):
            while await process.stdout.read(1 << 16):
                pass
            await process.wait()
