"""Watching a process that a test has started."""

import subprocess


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
