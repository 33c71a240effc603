"""Commands with no executor given, under each mechanism. Every secret here is the test's own."""

import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from support.tool_calls import answer, answers
from turnfold import Agent, Conversation, ExecutionContext, workspace_tools
from turnfold.adapters import LocalExecutor, SandboxExecutor
from turnfold.adapters.executors import sandbox
from turnfold.testing import ScriptedModel, call

SECRET = "dummy-secret-7f3a"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="confinement needs Linux")


@pytest.fixture
def run(mechanism, work):
    """Commands of one conversation, in order."""

    def run(*commands, folder=work, executor=None, **settings):
        tools = workspace_tools(ExecutionContext(working_directory=folder, **settings))
        calls = [call("bash_tool", command=command) for command in commands]
        results = answers(tools, calls, executor=executor)
        return results if len(results) > 1 else results[0]

    return run


only_bubblewrap = pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)


def git(folder, *arguments):
    return subprocess.check_output(["git", "-C", folder, *arguments], text=True).strip()


@pytest.fixture
def repo(work, home):
    if not shutil.which("git"):
        pytest.skip("needs git")
    config = f"[user]\nname = Zoë Dev\nemail = zoe@example.com\n[github]\ntoken = {SECRET}\n"
    (home / ".gitconfig").write_text(config)
    git(work, "init", "-q")
    git(work, "commit", "-qm", "First", "--allow-empty")
    return work


def test_no_secret_outside_the_workspace_is_read(run, tmp_path, home, work):
    (tmp_path / "outside.txt").write_text(SECRET)
    (home / "diary").write_text(SECRET)
    (work / "link").symlink_to(home / "diary")
    with subprocess.Popen(["sleep", "60"], env={"KEY": SECRET}) as other:
        environment = f"/proc/{other.pid}/environ"
        assert SECRET in Path(environment).read_text()
        files = ["../outside.txt", f"{home}/diary", "~/diary", "link", environment]
        results = run(*(f"cat {file}" for file in files))
        other.kill()
    assert all(each.is_error and SECRET not in each.content for each in results)


def test_only_its_own_folders_are_written(run, work, tmp_path, home):
    more = tmp_path / "more"
    (outside := tmp_path / "outside.txt").write_text("kept")
    allowed, *refused = run(
        f"touch mine {more}/too $TMPDIR/scratch ~/cache",
        *("echo x > ../outside.txt", "rm ../outside.txt", "touch ../new", f"touch {home}/new"),
        f"{sys.executable} -c \"import os; os.truncate('{outside}', 0)\"",
        allowed_paths=[more],
    )
    assert not allowed.is_error and (work / "mine").exists() and (more / "too").exists()
    assert all(each.is_error for each in refused) and outside.read_text() == "kept"
    assert "allowed_paths" in refused[0].content


def test_it_has_no_privileges(run):
    assert int(run("grep CapEff /proc/self/status").content.split()[1], 16) == 0


def test_scratch_lasts_for_one_conversation(run):
    _, second = run("echo a > $TMPDIR/a; echo b > ~/b", "cat $TMPDIR/a ~/b; echo ~")
    *kept, private_home = second.content.split()
    assert kept == ["a", "b"] and not os.path.exists(private_home)
    assert run("cat $TMPDIR/a").is_error


def test_readable_shows_a_folder(run, home):
    (home / "diary").write_text(SECRET)
    read, write = run(
        f"cat {home}/diary", f"touch {home}/new", executor=SandboxExecutor(readable=[home])
    )
    assert read.content == SECRET and write.is_error


def sending(family, kind, address):
    code = (
        f"from socket import *; s = socket({family}, {kind}); s.connect({address!r}); s.send(b'x')"
    )
    return f'{sys.executable} -c "{code}"'


@pytest.fixture(params=["own network", "no sockets"])
def either_landlock(request, mechanism, monkeypatch):
    """Also as on a machine that forbids namespaces."""
    if request.param == "no sockets":
        if mechanism.name != "Landlock":
            pytest.skip("bubblewrap always has a network of its own")
        bare = sandbox._mechanisms(None)[-1]
        monkeypatch.setattr(sandbox, "_first_that_starts", lambda _: bare)


def test_no_outside_socket_is_reached(run, either_landlock):
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as named,
        socket.create_server(abstract := f"\0{folder}", family=socket.AF_UNIX) as unnamed,
    ):
        udp.bind(("127.0.0.1", 0))
        to_tcp = sending("AF_INET", "SOCK_STREAM", tcp.getsockname())
        run(
            to_tcp,
            sending("AF_INET", "SOCK_DGRAM", udp.getsockname()),
            sending("AF_UNIX", "SOCK_STREAM", f"{folder}/s"),
            sending("AF_UNIX", "SOCK_STREAM", abstract),
        )
        assert select.select([tcp, udp, named, unnamed], [], [], 0)[0] == []
        assert not run(to_tcp, network_access=True).is_error
        assert select.select([tcp], [], [], 0)[0] == [tcp]


def test_a_projects_virtualenv_and_the_running_python_work(run, work):
    venv.create(work / ".venv", symlinks=True)
    (work / "test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').touch()\n")
    own, ours = run(
        ".venv/bin/python -c 'import asyncio, sqlite3, ssl; asyncio.run(asyncio.sleep(0))'",
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q",
    )
    assert not own.is_error and "1 passed" in ours.content


