import io
import signal
import threading
from pathlib import Path

import pytest

from support.command_line import Tmux, start, turnfold
from support.fake_provider import Call, FakeProvider, Raw, Say, transcript
from turnfold import Agent, Conversation
from turnfold.cli.screen import Transcript, split_finished

pytestmark = pytest.mark.usefixtures("shop")

CHAT = ("chat", "--tools", "shop.py", "--id", "c")
REFUND = Call("refund", {"order": 7})


def piped(provider, data, *arguments):
    process = start(provider, *CHAT, *arguments)
    stdout, stderr = process.communicate(data)
    return process.returncode, stdout.decode(), stderr.decode()


def said(request):
    return [text for role, text in transcript(request) if role == "user"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_piped_lines_are_one_turn_that_is_finished_and_saved(encoding):
    with FakeProvider([REFUND, "Done."]) as provider:
        code, stdout, stderr = piped(provider, "é\r\n\r\nb\r\nc".encode(encoding), "--yes")
        assert (code, stdout) == (0, "Done.\n")
        assert stderr == "-> refund(order=7)\n<- refund: refunded\n"
        assert said(provider.requests[0]) == ["é", "b", "c"]
        assert turnfold(provider, "run", "--id", "c").stdout == "Done.\n"


@pytest.mark.slow
def test_a_piped_failure_is_reported_in_the_exit_code():
    with FakeProvider([Raw(401, {"error": {"message": "bad key"}})]) as provider:
        assert piped(provider, b"hi\n") == (1, "", "error: anthropic:fake: HTTP 401: bad key\n")


@pytest.mark.slow
def test_no_piped_line_approves_a_call_and_the_terminal_takes_it_up(shop):
    with FakeProvider([REFUND, "Not refunded.", "Yes what?"]) as provider:
        process = start(provider, *CHAT)
        process.stdin.write(b"refund it\n")
        process.stdin.flush()
        assert b"needs approval" in process.stderr.readline()
        process.communicate(b"y\n")
        assert process.returncode == 3
        with Tmux(provider, *CHAT) as terminal:
            terminal.see(
                "> refund it\n> y\n\nrefund needs your approval\n"
                '  order: 7\n  note: ""\n\nRun refund?'
            )
            terminal.press("n", "Enter", "C-d")
            terminal.see("Not refunded.\n\nYes what?\nexit=0")
    assert not shop.exists()


@pytest.mark.slow
def test_a_turn_that_a_crash_interrupted_is_finished():
    with FakeProvider([Say("Hm", cut=-3, stall=True), "Here it is."]) as provider:
        with start(provider, *CHAT) as process:
            process.stdin.write(b"hi\n")
            process.stdin.flush()
            provider.wait_for(lambda: provider.requests)
            process.send_signal(signal.SIGKILL)
        assert piped(provider, b"") == (0, "Here it is.\n", "")


def test_a_chat_on_a_terminal(shop):
    gate = threading.Event()
    script = [
        "Some **bold**, List<int>, [red]x[/red], &#27; and \x1b[2J.\n\n- one\n- two",
        Say(calls=[REFUND], gate=gate),
        "Refunded, and noted.",
        Say("First.\n\nAnd on and on", cut=-3, stall=True),
        Raw(401, {"error": {"message": "bad key"}}),
        "Mended.",
    ]
    with FakeProvider(script) as provider, Tmux(provider, *CHAT) as terminal:
        terminal.see("Ctrl-D")
        terminal.paste("pasted\nlines")
        terminal.press("Enter")
        terminal.see("Some bold, List<int>, [red]x[/red], &#27; and \\x1b[2J.\n\n • one\n • two")
        assert said(provider.requests[0]) == ["pasted\nlines"]

        # One line is sent ahead of the question, and one is begun ahead of it.
        terminal.press("refund", "Enter")
        provider.wait_for(lambda: len(provider.requests) == 2)
        terminal.press("yes", "Enter", "y")
        terminal.see("1 queued\n> y")
        gate.set()
        terminal.see('order: 7\n  note: ""\n\nSend or clear this line')
        terminal.press("Enter")
        terminal.see("[y/n]")
        assert not shop.exists()
        terminal.press("y", "Enter")
        terminal.see("Refunded, and noted.")
        assert shop.read_text() == "7\n"
        assert said(provider.requests[-1])[-2:] == ["yes", "y"]

        terminal.press("go on", "Enter")
        terminal.see("And on and on")  # while the stream is still open
        terminal.press("C-c")
        terminal.see("Cancelled.")
        terminal.press("Up", "Enter")
        terminal.see("/retry tries again")
        assert said(provider.requests[-1])[-2:] == ["go on", "go on"]
        terminal.press("/retry", "Enter", "C-d")
        terminal.see("Mended.\nexit=0")
        assert terminal.screen().count("First.") == 1


def test_what_another_process_does_is_shown(shop):
    with FakeProvider([REFUND, "Done elsewhere."]) as provider, Tmux(provider, *CHAT) as terminal:
        terminal.see("Ctrl-D")
        terminal.press("refund", "Enter")
        terminal.see("[y/n]")
        assert turnfold(provider, "run", *CHAT[1:], "--yes").exit_code == 0
        terminal.see("Done elsewhere.")
        terminal.press("C-d")
        terminal.see("exit=0")
        assert terminal.screen().count("Done elsewhere.") == 1
    assert shop.read_text() == "7\n"


@pytest.mark.slow
def test_an_ended_conversation_says_so():
    with FakeProvider() as provider:
        with Conversation(Agent(provider.model()), id="c", store=Path("a.db")) as chat:
            chat.end_conversation().unwrap()
        outcome = piped(provider, b"hi\n", "--store", "a.db")
    assert outcome == (1, "", "error: the conversation has ended\n")


def test_markdown_splits_into_the_same_blocks_however_it_arrives():
    blocks = ["# Title\n", "1. a\n\n2. b\n", "```\nx\n\ny\n```\n", "a | b\n-|-\n1 | 2\n", "End\n\n"]
    text = "\n".join(blocks)
    for size in (1, 2, 7, len(text)):
        finished, rest = [], ""
        for start_at in range(0, len(text), size):
            more, rest = split_finished(rest + text[start_at : start_at + size])
            finished += more
        assert [*finished, rest] == blocks


@pytest.mark.parametrize(
    "text",
    [
        ">" * 50 + " Z",
        "- " * 40 + "Z",
        "![alt](Z)",
        "[name]: Z",
        "<!-- Z -->",
        "a | b\n-|-\n" + "x" * 500 + "Z | 2",
        "```\n" + "x" * 500 + "Z",
        "x " * 20_000 + "Z",
    ],
    ids=lambda text: text[:8],
)
def test_markdown_hides_no_text(text):
    shown = Transcript(io.StringIO())
    shown.add_reply(text)
    shown.end_reply()
    assert "Z" in shown.take()
