import json
import re

import pytest

from turnfold.adapters.tools.mcp.config import read_servers


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    (tmp_path / "the app").mkdir()
    monkeypatch.chdir(tmp_path / "the app")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OUTER", "outer")
    monkeypatch.delenv("UNSET", raising=False)


def server(**entry):
    [only] = read_servers({"shop": {"command": "run"} | entry})
    return only


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${workspaceFolder}${/}a", "HOME/the app/a"),
        ("${workspaceFolderBasename}", "the app"),
        ("${userHome}/a", "HOME/a"),
        ("~", "HOME"),
        ("--root=~/a", "--root=HOME/a"),
        ("pkg@~1.2 ~x", "pkg@~1.2 ~x"),
        ("${UNSET:-${OUTER}}/a", "outer/a"),
        ("${UNSET:-~/a}", "HOME/a"),
        ("${env:OUTER}", "outer"),
        ("${OWN}", "outer, own"),
        ("echo ${1%/*} $OUTER", "echo ${1%/*} $OUTER"),
    ],
)
def test_arguments_are_expanded(tmp_path, written, meant):
    found = server(args=[written], env={"OWN": "${OUTER}, own"})
    assert found.args == (meant.replace("HOME", str(tmp_path)),)


def test_an_entrys_own_variables(tmp_path):
    env = {"A": "${B}!", "B": "~/b", "OUTER": "${OUTER}:more", "C": "$B", "D": "$UNSET"}
    found = server(env=env, args=["${OUTER}", "${env:OUTER}"])
    home = f"{tmp_path}/b"
    assert found.env == {
        "A": f"{home}!",
        "B": home,
        "OUTER": "outer:more",
        "C": home,
        "D": "$UNSET",
    }
    assert found.args == ("outer:more", "outer")
    assert server(command="ssh", args=["box", "~/run"]).args == ("box", "~/run")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_env_file(tmp_path, encoding):
    text = "# Keys\n\nexport KEY = \"a b\" # mine\nURL=${OUTER}/${KEY}\nRAW='${x}'\nLEVEL=1\n"
    (tmp_path / "the app/.env").write_text(text, encoding, newline="\r\n")
    found = server(envFile=".env", env={"LEVEL": 2})
    assert found.env == {"KEY": "a b", "URL": "outer/a b", "RAW": "${x}", "LEVEL": "2"}
    web = {"command": None, "url": "http://127.0.0.1/mcp", "headers": {"Auth": "Bearer ${KEY}"}}
    assert server(envFile="~/the app/.env", **web).headers == {"Auth": "Bearer a b"}


@pytest.mark.parametrize(
    ("file", "folder"),
    [("a/.vscode/mcp.json", "a"), ("a/.mcp.json", "a"), (".cursor/mcp.json", "the app")],
)
def test_the_workspace_is_the_project_that_holds_the_file(tmp_path, file, folder):
    (path := tmp_path / file).parent.mkdir(parents=True)
    path.write_text(json.dumps({"a": {"command": "${workspaceFolder}/run"}}))
    assert read_servers(path)[0].command == f"{tmp_path / folder}/run"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r"C:\Tools\run.exe --root D:\data", [r"C:\Tools\run.exe", "--root", r"D:\data"]),
        (r"C:\Program Files\node.exe a.js", [r"C:\Program Files\node.exe", "a.js"]),
        (r'"C:\Program Files\run" .\a', [r"C:\Program Files\run", r".\a"]),
        (r'node "C:\O Neil\a.js" \\box\it', ["node", r"C:\O Neil\a.js", r"\\box\it"]),
        (r"node C:\O'Neil\#1.js", ["node", r"C:\O'Neil\#1.js"]),
        (r"run a\ b 'c d'", ["run", "a b", "c d"]),
        ("~/run ${workspaceFolder}/a ~/b", ["HOME/run", "HOME/the app/a", "HOME/b"]),
    ],
)
def test_a_whole_command_line(tmp_path, line, words):
    found = server(command=line)
    assert [found.command, *found.args] == [it.replace("HOME", str(tmp_path)) for it in words]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"env": {"KEY": "${input:api-key}"}}, "${input:api-key}"),
        ({"args": ["--db=${config:db.url}"]}, "${config:db.url}"),
        ({"args": ["${user_config.key}"]}, "${user_config.key}"),
        ({"cwd": "${workspaceFolder:web}"}, "${workspaceFolder:web}"),
        ({"env": {"KEY": "${{ secrets.KEY }}"}}, "${{ secrets.KEY }}"),
        ({"env": {"UNSET": "${B}", "B": "${UNSET}"}}, "UNSET, which is not set"),
        ({"env": {"V0": "x"} | {f"V{n + 1}": f"${{V{n}}}" * 9 for n in range(30)}}, "more than"),
        ({"envFile": "missing.env"}, "missing.env: No such file"),
        ({"envFile": "~/bad.env"}, "bad.env, line 3: expected NAME=value"),
        ({"command": "${UNSET:-}"}, '"command" is empty'),
    ],
)
def test_what_cannot_be_filled_in_is_refused_by_name(tmp_path, entry, cause):
    (tmp_path / "bad.env").write_text("A=1\n\nKEY: hunter2\n")
    with pytest.raises(ValueError, match=f"'shop': .*{re.escape(cause)}") as raised:
        server(**entry)
    assert "hunter2" not in str(raised.value)


def test_numbers_and_switches_are_read_as_they_were_typed(tmp_path):
    (path := tmp_path / "mcp.json").write_text(
        '{"a": {"command": "uvx", "args": ["--python", 3.10]},'
        ' "b": {"command": "x", "disabled": 1}, "c": {"command": "x", "enabled": "No"}}'
    )
    assert [each.args for each in read_servers(path)] == [("--python", "3.10")]


@pytest.mark.parametrize("text", ["", "\r\n", "// none yet\n"])
def test_a_file_with_nothing_in_it_is_said_to_be_empty(tmp_path, text):
    (path := tmp_path / "mcp.json").write_text(text)
    with pytest.raises(ValueError, match="it is empty"):
        read_servers(path)
