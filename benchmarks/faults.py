"""What each library does when a refund goes wrong. Every request is a process of its own."""

import argparse
import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import CONTENDERS, HERE, environment
from report import heading, line

sys.path.append(str(HERE.parent / "tests"))
from support.fake_provider import Call, FakeProvider, transcript

DESKS = ("turnfold", "pydantic-ai", "openai-agents", "langgraph")
QUESTION = "Are you open today?"


def reply(body):
    asked = transcript(body)[-1] == ("user", "Refund order 7.")
    return Call("refund", {"order": "7"}) if asked else "Noted."


class Desk:
    def __init__(self, command, folder, env):
        self.command, self.folder, self.env = command, folder, env
        self.hold, self.processes, self.errors = folder / "hold", [], []

    def start(self, *text, copies=1):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = {"cwd": self.folder, "env": self.env, "text": True, **pipes}
        started = [subprocess.Popen([*self.command, *text], **options) for _ in range(copies)]
        self.processes += started
        for process in started:
            if not process.stdout.readline():
                raise RuntimeError(process.stderr.read())
        for process in started:
            print(file=process.stdin, flush=True)
        return started

    def finish(self, processes):
        for process in processes:
            complaint = process.communicate(timeout=60)[1]
            if process.returncode:
                self.errors.append(complaint.splitlines()[-1][:70].replace("|", "/"))

    def request(self, *text):
        self.finish(self.start(*text))

    def refunds(self):
        return len((self.folder / "ledger").read_text().split())

    def approve_slowly(self, copies=1):
        """Returns with the tool stuck just after its side effect."""
        self.hold.touch()
        started, deadline = self.start(copies=copies), time.monotonic() + 30
        while not self.refunds():
            if time.monotonic() > deadline:
                raise TimeoutError("the approved refund never ran")
            time.sleep(0.01)
        return started

    def interrupt(self, how):
        (process,) = self.approve_slowly()
        process.send_signal(how)
        process.communicate(timeout=60)
        self.hold.unlink()


def crash(desk):
    desk.interrupt(signal.SIGKILL)
    desk.request()


def race(desk):
    both = desk.approve_slowly(copies=2)
    time.sleep(1)  # the payment takes a second
    desk.hold.unlink()
    desk.finish(both)


def typing(desk):
    desk.request(QUESTION)
    desk.request()


def cancel(desk):
    desk.interrupt(signal.SIGINT)
    desk.request(QUESTION)


SCENARIOS = {scenario.__name__: scenario for scenario in (crash, race, typing, cancel)}


def observe(scenario, name, env):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(FakeProvider(reply, allow_rejections=True))
        desk = Desk(
            [sys.executable, "-m", "desks", CONTENDERS[name], provider.base_url()], folder, env
        )
        stack.callback(lambda: [process.kill() for process in desk.processes])
        (folder / "ledger").touch()
        desk.request("Refund order 7.")
        if desk.errors or desk.refunds():
            raise RuntimeError(f"{name} did not stop for approval: {desk.errors}")
        scenario(desk)
        desk.request("Thanks.")
        is_kept = ("user", QUESTION) in transcript(provider.requests[-1])
        kept = ("yes" if is_kept else "no") if scenario in (typing, cancel) else ""
        errors = "; ".join(dict.fromkeys(desk.errors))
        return desk.refunds(), kept, "yes" if provider.rejections else "no", errors


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--contenders", nargs="+", choices=DESKS, default=DESKS)
    options = parser.parse_args()
    print(heading("scenario", "library", "refunds", "message kept", "invalid request", "errors"))
    with tempfile.TemporaryDirectory() as folder:
        env = environment(Path(folder))
        (Path(folder) / "desks").symlink_to(HERE / "desks")
        for row in options.rows:
            for name in options.contenders:
                print(line([row, name, *observe(SCENARIOS[row], name, env)]), flush=True)


if __name__ == "__main__":
    main()
