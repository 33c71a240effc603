"""A script that runs one command and then ends everything that the command started.

A byte on standard input ends the command early. So does the end of that input, as when our program
is killed. It runs as `python -I -S`, so it imports nothing of ours.
"""

import contextlib
import os
import signal
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> int:
    _adopt_orphans()
    child = os.posix_spawn(
        command[0],
        command,
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setpgroup=0,
        setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores, and programs expect
    )
    threading.Thread(target=_kill_when_asked, args=(child,), daemon=True).start()
    while (ended := os.wait())[0] != child:  # an adopted process may end first
        pass
    _kill(-child)
    while killed := list(filter(_kill, _children())):  # each death may hand us more children
        for orphan in killed:
            os.waitpid(orphan, 0)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code  # as a shell reports a signal


def _adopt_orphans() -> None:
    """On Linux, become the parent of any daemon that leaves the command's process group."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError):
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:  # there are none, as usual, so /proc need not be searched
        return []
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(pid))
    return children


def _kill_when_asked(group: int) -> None:
    os.read(0, 1)
    _kill(-group)


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
