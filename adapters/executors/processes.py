"""Running commands on this machine: for a bounded time, in bounded memory, leaving nothing behind.

A `Shell` is what one conversation's commands share. While any of them is running it keeps a
supervisor, started inside whatever confines them, so that a command can reach a server that an
earlier one left in the background.
"""

import asyncio
import codecs
import contextlib
import json
import os
import selectors
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from attrs import asdict, field, frozen

from ..threads import Threads
from . import CommandResult, ExecutionContext
from .output import Output
from .reach import repositories

MAX_OUTPUT_BYTES = 20_000_000  # a command that prints more is cut off
MAX_FILE_BYTES = 2_000_000  # a background command's file then starts afresh
UNBUFFERED = {"PYTHONUNBUFFERED": "1"}  # or what Python has printed is lost when it is killed

_SCRATCH = "turnfold-scratch-"
_STOP_SECONDS = 5
_STARTING_SECONDS = 1  # that a background command is watched for, in case it fails at once
_SHOW_SECONDS = 0.1  # between pieces of live output
_SHOWN_CHARACTERS = 4000  # the most in a piece

# Read now, and run by the real interpreter: a command may be able to write to our virtualenv.
_SUPERVISOR = Path(__file__).with_name("supervisor.py").read_text(encoding="utf-8")
_PYTHON = (os.path.realpath(sys.executable), "-I", "-S")
_BOOTSTRAP = ("-c", "import os; exec(os.environ['SUPERVISOR'])")

# Threads, not asyncio's subprocesses: they finish the clean-up even if the event loop closes.
_threads = Threads("turnfold-command", limit=2048)


class Supervisor:
    """A running `supervisor.py`. Raises `RuntimeError` if it cannot start."""

    def __init__(
        self, wrapper: Sequence[str] = (), locked: Sequence[Path] = (), **limits: Any
    ) -> None:
        """`wrapper` mounts the `locked` paths read-only. `limits` are for the script itself."""
        self.commands = 0  # that are running
        self._locked, self._identities = locked, list(map(_identity, locked))
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*wrapper, *_PYTHON, *_BOOTSTRAP],
                cwd="/",
                env={"SUPERVISOR": _SUPERVISOR, "LIMITS": json.dumps(limits)},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[limits["ruleset"]] if "ruleset" in limits else (),
                start_new_session=True,  # away from the terminal, and from its Ctrl-C
            )
        assert self._process.stderr
        with self._process.stderr as errors:
            if not self._channel.recv(1):
                reason = os.fsdecode(errors.read()).strip().rpartition("\n")[2]
                self.close()
                raise RuntimeError(reason or f"it ended with status {self._process.returncode}")

    @property
    def is_sound(self) -> bool:
        """A read-only mount lapses when its file is replaced from outside, as by `git config`."""
        is_locked = list(map(_identity, self._locked)) == self._identities
        return is_locked and self._process.poll() is None

    def start(self, output: int, control: socket.socket) -> None:
        socket.send_fds(self._channel, [b"\n"], [output, control.fileno()])

    def close(self) -> None:
        """End it, and every command that it runs."""
        with self._channel:
            _hang_up(self._channel)
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


def _identity(path: Path) -> tuple[int, int] | None:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_ino, 0 if path.is_dir() else status.st_ctime_ns  # numbers are reused
    return None


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_WR)  # closing is not enough if a fork shares the socket


