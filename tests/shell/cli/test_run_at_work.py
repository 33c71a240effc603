"""`turnfold run` on long turns, in a workspace, and with calls that take their time."""

import json
import shutil
import signal
import threading
from pathlib import Path

import pytest

from support.command_line import Tmux, start, turnfold
from support.fake_provider import Call, FakeProvider, Say, transcript
from support.polling import wait_until
from turnfold import Agent, Conversation, read_log

pytestmark = pytest.mark.usefixtures("shop")

OFFICE, WORKSPACE = ("--tools", "office.py"), ("--workspace", "project")


@pytest.fixture
def project():
    Path("project").mkdir()
    return Path("project")


def run(script, *arguments, **server):
    with FakeProvider(script, **server) as provider:
        result = turnfold(provider, "run", *arguments)
    result.requests, result.overflows = provider.requests, provider.overflows
    return result


def bash(command):
    return Call("bash_tool", {"command": command})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_workspace_brings_its_tools_and_its_instructions(project, encoding):
    (project / "AGENTS.md").write_text("Use tabs.\nCafé.", encoding=encoding, newline="\r\n")
    script = [Call("create_file", {"path": "a", "file_text": "x"}), "Made."]
    result = run(script, "hi", *WORKSPACE, "--instructions", "Be brief.", "--yes")
    system = transcript(result.requests[0])[0][1]
    assert system.startswith("Be brief.") and "Use tabs.\nCafé." in system
    assert str(project.resolve()) in system
    assert (project / "a").read_text() == "x"


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda file: file.symlink_to("../shop.py"), "leads out of the workspace"),
        (lambda file: file.mkdir(), "is a folder"),
        (lambda file: file.write_text("x" * 100_001), "larger than 100,000 bytes"),
    ],
)
def test_instructions_that_cannot_be_used_are_refused(project, make, complaint):
    make(project / "AGENTS.md")
    result = run([], "hi", *WORKSPACE)
    assert (result.exit_code, result.requests) == (1, [])
    assert complaint in result.stderr


@pytest.mark.parametrize("flag", [None, "--yes", "--sandbox"])
def test_the_commands_of_a_workspace_need_approval_or_a_sandbox(project, flag):
    if flag == "--sandbox" and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    run([bash("ls .. > made"), "ok"], "hi", *WORKSPACE, *filter(None, [flag]))
    assert (project / "made").exists() == bool(flag)
    if flag:
        assert "shop.py" not in (project / "made").read_text()


@pytest.mark.slow
def test_output_is_shown_as_it_comes_and_once(project):
    command = "echo one; until [ -e go ]; do sleep 0.01; done; echo '  two'; exit 3"
    with FakeProvider([bash(command), "ok"]) as provider:
        process = start(provider, "run", "hi", *WORKSPACE, "--yes")
        assert process.stderr.readline().startswith(b"-> bash_tool(")
        assert process.stderr.readline() == b"   | one\n"
        (project / "go").touch()
        rest = process.communicate()[1].decode()
    assert "one" not in rest
    assert rest.count("   |   two\n") == 1
    assert "<- bash_tool failed" in rest and "[exit code 3]" in rest


def test_a_result_keeps_its_first_and_last_lines(project):
    (project / "a").write_text("".join(f"line {number}\n" for number in range(1, 101)))
    lines = run([Call("view", {"path": "a"}), "ok"], "hi", *WORKSPACE).stderr.splitlines()
    assert lines[1:3] == ["<- view:", "   | 1\tline 1"]
    assert lines[6:8] == ["   | ... 88 more lines ...", "   | 93\tline 93"]
    assert lines[-1] == "   | 100\tline 100"


@pytest.mark.parametrize(("window", "overflows"), [(["--context", "12k"], 0), ([], 1)])
def test_a_long_turn_is_compacted_to_a_window_that_is_given_or_learnt(project, window, overflows):
    (project / "a").write_text("word " * 1600)
    steps = iter([Call("view", {"path": "a"})] * 30 + ["Done."])

    def script(body):
        return next(steps) if "tools" in body else "I have been reading."

    result = run(script, "Read on.", *WORKSPACE, *window, context_window=12_000)
    assert (result.exit_code, result.stdout, result.overflows) == (0, "Done.\n", overflows)
    assert "Summarised" in result.stderr


def test_max_iterations_ends_a_turn():
    result = run(lambda _: Call("divide", {"a": 1, "b": 1}), "hi", *OFFICE, "--max-iterations", "2")
    assert (result.exit_code, len(result.requests)) == (1, 2)
    assert "no answer after 2 model calls" in result.stderr


def test_json_has_the_cost_where_it_is_known():
    assert json.loads(run(["ok"], "hi", "--json").stdout)["cost"] is None
    pytest.importorskip("genai_prices")
    result = run([Say("ok", usage=(1000, 100))], "hi", "--json", "-m", "openai:gpt-4o")
    assert json.loads(result.stdout)["cost"] == 0.0035


