import json
import shutil
import signal
import sys
import threading
from pathlib import Path

import pytest

from support.command_line import SHOP, Tmux, start, turnfold
from support.fake_provider import DIALECTS, Call, FakeProvider, Raw, Say, transcript
from turnfold import read_log
from turnfold.cli.activity import DISCARDED

pytestmark = pytest.mark.usefixtures("shop")

TESTS = Path(__file__).parents[2]
SKILLS = str(TESTS.parent / "examples/skills")
ADD, REFUND = Call("add", {"a": 1, "b": 2}), Call("refund", {"order": 7})


def run(script, *arguments, stdin=None):
    with FakeProvider(script) as provider:
        result = turnfold(provider, "run", *arguments, stdin=stdin)
    result.requests = provider.requests
    return result


def offered(result):
    return [tool["name"] for tool in result.requests[0]["tools"]]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_answer_goes_to_stdout_and_all_else_to_stderr(dialect):
    options = ("--model", f"{dialect}:other", "--tools", "shop.py", "--instructions", "Be brief.")
    result = run([ADD, "It is 3."], "1 + 2?", *options)
    assert (result.exit_code, result.stdout) == (0, "It is 3.\n")
    assert result.stderr == "-> add(a=1, b=2)\nadding\n<- add: 3\n"
    assert result.requests[0]["model"] == "other"
    assert transcript(result.requests[0]) == [("system", "Be brief."), ("user", "1 + 2?")]
    assert not Path("data").exists()


def test_json_is_one_object():
    result = run([ADD, Say("3\x1b", usage=(5, 6))], "1 + 2?", "--tools", "shop.py", "--json")
    data = json.loads(result.stdout)
    assert (data["status"], data["content"], data["model"]) == ("done", "3\x1b", "anthropic:fake")
    assert [(it["name"], it["arguments"]) for it in data["tool_calls"]] == [("add", ADD.arguments)]
    assert data["usage"]["output_tokens"] >= 6


def test_a_failure_is_one_line_and_its_log_is_saved():
    refusal = Raw(401, {"error": {"message": "bad\nkey"}})
    result = run([refusal], "hi", "--json", "--save-log", "log.jsonl")
    assert result.exit_code == 1
    assert result.stderr == "error: anthropic:fake: HTTP 401: bad key\n"
    assert json.loads(result.stdout)["status"] == "failed"
    assert read_log("log.jsonl").unwrap()[-1].problem is not None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_prompt_may_come_from_stdin(encoding):
    result = run(["ok"], "-", stdin="café\r\nbar".encode(encoding))
    assert transcript(result.requests[0]) == [("user", "café\nbar")]


def test_no_escape_sequence_gets_through():
    nasty = "\x1b]0;x\x07 \x9b2J \u202e"
    result = run([Call(nasty[:4], {nasty: nasty}), f"a\rb\r\n{nasty}"], "hi", "--tools", "shop.py")
    assert result.stdout == "a\\rb\n\\x1b]0;x\\x07 \\x9b2J \\u202e\n"
    assert result.stderr and result.stderr.replace("\n", "").isprintable()


@pytest.mark.parametrize("retry", ["The sky is blue today.", "Grey."])
def test_a_pipe_gets_nothing_of_a_stream_that_broke(retry):
    result = run([Say("The sky is blue", cut=-3), retry], "hi")
    assert result.stdout == f"{retry}\n" and "cut off" not in result.stderr


def test_a_terminal_gets_the_words_as_they_come_and_is_told_which_do_not_count():
    script = [Say("The sky is", cut=-3), Say("Well then", cut=-3, stall=True)]
    with FakeProvider(script) as provider, Tmux(provider, "run", "hi") as terminal:
        terminal.see(f"The sky is\n{DISCARDED}")
        terminal.see("Well then")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_offers_its_own_public_functions(encoding):
    source = f"{SHOP}\nplus = add\nclass Thing: ...\n"
    Path("json.py").write_text(source, encoding=encoding, newline="\r\n")
    assert offered(run(["ok"], "hi", "--tools", "json.py")) == ["add", "refund"]
    assert sys.modules["json"] is json


