import json
import sys
from pathlib import Path

from support.command_line import start
from support.fake_provider import Call, FakeProvider

BACKEND = [sys.executable, str(Path(__file__).parents[2] / "examples/support_backend.py")]


def answer(process):
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return json.loads(stdout)


def test_two_approvals_at_once_make_one_refund(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = [Call("issue_refund", {"order_id": 7, "amount": 12.5}), "Refunded."]
    with FakeProvider(script) as provider:

        def request(*arguments):
            return start(provider, "ada", *arguments, program=BACKEND)

        [call] = answer(request("say", "Refund order 7"))["pending"]
        assert not Path("refunds.csv").exists()
        approvals = [request("approve", call["id"]) for _ in range(2)]
        assert [answer(each)["content"] for each in approvals] == ["Refunded."] * 2
        too_late = request("deny", call["id"])
        assert b"has already been approved" in too_late.communicate()[1]
        assert too_late.returncode == 1
    assert Path("refunds.csv").read_text() == "7,12.50\n"
