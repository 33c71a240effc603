import json
import sys
from pathlib import Path

from support.command_line import start
from support.fake_provider import Call, FakeProvider

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, script, *arguments):
    with FakeProvider(script) as provider:
        process = start(provider, *arguments, program=[sys.executable, str(EXAMPLES / name)])
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout.decode().splitlines(), [json.dumps(body) for body in provider.requests]


def test_bank_support():
    script = [Call("balance"), json.dumps({"text": "You have 123.45.", "freeze_card": True})]
    lines, sent = run("bank_support.py", script, "I lost 4111 1111 1111 1111")
    assert lines == ["You have 123.45.", "(The card is frozen.)"]
    assert all(part in sent[-1] for part in ("talking to Ada", "I lost [card]", "123.45 dollars"))
    assert "4111" not in "".join(sent)


def test_sql_writer():
    right = "SELECT town FROM orders ORDER BY cents DESC LIMIT 1"
    queries = ["SELECT city FROM orders", "DELETE FROM orders", right]
    lines, sent = run("sql_writer.py", [json.dumps({"sql": it}) for it in queries], "Which town?")
    assert lines == [right, "('Ely',)"]
    assert "no such column: city" in sent[1] and "readonly" in sent[2]


def test_triage_desk():
    shop, other = (json.dumps({"value": topic}) for topic in ("the shop", "other"))
    script = [shop, Call("transfer_to_billing"), Call("open_ticket", {"summary": "twice"}), other]
    lines, sent = run("triage_desk.py", script, "I was charged twice", "Do my homework")
    assert lines == ["A ticket is open: twice", "I can only help with the shop."]
    assert len(sent) == 4 and "open_ticket" not in sent[-1]
