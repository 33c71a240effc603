"""`turnfold serve` in a process of its own, and a provider that takes its time."""

import os
import subprocess
import threading
import time
from urllib.parse import urlsplit

from support.command_line import TURNFOLD
from support.fake_provider import FakeProvider


class Served:
    """It works in `folder`, and keeps its data there."""

    def __init__(self, provider, folder, *arguments):
        self._folder, self._arguments, self.port = folder, arguments, 0
        home = {"XDG_DATA_HOME": str(folder / "data"), "HOME": str(folder)}
        self._env = (
            os.environ | provider.environment() | home | {"TURNFOLD_MODEL": "anthropic:fake"}
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """On the same port as before."""
        command = [*TURNFOLD, "serve", "--port", str(self.port), *self._arguments]
        with open(self._folder / "stderr", "w") as stderr:
            self.process = subprocess.Popen(
                command, cwd=self._folder, env=self._env, stdout=subprocess.PIPE, stderr=stderr
            )
        with self.process.stdout as stdout:
            self.address = stdout.readline().decode().strip()
        assert self.address, self.stderr
        self.url, _, self.token = self.address.partition("/?token=")
        self.port = urlsplit(self.url).port

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def stderr(self):
        return (self._folder / "stderr").read_text()


class SlowProvider(FakeProvider):
    """Each reply comes a little at a time, and stops half way unless `flow` is set."""

    def __init__(self, script):
        super().__init__(script)
        self.flow = threading.Event()
        self.flow.set()

    def close(self):
        self.flow.set()
        super().close()

    def _answer(self, client, *request):
        return super()._answer(_Trickle(client, self.flow), *request)


class _Trickle:
    def __init__(self, client, flow):
        self._client, self._flow = client, flow

    def sendall(self, data):
        for start in range(0, len(data), 200):
            if start > len(data) // 2:
                self._flow.wait()
            self._client.sendall(data[start : start + 200])
            time.sleep(0.002)
