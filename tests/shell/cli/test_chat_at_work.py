"""`turnfold chat` on a terminal: steering, approvals, commands, and calls that take their time."""

import threading
from pathlib import Path

import pytest

from support.command_line import Tmux, start
from support.fake_provider import Call, FakeProvider, Say, transcript
from turnfold import Agent, Conversation

pytestmark = pytest.mark.usefixtures("shop")

OFFICE = ("chat", "--tools", "office.py", "--store", "a.db", "--id", "c")


def said(request):
    return [text for role, text in transcript(request) if role == "user"]


@pytest.mark.slow
def test_work_in_a_workspace():
    file = Path("project/sum.py")
    file.parent.mkdir()
    file.write_text("def total(a, b):\n\n    return a - b\n")

    def edit(old, new):
        return Call("str_replace", {"path": "sum.py", "old_str": old, "new_str": new})

    def wait_for(name):
        command = f"echo $((6 * 7)){name}; until [ -e {name} ]; do sleep 0.01; done"
        return Call("bash_tool", {"command": command})

    script = [edit("-", "*"), edit("-", "+"), edit("total", "add"), wait_for("go"), wait_for("no")]
    with (
        FakeProvider(script) as provider,
        Tmux(provider, "chat", "--workspace", "project") as terminal,
    ):
        terminal.see("Ctrl-D")
        terminal.enter("mend it")
        terminal.see("   def total(a, b):\n\n  -    return a - b\n  +    return a * b\n\nRun")
        terminal.enter("n it should add")
        terminal.see("+    return a + b\n\nRun")
        assert "it should add" in str(provider.requests[1])
        terminal.enter("always")
        terminal.see("Run bash_tool? [y/n]")  # "always" is for one tool
        assert file.read_text() == "def add(a, b):\n\n    return a + b\n"

        terminal.enter("a")
        terminal.see("   | 42go")  # while it runs
        terminal.enter("and hurry")
        terminal.see("1 queued")
        Path("project/go").touch()
        terminal.see('until [ -e no ]; do sleep 0.01; done"\n  timeout: null')  # and one command
        terminal.see("background: false\n\nRun")
        terminal.enter("y")
        terminal.see("   | 42no")
        assert "and hurry" in said(provider.requests[-1])[-1]  # in the same turn

        terminal.press("Escape")
        terminal.see("so far:\n   | 42no\nCancelled.")
        terminal.press("C-d")
        terminal.see("exit=0")
    assert len(provider.requests) == len(script)


def test_commands_and_the_meter():
    script = [Say("One.", usage=(5000, 0)), "A summary.", "Two.", "Three.", "Four."]
    with FakeProvider(script) as provider, Tmux(provider, "chat", "--context", "20k") as terminal:
        terminal.see("anthropic:fake | context 0 of 20k (0%)")
        terminal.press("first", "M-Enter", "line", "Enter")
        terminal.see("context 5k of 20k (25%) | 5k tokens spent\n>")
        terminal.enter("/compcat now")
        terminal.see("there is no command /compcat")
        terminal.enter("/compact")
        terminal.see("Summarised 2 earlier messages")
        terminal.enter("/model gpt")
        terminal.see("unknown provider 'gpt'")
        terminal.enter("/model openai:other")
        terminal.enter("/etc/hosts is odd")
        terminal.see("Two.\n\nopenai:other |")
        terminal.enter("/clear")
        terminal.enter("//clear")
        terminal.see("Three.")
        terminal.enter("last")
        terminal.enter("/exit")
        terminal.see("Four.\nTo continue")
    first, _, second, third, _ = provider.requests
    assert said(first) == ["first\nline"]
    assert (second["model"], said(second)[-1]) == ("other", "/etc/hosts is odd")
    assert "A summary." in str(second) and "One." not in str(second)
    assert transcript(third) == [("user", "/clear")]
    assert "compcat" not in str(provider.requests)


def test_the_meter_shows_the_cost_and_the_window_follows_the_model():
    pytest.importorskip("genai_prices")
    gate = threading.Event()
    with (
        FakeProvider([Say("Hi.", usage=(1000, 100), gate=gate)]) as provider,
        Tmux(provider, "chat", "--model", "local") as terminal,
    ):
        terminal.see("local | context 0 of 8.2k")
        terminal.enter("/model openai:gpt-4o")
        terminal.see("openai:gpt-4o | context 0 of 128k")
        terminal.enter("hi")
        terminal.enter("/model openai:other")
        terminal.see("the agent is at work")
        gate.set()
        terminal.see("of 128k (1%) | $0.0035")


@pytest.mark.slow
def test_calls_that_take_their_time_and_notices():
    script = [
        Call("export"),
        "Started.",
        "Still here.",
        "12 it is.",
        Call("ask_clerk", {"task": "file it"}),
        Say(calls=[Call("divide", {"a": 1, "b": 0}), Call("stamp", {"form": "B"})]),
        "Filed.",
        Call("credit", {"customer": "ada"}),
    ]
    with FakeProvider(script) as provider, Tmux(provider, *OFFICE) as terminal:
        terminal.see("Ctrl-D")
        terminal.enter("export")
        terminal.see("Started.\n   | exporting")
        terminal.enter("hello?")
        terminal.see("Still here.")
        Path("go").touch()
        terminal.see("<- export: 12 rows\n\n12 it is.")

        with Conversation(Agent(provider.model()), id="c", store="a.db") as chat:
            chat.add_message("assistant", "Ann here.", author="ann").unwrap()
            terminal.see("Ann here.")
            chat.submit("The form came.", notice=True).unwrap()
        terminal.see("Notice: The form came.")
        terminal.see('  [clerk] stamp needs your approval\n  [clerk]   form: "B"\n\nRun stamp?')
        terminal.enter("y")
        terminal.see("Waiting for the result of credit")
        terminal.press("C-d")
        terminal.see("exit=4")
        assert "[clerk] <- divide failed" in terminal.screen()
        assert "Traceback" not in terminal.screen()

        with Tmux(provider, *OFFICE) as again:
            again.see("Waiting for the result of credit")
            assert "> export" in again.screen()
            assert "Notice: The form came." in again.screen()


@pytest.mark.slow
def test_a_piped_chat_stays_for_the_background_and_takes_no_line_for_a_command():
    with FakeProvider([Call("export"), "Started.", "12 it is."]) as provider:
        process = start(provider, *OFFICE)
        process.stdin.write(b"/clear\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"Started.\n"
        Path("go").touch()
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (0, b"12 it is.\n")
    assert b"-> export()\n   | exporting\n" in stderr
    assert said(provider.requests[0]) == ["/clear"]
