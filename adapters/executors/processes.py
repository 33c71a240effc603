"""Running a program for a bounded time, in bounded memory, leaving nothing behind."""

import asyncio
import codecs
import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from ..threads import Threads
from . import CommandResult, ExecutionContext

MAX_OUTPUT_BYTES = 20_000_000  # a command that prints more is cut off
KEPT_BYTES = 15_000  # at each end of the output
UNBUFFERED = {"PYTHONUNBUFFERED": "1"}  # or what Python has printed is lost when it is killed

_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_STOP_SECONDS = 5
_SHOW_SECONDS = 0.1  # between pieces of live output
_SHOWN_CHARACTERS = 4000  # the most in a piece

# Threads, not asyncio's subprocesses: they finish the clean-up even if the event loop closes.
_threads = Threads("turnfold-command", limit=2048)
# Not an argument, so that it passes through an executor that wraps or extends one of ours.
_show: ContextVar[Callable[[str], None]] = ContextVar("turnfold_show_output")


@contextlib.contextmanager
def showing_output(show: Callable[[str], None]) -> Iterator[None]:
    """Give `show` the output of the programs that are run in this block, as it comes."""
    token = _show.set(show)
    try:
        yield
    finally:
        _show.reset(token)


class _Output:
    """The start and the end of a stream, and what is new in it."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self.size = 0
        self._unshown = ""
        self._lock = threading.Lock()

    def read(self, stream: IO[bytes]) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with stream:
            while self.size <= MAX_OUTPUT_BYTES and (chunk := stream.read(1 << 16)):
                self.size += len(chunk)
                self._kept += chunk
                del self._kept[KEPT_BYTES:-KEPT_BYTES]
                with self._lock:
                    self._unshown = (self._unshown + decoder.decode(chunk))[-_SHOWN_CHARACTERS:]

    def show(self) -> None:
        with self._lock:
            text, self._unshown = self._unshown, ""
        if text and (show := _show.get(None)):
            show(text)

    def text(self) -> str:
        left_out = self.size - len(self._kept)
        gap = f"\n[{left_out:,} bytes left out]\n".encode() if left_out else b""
        return (self._kept[:KEPT_BYTES] + gap + self._kept[KEPT_BYTES:]).decode(errors="replace")


async def run_program(
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    *,
    reports: bool = False,
) -> CommandResult:
    """If it `reports`, the program itself says whether it left processes: see the supervisor."""
    process = subprocess.Popen(
        [*_SUPERVISOR, "reports" if reports else "silent", *arguments],
        cwd=folder,
        env=environment,
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # away from the terminal, and from its Ctrl-C
    )
    assert process.stdin and process.stdout and process.stderr
    output = _Output()
    reading = _threads.run(output.read, process.stdout)
    with process.stderr as report:
        try:
            in_time = await _follow(reading, output, timeout)
        finally:
            with process.stdin, contextlib.suppress(BrokenPipeError):
                process.stdin.write(b"\n")  # closing is not enough if a fork shares the pipe
            ending: list[asyncio.Future[Any]] = [reading, _threads.run(process.wait)]
            await asyncio.wait(ending, timeout=_STOP_SECONDS)
        os.set_blocking(report.fileno(), False)
        left_running = bool(report.read(1))
    if output.size > MAX_OUTPUT_BYTES:
        reason = f"it printed more than {MAX_OUTPUT_BYTES:,} bytes"
    elif not in_time:
        reason = f"it timed out after {timeout:g} s"
    else:
        return CommandResult(output.text(), process.returncode, ended_processes=left_running)
    return CommandResult(f"{output.text().rstrip()}\n[cut off: {reason}]".lstrip("\n"), None)


async def _follow(reading: asyncio.Future[None], output: _Output, timeout: float) -> bool:
    """Show the output until it ends. False if the time is up first."""
    deadline = time.monotonic() + timeout
    while not reading.done() and (left := deadline - time.monotonic()) > 0:
        await asyncio.wait([reading], timeout=min(left, _SHOW_SECONDS))
        output.show()
    return reading.done()


# Commands run as the user, with the user's files and network. This is no sandbox.


# A list of what is passed on, since no list of secrets could be complete.
_INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR", "VIRTUAL_ENV")


class LocalExecutor:
    """Runs commands directly on this machine. `allowed_paths` does not bind them."""

    def check(self, context: ExecutionContext) -> None:
        if context.network_access is False:
            raise ValueError(
                "LocalExecutor cannot enforce network_access=False: use SandboxExecutor"
            )
        _bash()

    async def run(
        self, command: str, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> CommandResult:
        self.check(context)
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= UNBUFFERED | dict(context.environment)
        # Without --norc, bash reads ~/.bashrc, keys and all, if it takes its caller for sshd.
        arguments = (_bash(), "--norc", "-c", "--", command)
        return await run_program(arguments, context.working_directory, environment, context.timeout)

    async def cleanup(self) -> None:
        """Nothing is left: each command's processes end with it."""


def _bash() -> str:
    found = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    if not found or os.name != "posix":
        raise RuntimeError(
            "commands need bash, on Linux or macOS: on Windows, use WSL or an executor of your own"
        )
    return os.path.abspath(found)