@pytest.mark.parametrize("debug", [False, True])
def test_a_traceback_is_shown_only_on_request(debug):
    result = run([Call("divide", {"a": 1, "b": 0}), "Oops."], "hi", *OFFICE, *["--debug"] * debug)
    assert ("Traceback" in result.stderr, "office.py" in result.stderr) == (debug, True)
    assert "<- divide failed: " in result.stderr


def test_a_subagents_steps_carry_its_name():
    script = [
        Call("ask_clerk", {"task": "halve"}),
        Call("divide", {"a": 1, "b": 2}),
        "Half.",
        "Ok.",
    ]
    result = run(script, "hi", *OFFICE)
    assert result.stdout == "Ok.\n"
    assert result.stderr.splitlines() == [
        '-> ask_clerk(task="halve")',
        "  [clerk] -> divide(a=1, b=2)",
        "  [clerk] <- divide: 0.5",
        "<- ask_clerk: Half.",
    ]


def test_a_deferred_call_is_left_waiting_for_a_later_run():
    options, credit = (*OFFICE, "--store", "a.db", "--id", "c"), Call("credit", {"customer": "a"})
    first = run([credit], "hi", *options, "--json")
    data = json.loads(first.stdout)
    assert (first.exit_code, data["status"]) == (4, "waiting")
    with (
        FakeProvider(["Good."]) as provider,
        Conversation(Agent(provider.model()), id="c", store="a.db") as chat,
    ):
        chat.resolve(data["deferred"][0]["id"], 710).unwrap()
    assert run([], *options).stdout == "Good.\n"
    unsaved = run([credit], "hi", *OFFICE)
    assert (unsaved.exit_code, "give --store or --id" in unsaved.stderr) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize("as_json", [False, True])
def test_it_stays_for_a_call_in_the_background(as_json):
    script = [Call("export"), Say("Started.", usage=(1, 100)), Say("12 it is.", usage=(1, 200))]
    with FakeProvider(script) as provider:
        process = start(provider, "run", "hi", *OFFICE, *["--json"] * as_json)
        provider.wait_for(lambda: len(provider.requests) == 2)
        Path("go").touch()
        stdout, stderr = process.communicate()
    assert (process.returncode, b"<- export: 12 rows" in stderr) == (0, True)
    if as_json:
        data = json.loads(stdout)
        assert (data["content"], data["tool_calls"][0]["name"]) == ("12 it is.", "export")
        assert data["usage"]["output_tokens"] >= 300
    else:
        assert stdout == b"Started.\n12 it is.\n"


@pytest.mark.slow
@pytest.mark.parametrize("command", ["run", "chat"])
def test_ctrl_c_cancels_a_turn_that_was_taken_up(project, command):
    options = (*WORKSPACE, "--id", "c", "--save-log", "log.jsonl")
    assert run([bash("touch began; sleep 60")], "hi", *options).exit_code == 3
    with FakeProvider() as provider, start(provider, command, *options, "--yes") as process:
        wait_until((project / "began").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    assert read_log("log.jsonl").unwrap()[-1].problem.kind == "cancelled"


@pytest.mark.slow
@pytest.mark.parametrize("command", [("run", "me too"), ("chat",)])
def test_ctrl_c_spares_a_turn_that_another_process_drives(command):
    gate, options = threading.Event(), ("--store", "a.db", "--id", "c")
    with (
        FakeProvider([Say("Mine.", gate=gate), "Yours."]) as provider,
        Conversation(Agent(provider.model()), id="c", store="a.db") as chat,
    ):
        first = start(provider, "run", "hi", *options)
        provider.wait_for(lambda: provider.requests)
        with start(provider, *command, *options) as second:
            second.stdin.write(b"me too\n")
            second.stdin.flush()
            wait_until(lambda: chat.refresh() and "me too" in str(chat.events()))
            second.send_signal(signal.SIGINT)
            assert second.wait(20) == 130
        gate.set()
        assert (first.communicate()[0][:5], first.returncode) == (b"Mine.", 0)


def test_on_a_terminal_it_takes_a_reason_and_always(shop):
    refunds = [Call("refund", {"order": order}) for order in (7, 8, 9)]
    with (
        FakeProvider([*refunds, "Done."]) as provider,
        Tmux(provider, "run", "refund", "--tools", "shop.py") as terminal,
    ):
        terminal.see("[y/n]")
        terminal.enter("no, I meant 8")
        terminal.see('order: 8\n  note: ""\nRun refund?')
        terminal.enter("a")
        terminal.see("Done.\nexit=0")
    assert "I meant 8" in str(provider.requests[1])
    assert shop.read_text() == "8\n9\n"