class Shell:
    """What the commands of one conversation share: a scratch folder, and those that stay up."""

    def __init__(self, context: ExecutionContext) -> None:
        self.repositories = repositories(context)  # not those that its commands will make
        self._lock = threading.Lock()
        self._supervisors: dict[Hashable, Supervisor] = {}
        self._staying: list[_Command] = []
        self._scratch = tempfile.TemporaryDirectory(prefix=_SCRATCH, ignore_cleanup_errors=True)
        self.scratch = Path(self._scratch.name).resolve()
        self._claim = _claim_and_sweep(self.scratch)
        self.outputs = self.scratch / "output"  # of background commands; read-only to commands
        self.outputs.mkdir()

    async def run(
        self,
        arguments: Sequence[str],
        environment: Mapping[str, str],
        context: "CommandContext",
        launch: Callable[[], Supervisor],
        confinement: Hashable = None,
    ) -> CommandResult:
        """Commands with the same `confinement` share the supervisor that `launch` starts."""
        command = _Command(arguments, {**environment, **UNBUFFERED, **context.environment}, context)
        if context.background:
            with self._lock:
                self._staying.append(command)
                command.write_to(self.outputs / f"background-{len(self._staying)}.txt")
        running = _threads.run(command.run, self._supervisor(confinement, launch))
        seconds = _STARTING_SECONDS if context.background else context.timeout
        is_left_up = False
        try:
            in_time = await _follow(running, command, seconds, context.show)
            is_left_up = context.background and not in_time
        finally:
            if not is_left_up:
                command.stop()
                await asyncio.wait([running], timeout=_STOP_SECONDS)
        if is_left_up:
            running.cancel()  # only our interest in it
            return command.still_running()
        if in_time:
            return running.result()
        return command.cut_off(f"it timed out after {context.timeout:g} s")

    async def close(self) -> None:
        await _threads.run(self._close)

    def _close(self) -> None:
        with self._lock:
            staying, supervisors = self._staying, list(self._supervisors.values())
        for command in staying:
            command.stop()
        for supervisor in supervisors:
            supervisor.close()
        self._scratch.cleanup()
        self._claim.close()

    @contextlib.contextmanager
    def _supervisor(self, key: Hashable, launch: Callable[[], Supervisor]) -> Iterator[Supervisor]:
        with self._lock:
            if (supervisor := self._supervisors.get(key)) and not supervisor.is_sound:
                self._supervisors.pop(key).close()
            supervisor = self._supervisors[key] = self._supervisors.get(key) or launch()
            supervisor.commands += 1
        try:
            yield supervisor
        finally:
            with self._lock:
                supervisor.commands -= 1
                if not supervisor.commands and self._supervisors.get(key) is supervisor:
                    self._supervisors.pop(key).close()


def _claim_and_sweep(scratch: Path) -> BinaryIO:
    """Lock a new scratch folder, and remove those whose program was killed."""
    claim = (scratch / "new").open("xb")
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(claim, fcntl.LOCK_EX)
        (scratch / "new").rename(scratch / "lock")  # so it is never seen unlocked
        for other in scratch.parent.glob(f"{_SCRATCH}*"):
            with contextlib.suppress(OSError):
                if other.lstat().st_uid == os.getuid():
                    with (other / "lock").open("r+b") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        shutil.rmtree(other)
    return claim


@frozen(kw_only=True)
class CommandContext(ExecutionContext):
    """What our tools pass for one command, so that it comes through an executor that wraps ours."""

    shell: Shell = field(eq=False, repr=False)
    show: Callable[[str], None] | None = field(default=None, eq=False, repr=False)
    output: Output = field(factory=Output, eq=False, repr=False)  # so far
    background: bool = False

    @classmethod
    def of(cls, context: ExecutionContext, **more: Any) -> "CommandContext":
        return cls(**asdict(context, recurse=False) | more)


@contextlib.asynccontextmanager
async def with_shell(context: ExecutionContext) -> AsyncIterator[CommandContext]:
    """A command that comes from no conversation has a shell to itself."""
    if isinstance(context, CommandContext):
        yield context
        return
    shell = Shell(context)
    try:
        yield CommandContext.of(context, shell=shell)
    finally:
        await shell.close()


