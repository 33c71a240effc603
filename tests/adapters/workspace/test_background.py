"""Commands that stay up, and what the model is given of a command's output."""

import asyncio
import fcntl
import re
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from support.polling import wait_until
from support.tool_calls import answer
from turnfold import (
    Agent,
    AsyncConversation,
    Conversation,
    ExecutionContext,
    Guard,
    Replace,
    workspace_tools,
)
from turnfold.adapters import LocalExecutor
from turnfold.adapters.executors.output import KEPT_CHARACTERS, Output
from turnfold.testing import ScriptedModel, call

needs_flock = pytest.mark.skipif(not shutil.which("flock"), reason="needs util-linux")
HOLDING = "exec 9>lock; flock 9; (setsid sleep 100 &); touch started"  # a daemon has the lock


class Hands:
    """A conversation whose model makes one given call a turn."""

    def __init__(self, work, executor=None, like=None):
        self.next = like.next if like else []
        tools = workspace_tools(ExecutionContext(working_directory=work))
        self.agent = like.agent if like else Agent(self, tools=tools, executor=executor)
        self.chat = Conversation(self.agent)

    spec = ScriptedModel([]).spec

    async def respond(self, request, on_delta):
        return await ScriptedModel([self.next.pop() if self.next else "Done."]).respond(
            request, on_delta
        )

    def __call__(self, name="bash_tool", **arguments):
        self.next.append(call(name, **arguments))
        self.chat.send_message("Go on").unwrap()
        return [it.tool_result for it in self.chat.get_messages() if it.tool_result][-1]


def is_free(work):
    with (work / "lock").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_a_server_stays_up_for_later_commands(mechanism, work):
    if not mechanism.has_loopback:
        pytest.skip("this machine allows no network namespace")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    use = Hands(work)
    with use.chat:
        server = f"{sys.executable} -m http.server -b 127.0.0.1 {port}"
        started = use(command=server, background=True).content
        file, stop = re.search(r"goes to (\S+); `(.*)`", started).groups()
        wait_until(lambda: "Serving" in use("view", path=file).content)
        get = f"exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET / HTTP/1.0\\n\\n' >&3 && cat <&3"
        assert "200 OK" in use(command=get).content
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", port))
        assert not use(command=stop).is_error
        wait_until(lambda: "[exit code 143]" in use("view", path=file).content)
        assert '"GET / HTTP/1.0" 200' in use("view", path=file).content


def test_one_that_fails_at_once_says_so(work):
    use = Hands(work, LocalExecutor())
    with use.chat:
        use(command="true")
        result = use(command="echo no such port; exit 2", background=True)
    assert result.is_error and result.content == "no such port\n[exit code 2]"


@pytest.mark.slow
@needs_flock
@pytest.mark.parametrize("executor", [None, LocalExecutor()])
def test_it_ends_with_its_own_conversation(work, executor):
    use = Hands(work, executor)
    with use.chat:
        file = re.search(r"goes to (\S+txt)", use(command=HOLDING, background=True).content)[1]
        wait_until((work / "started").exists)
        with (other := Hands(work, like=use)).chat:
            assert "outside the allowed" in other("view", path=file).content
        assert not is_free(work)
    assert is_free(work)


@pytest.mark.slow
@needs_flock
def test_it_ends_when_the_program_is_killed(mechanism, work, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    program = f"""
from turnfold import Agent, Conversation, workspace_tools
from turnfold.testing import ScriptedModel, call
model = ScriptedModel([call("bash_tool", command={HOLDING!r}, background=True), "Up."])
chat = Conversation(Agent(model, tools=workspace_tools()))
print(chat.send_message("Go").unwrap().content, flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=work, **pipes) as process:
        assert process.stdout.readline() == b"Up.\n"
        wait_until((work / "started").exists)
        assert not is_free(work)
        process.kill()
    wait_until(lambda: is_free(work))
    [left] = tmp_path.glob("turnfold-scratch-*")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tools = workspace_tools(ExecutionContext(working_directory=work))
    assert not answer(tools, "bash_tool", {"command": "touch ~/a"}).is_error
    assert not left.exists()  # the next command has swept up


def test_a_redrawn_bar_does_not_crowd_out_a_warning(work):
    bars = "for i in $(seq 300); do printf '\\r%0200d' $i; done; echo"
    tools = workspace_tools(ExecutionContext(working_directory=work))
    result = answer(tools, "bash_tool", {"command": f"{bars}; echo warning: old; {bars}"})
    assert result.content == f"{300:0200}\nwarning: old\n{300:0200}\n"


def test_a_guard_sees_output_before_it_is_cut(work):
    def hide_cards(text, context):
        seen.append(text)
        return Replace(re.sub(r"\b\d{16}\b", "[card]", text))

    seen, cards = [], "4111111111111111 " * 5000
    (work / "cards").write_text(cards)
    tools = workspace_tools(ExecutionContext(working_directory=work))
    guards = [Guard(result=hide_cards)]
    result = answer(tools, "bash_tool", {"command": "cat cards"}, guards=guards)
    assert seen == [cards] and "11" not in result.content
    assert len(result.content) == 30_000 and "truncated" in result.content


def test_a_cancelled_command_keeps_its_output(work):
    async def main():
        model = ScriptedModel([call("bash_tool", command="echo 6 passed; sleep 60"), "Stopped."])
        tools = workspace_tools(ExecutionContext(working_directory=work))
        shown = asyncio.Event()

        def on_progress(progress):
            if progress.message == "6 passed\n":
                shown.set()

        async with AsyncConversation(Agent(model, tools=tools), on_progress=on_progress) as chat:
            turn = asyncio.create_task(chat.send_message("Test it"))
            await shown.wait()
            await chat.cancel()
            await turn
            await chat.send_message("And?")
        return [it.tool_result for it in model.requests[-1].messages if it.tool_result]

    [result] = asyncio.run(main())
    assert result.content.endswith("\n6 passed\n")


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("a\r\nb\r\n", "a\nb\n"),
        ("10%\r100%\n", "100%\n"),
        ("working\rdone\x1b[K\n", "done\n"),
        ("long line\r\x1b[2Kok", "ok"),
        ("abc\rX", "Xbc"),
        ("wait |\b/\b-", "wait -"),
        ("\x1b[1;31mred\x1b(B\x1b[m \x1b]8;;http://a\x07link\x1b]8;;\x1b\\", "red link"),
        ("a 1\nb 1\n\x1b[2Aa 2\nb 2\nend", "a 2\nb 2\nend"),
        ("one\ntwo\n\x1b[1F\x1b[Jthree\n", "one\nthree\n"),
    ],
)
def test_output_is_what_a_terminal_would_show_however_it_arrives(printed, shown):
    for pieces in ([printed], printed):
        output = Output()
        for piece in pieces:
            output.write(piece)
        assert output.text() == shown


@pytest.mark.parametrize("piece", ["line\n" * 10_000, "x" * 50_000], ids=["lines", "one line"])
def test_long_output_keeps_both_ends(piece):
    output = Output()
    for each in ["start\n", *[piece] * 100, "end"]:
        output.write(each)
    head, left_out, tail = re.split(r"\n\[([\d,]+) characters left out]\n", output.text())
    assert head.startswith("start") and tail.endswith("end")
    assert len(head) + int(left_out.replace(",", "")) + len(tail) == 5_000_009
    assert all(KEPT_CHARACTERS <= len(end) < 4 * KEPT_CHARACTERS for end in (head, tail))
