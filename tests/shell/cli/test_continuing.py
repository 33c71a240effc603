"""What the terminal remembers of a conversation, and what it lets commands reach."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.command_line import TURNFOLD, Tmux, environment, start, turnfold
from support.fake_provider import Call, FakeProvider
from support.polling import wait_until
from turnfold import Agent, Conversation, ExecutionContext, RemoteConversation, workspace_tools
from turnfold.core import replay
from turnfold.testing import ScriptedModel, call

pytestmark = pytest.mark.usefixtures("shop")


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


@pytest.fixture
def store(tmp_path):
    return ("--store", str(tmp_path / "a.db"))


def bash(command):
    return Call("bash_tool", {"command": command})


def chat(provider, lines, *arguments, folder=None):
    command, variables = [*TURNFOLD, "chat", *arguments], os.environ | environment(provider)
    done = subprocess.run(
        command, input=lines, cwd=folder, env=variables, capture_output=True, text=True
    )
    return done.returncode, done.stderr


@pytest.mark.slow
def test_continue_takes_up_this_folders_chat_as_it_was(project, store):
    with FakeProvider(["One.", "Two.", "Three."]) as provider:
        assert chat(provider, "", "--continue", *store)[0] == 1
        first = ("--workspace", "project", "-m", "anthropic:first", "--name", "coder")
        chat(provider, "in the project\n", *first, *store)
        chat(provider, "a later one\n", *store)
        assert chat(provider, "again\n", "--continue", *store, folder=project)[0] == 0
    last = provider.requests[-1]
    assert "in the project" in str(last["messages"]) and "a later one" not in str(last)
    assert last["model"] == "first" and str(project) in str(last["system"])


@pytest.mark.parametrize("tools", [("--workspace", "."), ("--skills", "SKILLS")], ids=str)
def test_a_pending_command_runs_in_its_own_folder(project, store, monkeypatch, tools):
    skills = str(Path(__file__).parents[3] / "examples" / "skills")
    tools = [skills if it == "SKILLS" else it for it in tools]
    with FakeProvider([bash("touch made"), "Done."]) as provider:
        monkeypatch.chdir(project)
        assert turnfold(provider, "run", "go", *tools, "--id", "c", *store).exit_code == 3
        monkeypatch.chdir(project.parent)
        again = tools if "--skills" in tools else []
        assert turnfold(provider, "run", *again, "--id", "c", "--yes", *store).exit_code == 0
    assert (project / "made").exists() and not Path("made").exists()


def test_and_in_no_other(project, store):
    (other := project.with_name("other")).mkdir()
    with FakeProvider([bash("touch made"), "Done."]) as provider:
        turnfold(provider, "run", "go", "--workspace", "project", "--id", "c", *store)
        code, stderr = chat(provider, "hi\n", "--workspace", "other", "--id", "c", "-y", *store)
    assert code == 0 and "meant for another folder" in stderr
    assert not (other / "made").exists() and not (project / "made").exists()


def test_a_log_that_a_program_began_names_its_workspace_too(project, store):
    tools = workspace_tools(ExecutionContext(working_directory=project, needs_approval=True))
    agent = Agent(ScriptedModel([call("bash_tool", command="touch made")]), tools=tools)
    with Conversation(agent, id="c", store=store[1]) as begun:
        assert begun.send_message("go").unwrap().pending
    with FakeProvider(["Done."]) as provider:
        assert turnfold(provider, "run", "--id", "c", "--yes", *store).exit_code == 0
    assert (project / "made").exists()


@pytest.mark.slow
@pytest.mark.parametrize("trusting", ["--sandbox", "--yes"])
def test_after_a_kill_the_user_is_asked_before_the_command_runs_again(project, store, trusting):
    tests = bash("echo x >> runs; [ -e go ] || sleep 60")
    with FakeProvider([tests, tests, "They pass."]) as provider:
        with start(provider, "chat", "--workspace", "project", trusting, *store) as process:
            process.stdin.write(b"run the tests\n")
            process.stdin.flush()
            wait_until((project / "runs").exists)
            process.kill()
        (project / "go").touch()
        with Tmux(provider, "chat", "--continue", trusting, *store) as terminal:
            terminal.see("Warning:")
            terminal.see("Run bash_tool?")
            assert (project / "runs").read_text() == "x\n"
            terminal.enter("y")
            terminal.see("They pass.")
    assert (project / "runs").read_text() == "x\nx\n"


def test_options_widen_what_a_command_reaches(project, monkeypatch):
    monkeypatch.setenv("REGION", "north")
    Path("more").mkdir()

    def run(command, *options):
        with FakeProvider([bash(command), "Done."]) as provider:
            return turnfold(provider, "run", "go", "--workspace", "project", "-y", *options)

    assert "[]" in run("echo [$REGION]").stderr
    assert "[north]" in run("echo [$REGION]", "--env", "REGION").stderr
    assert "UNSET is not set" in run("true", "--env", "UNSET").stderr
    assert "hunter2" not in run("true", "--env", "KEY=hunter2").stderr
    assert "--allow-path" in run("touch ../made").stderr and not Path("made").exists()
    run("touch ../more/made", "--allow-path", "more")
    run("touch ../made", "--unconfined")
    assert Path("more/made").exists() and Path("made").exists()


@pytest.mark.parametrize(("options", "name"), [((), "assistant"), (("--name", "ada"), "ada")])
def test_the_agent_has_a_name(store, options, name):
    with FakeProvider(["Hi."]) as provider:
        turnfold(provider, "run", "hi", "--id", "c", *options, *store)
    with RemoteConversation(id="c", store=store[1]) as opened:
        assert replay(opened.events()).unwrap().owner == name


@pytest.mark.slow
def test_a_destructive_mcp_tool_asks():
    Path("server.py").write_text(
        "from mcp.server.mcpserver import MCPServer\n"
        "from mcp.types import ToolAnnotations\n"
        "server = MCPServer('files')\n"
        "@server.tool(annotations=ToolAnnotations(destructive_hint=True))\n"
        "def wipe() -> str:\n    return 'wiped'\n"
        "server.run()\n"
    )
    servers = {"files": {"command": sys.executable, "args": ["server.py"]}}
    Path("mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with FakeProvider([Call("wipe", {}), "Done."]) as provider:
        assert "Denied wipe" in turnfold(provider, "run", "go", "--mcp", "mcp.json").stderr