class _Command:
    """One command. `run` has a thread to itself, and the other methods are for any other."""

    def __init__(
        self, arguments: Sequence[str], environment: Mapping[str, str], context: CommandContext
    ) -> None:
        self._request = {
            "arguments": arguments,
            "folder": str(context.working_directory),
            "environment": environment,
            "stays": context.background,
        }
        self._control, self._their_control = socket.socketpair()
        self._output, self._size, self._reports = context.output, 0, b""
        self._unshown, self._lock = "", threading.Lock()
        self._file: TextIO | None = None

    def write_to(self, path: Path) -> None:
        self._file = path.open("x", encoding="utf-8", newline="")

    def stop(self) -> None:
        _hang_up(self._control)

    def take_unshown(self) -> str:
        with self._lock:
            text, self._unshown = self._unshown, ""
        return text

    def run(self, supervised: contextlib.AbstractContextManager[Supervisor]) -> CommandResult:
        ours, theirs = os.pipe()
        with self._control, open(ours, "rb", 0) as pipe, self._file or contextlib.nullcontext():
            try:
                with self._their_control, open(theirs, "wb", 0) as end, supervised as supervisor:
                    supervisor.start(theirs, self._their_control)
                    end.close()
                    self._their_control.close()
                    self._control.sendall(json.dumps(self._request).encode() + b"\n")
                    self._read(pipe)
            except (OSError, RuntimeError) as error:
                self._add(f"the command could not start: {error}\n")
                self._reports = b"0\n[126, false]\n"
            result = self._result()
            if self._file:
                code = result.exit_code
                self._file.write(
                    "\n[it was ended]\n" if code is None else f"\n[exit code {code}]\n"
                )
        return result

    def cut_off(self, reason: str) -> CommandResult:
        return CommandResult(self._with_note(f"cut off: {reason}"), None)

    def still_running(self) -> CommandResult:
        assert self._file
        pid = self._reports.partition(b"\n")[0]
        stopping = f"; `kill -- -{int(pid)}` stops it" if pid else ""
        note = f"it is running, and its output goes to {self._file.name}{stopping}"
        return CommandResult(self._with_note(note), 0)

    def _with_note(self, note: str) -> str:
        return f"{self._output.text().rstrip()}\n[{note}]".lstrip("\n")

    def _result(self) -> CommandResult:
        if self._size > MAX_OUTPUT_BYTES:
            self._output.write("\r\x1b[K")  # a guard might not know half of a secret for one
            return self.cut_off(f"it printed more than {MAX_OUTPUT_BYTES:,} bytes")
        if not (report := self._reports.partition(b"\n")[2]):
            return self.cut_off("the process that watched it was killed")
        code, left_running = json.loads(report)
        return CommandResult(self._output.text(), code, ended_processes=left_running)

    def _read(self, pipe: BinaryIO) -> None:
        """Until the supervisor has done: a process that has escaped it may hold the pipe open."""
        decoder, is_over = codecs.getincrementaldecoder("utf-8")("replace"), False
        with selectors.DefaultSelector() as selector:
            selector.register(pipe, selectors.EVENT_READ)
            selector.register(self._control, selectors.EVENT_READ)
            while ready := [key.fileobj for key, _ in selector.select(0 if is_over else None)]:
                if self._control in ready:
                    self._reports += (report := self._control.recv(1024))
                    if is_over := not report:
                        selector.unregister(self._control)
                elif self._size <= MAX_OUTPUT_BYTES and (chunk := pipe.read(1 << 16)):
                    self._size += 0 if self._file else len(chunk)
                    self._add(decoder.decode(chunk))
                else:
                    selector.unregister(pipe)
                    if self._size > MAX_OUTPUT_BYTES:
                        self.stop()
        self._add(decoder.decode(b"", final=True))

    def _add(self, text: str) -> None:
        self._output.write(text)
        with self._lock:
            self._unshown = (self._unshown + text)[-_SHOWN_CHARACTERS:]
        if self._file:
            if self._file.tell() > MAX_FILE_BYTES:
                self._file.truncate(self._file.seek(0))
                self._file.write("[earlier output was dropped]\n")
            self._file.write(text)
            self._file.flush()


async def _follow(
    running: asyncio.Future[CommandResult],
    command: _Command,
    seconds: float,
    show: Callable[[str], None] | None,
) -> bool:
    """Show the output until the command ends. False if the time is up first."""
    deadline = time.monotonic() + seconds
    while not running.done() and (left := deadline - time.monotonic()) > 0:
        await asyncio.wait([running], timeout=min(left, _SHOW_SECONDS))
        if show and (text := command.take_unshown()):
            show(text)
    return running.done()


def inherited(*names: str) -> dict[str, str]:
    """A list of what is passed on, since no list of secrets could be complete."""
    always = ("PATH", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "VIRTUAL_ENV")
    return {name: os.environ[name] for name in (*always, *names) if name in os.environ}


def bash(command: str) -> tuple[str, ...]:
    found = shutil.which("bash") or shutil.which("bash", path=os.defpath)
    if not found or os.name != "posix":
        raise RuntimeError(
            "commands need bash, on Linux or macOS: on Windows, use WSL or an executor of your own"
        )
    # Without --norc, bash reads ~/.bashrc, keys and all, if it takes its caller for sshd.
    return os.path.abspath(found), "--norc", "-c", "--", command


class LocalExecutor:
    """Runs commands as you, with your files and your network. `allowed_paths` binds none."""

    def check(self, context: ExecutionContext) -> None:
        if context.network_access is False:
            raise ValueError(
                "LocalExecutor cannot enforce network_access=False: use SandboxExecutor"
            )
        bash("")

    async def run(
        self, command: str, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> CommandResult:
        self.check(context)
        async with with_shell(context) as given:
            environment = inherited("HOME", "TMPDIR")
            return await given.shell.run(bash(command), environment, given, Supervisor)

    async def cleanup(self) -> None:
        """Nothing is left: what outlasts a command belongs to its conversation's `Shell`."""
