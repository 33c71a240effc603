"""A script that runs one command and then ends everything that the command started.

A byte on standard input ends the command early. So does the end of that input, as when our program
is killed. It runs as `python -I -S`, so it imports nothing of ours.

A byte on standard error says that the command had left processes running. If the first argument is
`reports`, the command writes that byte itself, to descriptor 3.
"""

import contextlib
import os
import signal
import sys
import threading

_PR_SET_CHILD_SUBREAPER = 36


def main(reporter: str, command: list[str]) -> int:
    report = os.dup(2)
    os.dup2(1, 2)
    _adopt_orphans()
    if reporter == "reports":
        os.set_inheritable(report, True)  # it is 3, the lowest that was free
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
    if _end_the_rest(child) and reporter != "reports":
        with contextlib.suppress(BrokenPipeError):
            os.write(report, b"\n")
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code  # as a shell reports a signal


def _end_the_rest(group: int) -> bool:
    """Whether any process was still running."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:  # these ended by themselves
            pass
    found = _kill(-group)
    while killed := list(filter(_kill, _children())):  # each death may hand us more children
        found = True
        for orphan in killed:
            os.waitpid(orphan, 0)
    return found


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
    sys.exit(main(sys.argv[1], sys.argv[2:]))
