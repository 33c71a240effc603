"""What each library does when a refund goes wrong. Every request is a process of its own."""

import argparse
import contextlib
import io
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from peers import CONTENDERS, HERE, PEERS, environment
from report import heading, line, versions
from work import expect

sys.path.append(str(HERE.parent / "tests"))
from support.fake_provider import Call, FakeProvider, transcript

DESKS = ("turnfold", "pydantic-ai", "openai-agents", "langgraph")
QUESTION = "Are you open today?"
THANKS = "Thanks."


def reply(body):
    asked = transcript(body)[-1] == ("user", "Refund order 7.")
    return Call("refund", {"order": "7"}) if asked else "Noted."


class Desk:
    def __init__(self, command, folder, env, log):
        self.command, self.folder, self.env, self.log = command, folder, env, log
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
            error, traceback = process.communicate(timeout=60)
            if process.returncode:
                self.errors.append(error.strip())
                print(traceback, file=self.log)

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
        said = process.communicate(timeout=60)[0].strip()
        expect("the interrupted request", said, "cancelled" if how == signal.SIGINT else "")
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


def observe(scenario, name, mode, env, log):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        provider = stack.enter_context(FakeProvider(reply, allow_rejections=True))
        command = [sys.executable, "-m", "desks", CONTENDERS[name], mode, provider.base_url()]
        desk = Desk(command, folder, env, log)
        stack.callback(lambda: [process.kill() for process in desk.processes])
        (folder / "ledger").touch()
        desk.request("Refund order 7.")
        expect(
            f"{name}'s errors and refunds before approval", (desk.errors, desk.refunds()), ([], 0)
        )
        scenario(desk)
        return "; ".join(findings(scenario, desk, provider))


def findings(scenario, desk, provider):
    """What came of the scenario, seen after one more message."""
    errors = len(desk.errors)
    desk.request(THANKS)
    yield f"{desk.refunds()} refund{'' if desk.refunds() == 1 else 's'}"
    last = transcript(provider.requests[-1])
    if scenario in (typing, cancel) and ("user", QUESTION) not in last:
        yield "message not delivered"
    if provider.rejections:
        yield "invalid history sent"
    if ("user", THANKS) not in last or len(desk.errors) > errors:
        yield "next message unanswered"
    yield from (f"`{error}`" for error in dict.fromkeys(desk.errors))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--contenders", nargs="+", choices=DESKS, default=DESKS)
    parser.add_argument("--tracebacks", action="store_true", help="show each error in full")
    options = parser.parse_args()
    log = sys.stderr if options.tracebacks else io.StringIO()
    print(versions() + "\n\n" + heading("scenario", "library", "alone", "guarded"))
    with tempfile.TemporaryDirectory() as folder:
        env = environment(Path(folder))
        (Path(folder) / "desks").symlink_to(HERE / "desks")
        for row in options.rows:
            for name in options.contenders:
                alone = observe(SCENARIOS[row], name, "alone", env, log)
                guarded = (
                    observe(SCENARIOS[row], name, "guarded", env, log) if name in PEERS else ""
                )
                print(line([row, name, alone, guarded]), flush=True)


if __name__ == "__main__":
    main()
