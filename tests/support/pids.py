"""Watching a process that a test has started."""

import subprocess
import time


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            state = status.read().rpartition(")")[2].strip()
    except OSError:  # it has gone, or there is no /proc
        try:
            state = subprocess.check_output(["ps", "-o", "stat=", "-p", str(pid)], text=True)
        except (OSError, subprocess.CalledProcessError):
            return False
    return not state.strip().startswith("Z")


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
