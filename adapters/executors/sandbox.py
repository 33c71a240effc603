"""Confined commands: by bubblewrap where it starts, or else by Landlock.

bubblewrap starts from an empty file system, and mounts what a command may reach. Landlock leaves
the machine as it is, and has the kernel refuse the rest.
"""

import contextlib
import errno
import os
import shutil
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from . import CommandResult, ExecutionContext, StrPath, resolved_paths
from .processes import CommandContext, Supervisor, bash, inherited, with_shell
from .reach import (
    TOOLCHAIN_VARIABLES,
    Reach,
    folder_with_a_home,
    is_inside,
    reach_of,
    toolchains_at_home,
)

_TMP = Path("/tmp")
_MEMORY_FOLDER_BYTES = 256 * 2**20
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_OLDEST_LANDLOCK = 3  # Linux 6.2. Before it, any file could be truncated.
_SOCKET_FAMILIES = 64  # more than Linux has
_AUTHOR = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")


class Mechanism(NamedTuple):
    name: str
    launch: Callable[[Reach, Path, bool], Supervisor]  # from a temporary folder, and the network
    has_mounts: bool = False  # and so a private /tmp, and read-only folders in writable ones
    has_loopback: bool = True


class SandboxExecutor:
    """Runs commands with no network, no home folder and a clean environment.

    They may write to the working directory, `allowed_paths` and a scratch folder. They may also
    read the skills, the machine's programs and toolchains, and the folders in `readable`.
    """

    def __init__(self, *, readable: Iterable[StrPath] = ()) -> None:
        self._readable = resolved_paths(readable)

    def check(self, context: ExecutionContext) -> None:
        if folder := folder_with_a_home(context):
            raise ValueError(
                f"the sandbox hides home folders, so it cannot work in {folder}: "
                "choose a folder for the task"
            )
        mechanism_for(context)

    async def run(
        self, command: str, context: ExecutionContext, skills: tuple[Path, ...]
    ) -> CommandResult:
        self.check(context)
        mechanism, read_only = mechanism_for(context), (*skills, *self._readable)
        async with with_shell(context) as given:
            scratch = given.shell.scratch
            environment = {
                "PATH": os.defpath,
                "LANG": "C.UTF-8",
                **inherited(*TOOLCHAIN_VARIABLES, "PYENV_VERSION", *_AUTHOR),
                "HOME": str(scratch / "home"),
                "TMPDIR": "/tmp" if mechanism.has_mounts else str(scratch / "tmp"),
                "PYTHONUSERBASE": site.getuserbase(),
                "GIT_CONFIG_NOSYSTEM": "1",
            }
            launch = partial(_launch, mechanism, given, read_only)
            limits = read_only, given.working_directory, given.allowed_paths, given.network_access
            return await given.shell.run(bash(command), environment, given, launch, limits)

    async def cleanup(self) -> None:
        """Nothing is left: what outlasts a command belongs to its conversation's `Shell`."""


def obstacle_to_confining(context: ExecutionContext) -> str | None:
    """Why commands cannot be confined, if they cannot."""
    if folder := folder_with_a_home(context):
        return f"commands cannot be confined to {folder}, as it holds a home folder"
    found = _first_that_starts(_program("bwrap", context))
    return found if isinstance(found, str) else None


def mechanism_for(context: ExecutionContext) -> Mechanism:
    """The best that works here. Raises `RuntimeError` if none does."""
    found = _first_that_starts(_program("bwrap", context))
    if isinstance(found, str):
        raise RuntimeError(found)
    return found


@cache
def _first_that_starts(bwrap: str | None) -> Mechanism | str:
    """Each is tried, since many containers have the means but forbid their use."""
    if sys.platform != "linux":
        return "commands can be confined only on Linux"
    reasons = {}
    with tempfile.TemporaryDirectory() as folder:
        context = ExecutionContext(working_directory=folder)
        for each in _mechanisms(bwrap):
            try:
                each.launch(reach_of(context, (), []), context.working_directory, False).close()
            except (OSError, RuntimeError, ImportError) as error:
                reasons[each.name] = f"{each.name}: {error}"
            else:
                return each
    return f"commands cannot be confined here ({'; '.join(reasons.values())})"


def _mechanisms(bwrap: str | None) -> list[Mechanism]:
    return [
        Mechanism("bubblewrap", partial(_bubblewrap, bwrap), has_mounts=True),
        Mechanism("Landlock", partial(_landlock, True)),
        Mechanism("Landlock", partial(_landlock, False), has_loopback=False),
    ]


def _launch(
    mechanism: Mechanism, context: CommandContext, read_only: tuple[Path, ...]
) -> Supervisor:
    shell = context.shell
    home, temporary = shell.scratch / "home", shell.scratch / "tmp"
    if not home.exists():
        temporary.mkdir(exist_ok=True)
        _make_home(home, context)
    for folder in (context.working_directory, *context.allowed_paths):
        if not folder.exists():
            folder.mkdir(parents=True, exist_ok=True)
    for git in shell.repositories:
        if git == git.resolve():
            with contextlib.suppress(OSError):
                (git / "hooks").mkdir()  # or a command could make it
    reach = reach_of(context, (*read_only, shell.outputs), shell.repositories)
    reach.writable.extend((home, temporary))
    return mechanism.launch(reach, temporary, bool(context.network_access))


