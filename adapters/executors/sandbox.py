"""Commands run inside bubblewrap, which starts from an empty file system."""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from functools import cache
from glob import glob
from pathlib import Path

from . import CommandResult, ExecutionContext, StrPath, resolved_paths
from .processes import UNBUFFERED, run_program

SCRATCH = "/run/scratch"  # HOME and TMPDIR: in memory, and gone when the command ends
SCRATCH_BYTES = 256 * 2**20

_ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session")
# Programs and what they need to start. The rest of /etc stays out: root's files there hold secrets.
_SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"),
    *("/etc/alternatives", "/etc/ld.so.*", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"),
    *("/etc/localtime", "/etc/fonts", "/etc/python3*", "/etc/ssl/certs", "/etc/ssl/openssl.cnf"),
    *("/etc/ca-certificates", "/etc/pki/ca-trust", "/etc/pki/tls/certs"),
)
_NETWORK = ("/etc/resolv.conf", "/etc/hosts")
_ENVIRONMENT = {
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "HOME": SCRATCH,
    "TMPDIR": SCRATCH,
    "LANG": "C.UTF-8",
    **UNBUFFERED,
}
# The sandbox's processes end with it, so only one inside can see whether any were left running.
# Two are its own: bubblewrap's first process, and this shell.
_WATCHER = """
{ /bin/bash --norc -c -- "$1" 2>&1 3>&-; } 2>/dev/null
code=$?
set -- /proc/[0-9]*
if [ $# -gt 2 ]; then echo >&3; fi
exit $code
"""


class SandboxExecutor:
    """Runs commands with no network, no home folders and a clean environment.

    They may write to the working directory and `allowed_paths`, and read the skills, the system's
    programs and the folders in `readable` (a virtual environment, say).
    """

    def __init__(self, *, readable: Iterable[StrPath] = ()) -> None:
        self._readable = resolved_paths(readable)

    def check(self, context: ExecutionContext) -> None:
        _bubblewrap()
        homes = resolved_paths(["~", "/home", "/root"])
        for folder in (context.working_directory, *context.allowed_paths):
            if any(home.is_relative_to(folder) for home in homes):
                raise ValueError(
                    f"the sandbox hides home folders, so it cannot work in {folder}: "
                    "choose a folder for the task"
                )

    async def run(
        self, command: str, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> CommandResult:
        self.check(context)
        writable = (context.working_directory, *context.allowed_paths)
        arguments = [
            *(_bubblewrap(), *_ISOLATION, *_system()),
            *(("--share-net", *_shown(_NETWORK)) if context.network_access else ()),
            *("--size", str(SCRATCH_BYTES), "--tmpfs", SCRATCH),
            *_folders(writable, (*skills, *self._readable)),
            *("--remount-ro", "/", "--chdir", str(context.working_directory)),
            *("/bin/bash", "--norc", "-c", _WATCHER, "bash", command),
        ]
        # Passed as the environment, since anyone on the machine can read a program's arguments.
        environment = _ENVIRONMENT | dict(context.environment)
        return await run_program(arguments, Path("/"), environment, context.timeout, reports=True)

    async def cleanup(self) -> None:
        """Nothing is left: each command has a sandbox of its own."""


def _system() -> Iterator[str]:
    yield from _shown(_SYSTEM)
    yield from ("--proc", "/proc", "--remount-ro", "/proc")  # or root could write to /proc/sys
    yield from ("--dev", "/dev", "--size", str(SCRATCH_BYTES), "--tmpfs", "/dev/shm")
    yield from ("--remount-ro", "/dev")


def _shown(patterns: Iterable[str]) -> Iterator[str]:
    for pattern in patterns:
        for path in sorted(glob(pattern)):
            yield from ("--ro-bind-try", path, path)


def _folders(writable: tuple[Path, ...], read_only: tuple[Path, ...]) -> Iterator[str]:
    """Mount outer folders first. Whatever lies inside a read-only folder is read-only."""
    given = {*writable, *read_only}
    # A mount point cannot be renamed. So mount each folder on the way to a nested one, or a command
    # could move it aside and leave a link for the next sandbox to follow.
    between = {
        parent
        for folder in given
        for parent in folder.parents
        if any(parent.is_relative_to(outer) for outer in writable)
    }
    for folder in sorted(given | between):
        if not folder.exists() and folder in writable:
            folder.mkdir(parents=True, exist_ok=True)
        locked = any(folder.is_relative_to(outer) for outer in read_only)
        yield from ("--ro-bind" if locked else "--bind", str(folder), str(folder))


def _bubblewrap() -> str:
    program = shutil.which("bwrap")
    if program is None:
        raise RuntimeError(
            "the sandbox needs bubblewrap, and there is no bwrap on PATH: "
            "on Debian or Ubuntu, run `apt-get install bubblewrap`"
        )
    return _proven(os.path.abspath(program))


@cache
def _proven(program: str) -> str:
    """Start one empty sandbox, since many containers have the program but forbid its work."""
    arguments = [program, *_ISOLATION, *_system(), "/bin/bash", "-c", ":"]
    trial = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, env={})
    if trial.returncode != 0:
        reason = trial.stderr.decode(errors="replace").strip()
        raise RuntimeError(f"bubblewrap cannot make a sandbox here: {reason}")
    return program
