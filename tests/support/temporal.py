"""Real workers, with a real Temporal server or none, and a PostgreSQL that a test may restart."""

import contextlib
import glob
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from support.needs import missing
from turnfold import AsyncRemoteConversation, RemoteConversation

OFFICE = Path(__file__).parents[1] / "shell/temporal", "office:agent"


def temporal_address():
    return os.environ.get("TURNFOLD_TEST_TEMPORAL") or missing(
        "TURNFOLD_TEST_TEMPORAL names no Temporal server"
    )


@pytest.fixture(autouse=True)
def no_real_temporal(monkeypatch, tmp_path):
    """No test may use a namespace, key or profile that happens to be on this machine."""
    for name in list(os.environ):
        if name.startswith("TEMPORAL_"):
            monkeypatch.delenv(name)
    (tmp_path / "temporal.toml").touch()
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))


@contextlib.contextmanager
def dead_address():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


class Fleet:
    """Workers for an agent, given as its folder and its name, on a task queue of their own."""

    def __init__(self, store, folder, agent=OFFICE, on_temporal=True):
        self.folder, self.processes, self._agent = Path(folder), [], agent
        self.options = {"store": str(store)}
        if on_temporal:
            self.options["temporal"] = temporal_address()
            self.options["task_queue"] = f"test-{uuid.uuid4().hex}"

    @property
    def flags(self):
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.options.items()]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            self.kill(process)
        print(self.output())  # shown if the test fails

    def start(self, *options, agent=None, **environment):
        agent = agent or self._agent[1]
        command = [sys.executable, "-m", "turnfold", "worker", f"--agent={agent}", *self.flags]
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen(
                [*command, *options],
                cwd=self._agent[0],
                env=os.environ | {"OFFICE_FOLDER": str(self.folder)} | environment,
                stderr=output,
            )
        self.processes.append(process)
        return process

    def kill(self, process):
        process.kill()
        process.wait()

    def chat(self, id=None, **options):
        return RemoteConversation(id=id, **{"timeout": 90} | self.options | options)

    def async_chat(self, id=None, **options):
        return AsyncRemoteConversation(id=id, **self.options | options)

    def hold(self, name):
        """Make refunds hang, once made: those of this order, or of the worker with this pid."""
        (self.folder / f"hold-{name}").touch()

    def release(self, name):
        (self.folder / f"hold-{name}").unlink()

    def held(self, name):
        """The orders that have hung on this hold."""
        return self.noted(f"held-{name}")

    def ledger(self):
        return self.noted("ledger")

    def noted(self, name):
        return self._read(name).split()

    def output(self):
        return self._read("output")

    def _read(self, name):
        path = self.folder / name
        return path.read_text() if path.exists() else ""


class OwnPostgres:
    """A cluster in a temporary folder."""

    def __enter__(self):
        found = shutil.which("pg_ctl") or max(
            glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=None
        )
        self._pg_ctl = found or missing("PostgreSQL's pg_ctl is not installed")
        self._folder = tempfile.mkdtemp(prefix="turnfold-postgres-")
        self._as_user = []
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            shutil.chown(self._folder, "postgres")
            self._as_user = ["runuser", "-u", "postgres", "--"]
        with dead_address() as address:
            self.url = f"postgresql://postgres@{address}/postgres"
        self._control("initdb", "-o", "-U postgres -A trust -E UTF8 --no-locale --no-sync")
        self._control("start", "-o", f"-h 127.0.0.1 -p {address.partition(':')[2]} -k ''")
        return self

    def __exit__(self, *_):
        self._control("stop", "-m", "immediate")
        shutil.rmtree(self._folder)

    def crash_and_restart(self):
        self._control("restart", "-m", "immediate")

    def _control(self, *arguments):
        command = [*self._as_user, self._pg_ctl, "-s", "-w", "-D", "data", "-l", "log", *arguments]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