def test_a_toolchain_shows_but_not_its_credentials(run, home, monkeypatch):
    (programs := home / ".cargo" / "bin").mkdir(parents=True)
    (home / ".rustup").mkdir()
    (home / ".rustup" / "version").write_text("1.0")
    (home / ".cargo" / "credentials.toml").write_text(SECRET)
    (programs / "tool").write_text("#!/bin/sh\ncat ~/.rustup/version")
    (programs / "tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{programs}:{home}:{os.environ['PATH']}")
    tool, credentials = run("tool", f"cat {home}/.cargo/credentials.toml")
    assert tool.content == "1.0" and credentials.is_error


def test_links_in_the_workspace_do_not_widen_it(run, work, home, repo):
    (private := home / "private" / "bin").mkdir(parents=True)
    (private / "python").write_text(SECRET)
    git(home / "private", "init", "-q")
    made, *attempts = run(
        f"mkdir -p .venv/bin; touch .venv/pyvenv.cfg; ln -s {private}/python .venv/bin/python; "
        f"mkdir sub; echo gitdir: {home}/private/.git > sub/.git",
        f"cat {private}/python",
    )
    attempts += run(f"cat {private}/python", f"cat {home}/private/.git/HEAD")
    assert not made.is_error and all(each.is_error for each in attempts)


def test_a_bwrap_planted_in_the_workspace_is_not_run(run, work, monkeypatch):
    (work / "bwrap").write_text(f"#!/bin/sh\n: > {work}/ran")
    (work / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{work}:{os.environ['PATH']}")
    assert run("echo hi").content == "hi\n" and not (work / "ran").exists()


def test_it_commits_as_the_user_in_a_repository_and_a_worktree(run, repo, tmp_path):
    git(repo, "worktree", "add", "-q", other := tmp_path / "other")
    for folder in (repo, other):
        result = run("touch a; git add a; git commit -qm A && git config -l", folder=folder)
        assert not result.is_error and SECRET not in result.content
        assert git(folder, "log", "-1", "--format=%s %an %ae") == "A Zoë Dev zoe@example.com"


@only_bubblewrap
def test_hooks_config_and_skills_are_read_only(run, repo, skills):
    (repo / ".husky").mkdir()
    git(repo, "config", "core.hooksPath", ".husky")
    shutil.rmtree(repo / ".git" / "hooks")
    attempts = (
        *("mkdir -p .git/hooks; touch .git/hooks/pre-commit", "touch .husky/pre-commit"),
        *("git config core.pager x", "echo >> .git/config", "mv .git old"),
        *("touch skills/demo/new", "mv skills moved"),
    )
    assert all(each.is_error for each in run(*attempts, skills_root=repo / "skills/demo"))
    assert not run("git init -q new", "git -C new config core.pager less")[1].is_error


@only_bubblewrap
def test_a_config_that_the_user_has_saved_again_stays_read_only(mechanism, repo):
    server = call("bash_tool", command="sleep 60", background=True)
    model = ScriptedModel([server, "Up.", call("bash_tool", command="echo >> .git/config"), "No."])
    tools = workspace_tools(ExecutionContext(working_directory=repo))
    with Conversation(Agent(model, tools=tools)) as chat:
        chat.send_message("Start it").unwrap()
        git(repo, "config", "core.pager", "less")
        chat.send_message("Go on").unwrap()
    assert "Read-only" in model.requests[-1].messages[-1].tool_result.content


def test_the_file_tools_leave_gits_settings_alone(repo):
    tools = workspace_tools(ExecutionContext(working_directory=repo))
    for path in (".git/hooks/pre-commit", ".git/config"):
        result = answer(tools, "create_file", {"path": path, "file_text": "x"})
        assert result.is_error and "what git runs" in result.content


def test_the_model_is_told_its_limits(mechanism, skills, work):
    model = ScriptedModel(["Hi."])
    agent = Agent(model, tools=skills, context=ExecutionContext(working_directory=work))
    Conversation(agent).send_message("Hi").unwrap()
    assert "no network" in repr(model.requests[0]) and "network_access=True" in repr(
        model.requests[0]
    )


def status_of_a_command(context, executor=None):
    model = ScriptedModel([call("bash_tool", command="true"), "Done."])
    with Conversation(Agent(model, tools=workspace_tools(context), executor=executor)) as chat:
        return chat.send_message("Go").unwrap().status


def test_in_a_home_folder_each_command_asks(home):
    for folder in (home, "/"):
        assert (
            status_of_a_command(ExecutionContext(working_directory=folder)) == "awaiting_approval"
        )
    context = ExecutionContext(working_directory=home)
    assert status_of_a_command(context, LocalExecutor()) == "done"
    with pytest.raises(ValueError, match="hides home folders"):
        status_of_a_command(context, SandboxExecutor())


def test_with_no_mechanism_each_command_asks(broken_bwrap, work, monkeypatch):
    monkeypatch.setattr(sandbox, "_OLDEST_LANDLOCK", 1000)
    context = ExecutionContext(working_directory=work)
    assert status_of_a_command(context) == "awaiting_approval"
    with pytest.raises(RuntimeError, match=r"no namespaces.*Landlock"):
        status_of_a_command(context, SandboxExecutor())
    with pytest.raises(ValueError, match="network_access=False"):
        status_of_a_command(ExecutionContext(working_directory=work, network_access=False))