def _make_home(home: Path, context: ExecutionContext) -> None:
    """With links to the user's toolchains, and of git's settings only the name and the address."""
    home.mkdir()
    for toolchain in toolchains_at_home():
        link = home / toolchain.relative_to(Path.home())
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(toolchain)
    if git := _program("git", context):
        config = partial(subprocess.run, stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        for key in ("user.name", "user.email"):
            with contextlib.suppress(subprocess.TimeoutExpired):
                found = config([git, "-C", context.working_directory, "config", key]).stdout
                if value := found.strip():
                    config([git, "config", "--file", home / ".gitconfig", "--", key, value])


def _program(name: str, context: ExecutionContext) -> str | None:
    """One that will run unconfined, so never from a folder in which a command could plant it."""
    writable = (context.working_directory, *context.allowed_paths)
    folders = [
        folder
        for folder in filter(os.path.isabs, os.get_exec_path())
        if not (is_inside(Path(folder), writable) or is_inside(Path(folder).resolve(), writable))
    ]
    return shutil.which(name, path=os.pathsep.join(folders))


def _bubblewrap(program: str | None, reach: Reach, temporary: Path, network: bool) -> Supervisor:
    if program is None:
        raise RuntimeError("no bwrap is on PATH; on Debian, run `apt-get install bubblewrap`")
    arguments = [
        *(program, "--unshare-all", "--cap-drop", "ALL", "--new-session", "--as-pid-1"),
        *(["--share-net"] if network else []),
        *("--proc", "/proc", "--remount-ro", "/proc"),  # or root could write to /proc/sys
        *("--dev", "/dev", "--size", str(_MEMORY_FOLDER_BYTES), "--tmpfs", "/dev/shm"),
        *("--remount-ro", "/dev", "--bind", str(temporary), "/tmp"),
        *_mounts(reach),
        *("--remount-ro", "/"),
    ]
    seccomp = ""
    with contextlib.suppress(RuntimeError, ImportError):  # its namespaces do nearly all of this
        seccomp = "" if network else _seccomp([*_on_loopback(), socket.AF_UNIX])
    locked = [it for it in reach.locked if is_inside(it, reach.writable)]
    return Supervisor(arguments, locked, seccomp=seccomp)


def _mounts(reach: Reach) -> Iterator[str]:
    """Outer folders first. Whatever lies inside a locked folder is read-only."""
    given = {*reach.writable, *reach.locked}
    # A mount point cannot be renamed. So mount each folder on the way to a nested one, or a command
    # could move it aside and leave a link for the next sandbox to follow.
    between = {it for path in given for it in path.parents if is_inside(it, reach.writable)}
    mounts = {*given, *between, *reach.readable}
    # So too in our /tmp, with empty folders. A write beside the workspace must not seem to work.
    in_tmp = {it for path in mounts for it in path.parents if _TMP in it.parents}
    empty = {it for it in in_tmp if not is_inside(it, mounts)}
    for path in sorted(mounts | empty):
        if path in empty:
            yield from ("--size", str(_MEMORY_FOLDER_BYTES), "--tmpfs", str(path))
        else:
            is_writable = is_inside(path, reach.writable) and not is_inside(path, reach.locked)
            yield from ("--bind" if is_writable else "--ro-bind-try", str(path), str(path))
    for folder in empty & {path.parent for path in reach.writable}:
        yield from ("--remount-ro", str(folder))


def _landlock(own_network: bool, reach: Reach, _: Path, network: bool) -> Supervisor:
    from landlockpy import AccessFS, AccessNet, Ruleset, Scope

    of_files = AccessFS.READ_FILE | AccessFS.EXECUTE
    scoped = Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET
    with Ruleset(handled_net=AccessNet.NONE, scoped=scoped) as rules:
        if rules.abi_version < _OLDEST_LANDLOCK:
            raise RuntimeError("it needs Linux 6.2 or later")
        for path in filter(os.path.exists, (*reach.readable, *reach.locked, Path("/proc"))):
            rules.allow_path(path, of_files | AccessFS.READ_DIR if path.is_dir() else of_files)
        for device in filter(os.path.exists, _DEVICES):
            rules.allow_path(device, AccessFS.READ_FILE | AccessFS.WRITE_FILE)
        of_a_file = of_files | AccessFS.WRITE_FILE | AccessFS.TRUNCATE
        for path in reach.writable:
            rules.allow_path(path, rules.handled_fs if path.is_dir() else of_a_file)
        if network:
            return Supervisor(ruleset=rules.fileno())
        # Landlock knows no addresses, and only lately a Unix socket's path.
        families = _on_loopback() if own_network else []
        families += [socket.AF_UNIX] if AccessFS.RESOLVE_UNIX in rules.handled_fs else []
        seccomp = _seccomp(families)
        return Supervisor(own_network=own_network, ruleset=rules.fileno(), seccomp=seccomp)


def _on_loopback() -> list[int]:
    """The families of sockets that a network namespace keeps in."""
    return [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK]


def _seccomp(families: Collection[int]) -> str:
    """A filter, in hexadecimal, that refuses every other family of sockets."""
    import pyseccomp as seccomp  # type: ignore[import-untyped]

    rules, refuse = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EACCES)
    for family in set(range(_SOCKET_FAMILIES)) - set(families):
        rules.add_rule(refuse, "socket", seccomp.Arg(0, seccomp.EQ, family))
    rules.add_rule(refuse, "socket", seccomp.Arg(0, seccomp.GE, _SOCKET_FAMILIES))
    if socket.AF_UNIX not in families:  # one of a pair of these can still send to any path
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            rules.add_rule(refuse, "socketpair", seccomp.Arg(1, seccomp.MASKED_EQ, 0xF, kind))
    # The first opens sockets too, and the second reads the user's keyring.
    for call in ("io_uring_setup", "keyctl"):
        rules.add_rule(seccomp.ERRNO(errno.ENOSYS), call)
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read().hex()