def test_a_tools_list_is_taken_as_it_is(monkeypatch):
    monkeypatch.delitem(sys.modules, "shop", raising=False)
    Path("mine.py").write_text("from shop import add\ndef other(): ...\ntools = [add]")
    assert offered(run(["ok"], "hi", "--tools", "mine.py")) == ["add"]
    del sys.modules["shop"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("\ndef f(:", "bad.py, line 2: SyntaxError"),
        ("\n\nimport no_such_thing", "bad.py, line 3: ModuleNotFoundError"),
        ("raise SystemExit(0)", "bad.py, line 1: SystemExit"),
        ("from os.path import join", "bad.py has no tools"),
        ("tools = 'add'", "`tools` must be a list, not str"),
        ("tools = [3]", "int is not a tool"),
    ],
)
def test_a_broken_file_is_one_line(source, complaint):
    Path("bad.py").write_text(source)
    result = run([], "hi", "--tools", "bad.py")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give a PROMPT"),
        ([" "], "the prompt is empty"),
        (["hi", "--model", "gpt"], "unknown provider 'gpt'"),
        (["hi", "--tools", "none.py"], "none.py: No such file"),
        (["hi", "--tools", "shop.py", "--tools", "shop.py"], "two tools are named 'add'"),
        (["hi", "--skills", "none"], "none"),
        (["hi", "--mcp", "shop.py"], "shop.py"),
        (["hi", "--sandbox"], "give --skills"),
        (["hi", "--workspace", "none"], "does not exist"),
        (["hi", "--workspace", "shop.py"], "is a file"),
        (["hi", "--context", "lots"], "as in 32768 or 200k"),
        (["hi", "--context", "32"], "1000 tokens or more"),
        (["hi", "--max-iterations", "0"], "--max-iterations"),
        (["hi", "--id", ""], "--id must be"),
        (["--id", "new"], "there is no conversation 'new'"),
        (["hi", "--store", "shop.py"], "shop.py"),
        (["hi", "--store", "mysql://u:secret@h/db"], "postgresql://"),
        (["hi", "--save-log", "none/log.jsonl"], "cannot write"),
        (["hi", "--store", "a.db", "--save-log", "./a.db"], "would overwrite the store"),
    ],
)
def test_bad_input_is_one_line(arguments, complaint):
    result = run([], *arguments)
    assert result.exit_code in (1, 2)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert complaint in result.stderr
    assert "secret" not in result.stderr


def test_an_id_continues_a_conversation():
    first = run(["one"], "first", "--store", "a.db")
    second = run(["two"], "second", "--store", "a.db", "--id", first.stderr.split()[-1])
    assert [text for _, text in transcript(second.requests[0])] == ["first", "one", "second"]
    assert second.stdout == "two\n"


def test_with_nobody_to_ask_a_call_is_denied(shop):
    result = run([REFUND, "I may not."], "refund", "--tools", "shop.py", stdin="y\n")
    assert (result.exit_code, result.stdout, shop.exists()) == (0, "I may not.\n", False)
    assert "Denied refund" in result.stderr


def test_in_a_store_it_is_left_pending_for_a_later_run(shop):
    options = ("--tools", "shop.py", "--id", "c")
    first = run([REFUND], "refund", *options, "--json")
    assert (first.exit_code, shop.exists()) == (3, False)
    assert json.loads(first.stdout)["pending"][0]["arguments"] == {"order": 7}
    assert "no option gives that tool" in run([], "--id", "c").stderr
    second = run(["Refunded.", "Welcome."], "thanks", *options, "--yes")
    assert (second.exit_code, second.stdout) == (0, "Refunded.\nWelcome.\n")
    assert shop.read_text() == "7\n"


def test_on_a_terminal_it_asks_and_ignores_what_was_typed_ahead(shop):
    gate, note = threading.Event(), "x" * 300 + " END"
    calls = [Call("refund", {"order": 7, "note": note}), Call("refund", {"order": 8})]
    with (
        FakeProvider([Say(calls=calls, gate=gate), "Half done."]) as provider,
        Tmux(provider, "run", "refund", "--tools", "shop.py") as terminal,
    ):
        provider.wait_for(lambda: provider.requests)
        terminal.press("yes", "Enter")
        terminal.see("yes")
        gate.set()
        terminal.see("[y/n]")
        assert note in terminal.screen().replace("\n", "")
        terminal.press("n", "Enter")
        terminal.see('order: 8\n  note: ""\nRun refund? [y/n]')
        terminal.press("y", "Enter")
        terminal.see("Half done.\nexit=0")
    assert shop.read_text() == "8\n"


@pytest.mark.parametrize("flag", [None, "--yes", "--sandbox"])
def test_the_commands_of_skills_need_approval_or_a_sandbox(flag):
    if flag == "--sandbox" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    script = [Call("bash_tool", {"command": "echo $HOME > made"}), "ok"]
    result = run(script, "hi", "--skills", SKILLS, *filter(None, [flag]))
    assert "csv-summary" in str(result.requests[0]["system"])
    assert Path("made").exists() == bool(flag)
    if flag:
        assert Path("made").read_text().endswith("/home\n")  # a private one


@pytest.mark.slow
def test_mcp_servers_offer_their_tools():
    pytest.importorskip("mcp")
    server = {"command": sys.executable, "args": [str(TESTS / "support/mcp_server.py")]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
    result = run([Call("add", {"a": 1}), "ok"], "hi", "--mcp", "mcp.json")
    assert "<- add: 1001" in result.stderr


def test_ctrl_c_cancels_quietly():
    with FakeProvider([Say("Well then", cut=-3, stall=True)]) as provider:
        process = start(provider, "run", "hi", "--save-log", "log.jsonl")
        provider.wait_for(lambda: provider.requests)
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)
    assert read_log("log.jsonl").unwrap()[-1].problem.kind == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("command", [("run", "hi"), ("chat",)])
def test_a_closed_pipe_ends_it_quietly(command):
    with FakeProvider(["Well then"]) as provider, start(provider, *command) as process:
        process.stdout.close()
        process.stdin.write(b"hi\n")
        process.stdin.flush()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
