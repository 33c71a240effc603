import json
import sys
from pathlib import Path

from support.command_line import start
from support.fake_provider import FakeProvider

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(provider, name, *arguments):
    process = start(provider, *arguments, program=[sys.executable, str(EXAMPLES / name)])
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.decode().strip()


def test_returns_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steps = [("open", "I do not like it"), ("approve",), ("arrived", "dented")]
    with FakeProvider([json.dumps({"value": "unwanted"}), "Sorry!"]) as provider:
        printed = [run(provider, "returns_process.py", *step) for step in steps]
    assert printed == ["awaiting_approval", "waiting", "Sorry!"]
    assert (tmp_path / "payments.txt").read_text() == "7 35\n"
    assert "came back dented" in json.dumps(provider.requests[-1])


def test_ticket_fan_out():
    with FakeProvider([]) as provider:
        printed = run(provider, "ticket_fan_out.py")
    assert printed == "495 paid, and 5 await approval\n{'large': 5, 'small': 495}"
