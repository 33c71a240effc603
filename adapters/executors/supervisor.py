"""A script that starts commands, and ends everything that each of them has started.

It runs inside the confinement, if there is one, so commands that run at the same time share it and
can reach each other. It runs as `python -I -S`, and imports nothing of ours.

Standard input is a socket. We write one byte to it when we are ready, and end when it closes, as
when our program is killed. Each message on it brings two descriptors for one command: where its
output goes, and a socket of its own. That socket carries lines of JSON:

    in    the request: arguments, folder, environment, and whether it `stays`
    out   its process id
    out   its exit code, and whether it had left processes running

The end of that socket's input ends the command early.
"""

import contextlib
import json
import os
import signal
import socket
import struct
import sys
import threading
from typing import Any

_PR_SET_NAME, _PR_SET_SECCOMP, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 15, 22, 36, 38
_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SECCOMP_MODE_FILTER, _CAPABILITY_VERSION_3, _LANDLOCK_RESTRICT_SELF = 2, 0x20080522, 446
# We ignore these, or Python does, and programs expect their defaults.
_IGNORED = (signal.SIGTERM, signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ)


def main(limits: dict[str, Any]) -> None:
    _confine(**limits)
    _adopt_orphans()
    for number in (*_IGNORED, signal.SIGCHLD):  # a command's `pkill python` is not meant for us
        signal.signal(number, signal.SIG_IGN)
    channel = socket.socket(fileno=0)
    channel.send(b"\n")
    with contextlib.suppress(ConnectionError):
        while descriptors := socket.recv_fds(channel, 1, 2)[1]:
            if os.fork() == 0:
                try:
                    channel.close()
                    _supervise(*descriptors)
                finally:
                    os._exit(0)
            for each in descriptors:
                os.close(each)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _end_children()


def _supervise(output: int, control: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _adopt_orphans()
    for each in (output, control):
        os.set_inheritable(each, False)
    with open(control, "rb", closefd=False) as lines:
        request = json.loads(lines.readline())
    try:
        child = _spawn(request, output)
    except (OSError, ValueError) as error:
        os.write(output, f"the command could not start: {error}\n".encode(errors="replace"))
        os.write(control, b"0\n[126, false]\n")
        return
    stopper = threading.Thread(target=_kill_when_asked, args=(control, child), daemon=True)
    stopper.start()
    with contextlib.suppress(OSError):
        os.write(control, b"%d\n" % child)
    while (ended := os.wait())[0] != child:  # an adopted process may end first
        pass
    while request["stays"] and stopper.is_alive() and _has_children():  # it has become a daemon
        stopper.join(0.2)
    _has_children()  # so that those that ended by themselves are not counted
    left_running = _kill(-child) | _end_children()
    code = os.waitstatus_to_exitcode(ended[1])
    report = [code if code >= 0 else 128 - code, left_running]  # as a shell reports a signal
    os.write(control, json.dumps(report).encode() + b"\n")


def _spawn(request: dict[str, Any], output: int) -> int:
    os.chdir(request["folder"])
    return os.posix_spawn(
        request["arguments"][0],
        request["arguments"],
        request["environment"],
        file_actions=[
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output, 1),
            (os.POSIX_SPAWN_DUP2, output, 2),
        ],
        setpgroup=0,
        setsigdef=_IGNORED,
    )


def _kill_when_asked(control: int, group: int) -> None:
    with contextlib.suppress(ConnectionError):
        os.read(control, 1)
    _kill(-group)


def _end_children() -> bool:
    """Whether there were any."""
    found = False
    while _has_children() and (killed := list(filter(_kill, _children()))):
        found = True
        for orphan in killed:  # each death may hand us more children
            with contextlib.suppress(ChildProcessError):
                os.waitpid(orphan, 0)
    return found


def _has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _children() -> list[int]:
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(pid))
    return children


def _kill(target: int) -> bool:
    try:
        os.kill(target, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _adopt_orphans() -> None:
    """On Linux, become the parent of any daemon that leaves its command's process group."""
    if sys.platform == "linux":
        with contextlib.suppress(ImportError, OSError):
            _libc("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            _libc("prctl", _PR_SET_NAME, b"turnfold", 0, 0, 0)


def _confine(own_network: bool = False, ruleset: int | None = None, seccomp: str = "") -> None:
    """What a process can do only to itself. `sandbox.py` has made the rules."""
    if own_network:
        _enter_own_network()
    if ruleset is not None:
        _libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _libc("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
        os.close(ruleset)
        # With its capabilities, root could still read other processes' environments.
        _libc("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    if seccomp:
        import ctypes

        rules = ctypes.create_string_buffer(bytes.fromhex(seccomp))
        program = struct.pack("HP", len(rules) // 8, ctypes.addressof(rules))
        _libc("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0)


def _enter_own_network() -> None:
    """One that has only a loopback."""
    import fcntl

    user, group = os.getuid(), os.getgid()
    _libc("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
    ids = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in ids.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _libc(name: str, *arguments: int | bytes) -> None:
    import ctypes

    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*words) != 0:
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")


if __name__ == "__main__":
    main(json.loads(os.environ["LIMITS"]))
