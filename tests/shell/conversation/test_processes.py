"""Crashes and races between real processes, on each durable store."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.agents import results, said
from support.fake_provider import Call, FakeProvider, Say, transcript
from support.polling import wait_until
from turnfold import Agent, Conversation
from turnfold.core import replay

REFUND = Call("refund", {"order": "7"}, id="r1")


class Desk:
    def __init__(self, store, folder):
        self.store, self.folder, self.script, self.processes = store, folder, [], []
        self.provider = FakeProvider(lambda body: self.script.pop(0) if self.script else "ok")
        self.observer = Conversation(Agent(self.provider.model()), id="desk", store=store)

    def start(self, *actions):
        program = Path(__file__).with_name("desk.py")
        command = [sys.executable, program, self.store, self.provider.base_url("anthropic")]
        process = subprocess.Popen([*command, self.folder, *actions], stdout=subprocess.PIPE)
        self.processes.append(process)
        return process

    def finish(self, process):
        return json.loads(process.communicate(timeout=60)[0])

    def run(self, action):
        return self.finish(self.start(action))[0]

    def together(self, *action_lists):
        self.hold("start")
        ready = len(list(self.folder.glob("ready-*"))) + len(action_lists)
        processes = [self.start(*actions) for actions in action_lists]
        wait_until(lambda: len(list(self.folder.glob("ready-*"))) == ready)
        self.release("start")
        return [outcome for process in processes for outcome in self.finish(process)]

    def start_in(self, tool, action):
        """Start an action, and return once the tool has had its effect and is hanging."""
        self.hold(tool)
        runs = len(self.ledger(tool))
        process = self.start(action)
        wait_until(lambda: len(self.ledger(tool)) > runs)
        return process

    def kill(self, process):
        process.kill()
        process.wait()

    def hold(self, name):
        (self.folder / f"hold-{name}").touch()

    def release(self, name):
        (self.folder / f"hold-{name}").unlink()

    def ledger(self, name):
        path = self.folder / name
        return path.read_text().split() if path.exists() else []

    def events(self):
        self.observer.refresh().unwrap()
        return self.observer.events()

    def messages(self):
        return replay(self.events()).unwrap().messages


@pytest.fixture
def desk(store_location, tmp_path):
    desk = Desk(store_location, tmp_path)
    with desk.provider, desk.observer:
        yield desk
        for process in desk.processes:
            with process:
                process.kill()


@pytest.mark.parametrize(
    "recovery",
    [
        "resume",
        pytest.param("approve:r1", marks=pytest.mark.slow),
        pytest.param("send_message:hello?", marks=pytest.mark.slow),
    ],
)
def test_a_crash_after_the_side_effect_never_refunds_twice(desk, recovery):
    desk.script = [REFUND, Call("refund", {"order": "7"})]  # the model even asks again
    desk.run("send_message:refund 7")
    desk.kill(desk.start_in("refund", "approve:r1"))
    desk.release("refund")
    assert desk.run(recovery) == {"content": ""}  # a person is asked
    assert desk.ledger("refund") == ["7"]
    (unknown,) = results(desk.messages())
    assert "outcome unknown" in unknown.content
    (asked_again,) = replay(desk.events()).unwrap().pending_approvals
    assert "outcome unknown" in asked_again.warning


@pytest.mark.slow
def test_of_two_parallel_calls_the_finished_one_keeps_its_result(desk):
    desk.script = [Say(calls=[Call("notify"), Call("lookup")])]
    process = desk.start_in("notify", "send_message:go")
    wait_until(lambda: results(desk.messages()))
    desk.kill(process)
    assert desk.run("resume") == {"content": "ok"}
    unknown, kept = results(desk.messages())
    assert (unknown.is_error, kept.content) == (True, "lookup done")
    assert len(desk.ledger("notify")) == len(desk.ledger("lookup")) == 1


@pytest.mark.slow
def test_a_repeatable_call_runs_three_times_at_most_under_one_key(desk):
    desk.script = [Call("lookup")]
    for action in ("send_message:go", "resume", "resume"):
        desk.kill(desk.start_in("lookup", action))
    assert desk.run("resume") == {"content": "ok"}
    assert desk.ledger("lookup") == desk.ledger("lookup")[:1] * 3
    assert "outcome unknown" in results(desk.messages())[0].content


@pytest.mark.slow
def test_processes_that_approve_together_refund_once(desk):
    desk.script = [REFUND]
    desk.run("send_message:refund 7")
    assert desk.together(*[["approve:r1"] * 2] * 3) == [{"content": "ok"}] * 6
    assert desk.ledger("refund") == ["7"]


@pytest.mark.slow
def test_processes_and_threads_that_send_together_are_all_answered(desk):
    texts = [[f"{process}-{thread}" for thread in range(5)] for process in range(3)]
    outcomes = desk.together(*[[f"send_message:{text}" for text in each] for each in texts])
    assert outcomes == [{"content": "ok"}] * 15
    assert sorted(said(desk.messages())) == [text for each in texts for text in each]


@pytest.mark.slow
def test_a_slow_tool_is_no_crash_and_a_message_during_it_is_answered(desk):
    desk.script = [Call("notify"), "first", "second"]
    first = desk.start_in("notify", "send_message:a")
    second = desk.start("send_message:b")
    wait_until(lambda: desk.events()[-1].type == "input_queued")
    desk.release("notify")
    assert desk.finish(first) + desk.finish(second) == [{"content": "first"}, {"content": "second"}]
    assert results(desk.messages())[0].content == "notify done"


@pytest.mark.slow
@pytest.mark.parametrize("how", ["another process", "ctrl-c"])
def test_a_cancel_in_mid_tool_frees_the_process_and_the_next_request_is_valid(desk, how):
    desk.script = [Call("notify")]
    process = desk.start_in("notify", "send_message:a")
    if how == "ctrl-c":
        process.send_signal(signal.SIGINT)
    else:
        assert desk.observer.cancel().unwrap() is True
    # The tool is still hanging, and must not keep the process alive.
    assert desk.finish(process) == [{"error": "interrupted" if how == "ctrl-c" else "cancelled"}]
    assert desk.events()[-1].problem.kind == "cancelled"
    assert desk.run("send_message:b") == {"content": "ok"}
    assert "outcome unknown" in str(transcript(desk.provider.requests[-1]))


def test_a_cancel_from_another_process_ends_a_model_call(desk):
    desk.script = [Say("one two", cut=2, stall=True)]
    process = desk.start("send_message:a")
    desk.provider.wait_for(lambda: desk.provider.requests, timeout=60)
    desk.observer.cancel().unwrap()
    assert desk.finish(process) == [{"error": "cancelled"}]
    assert desk.run("send_message:b") == {"content": "ok"}
