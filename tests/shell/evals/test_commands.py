"""`turnfold eval` and `turnfold backtest`, as a CI job runs them."""

import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from turnfold import Agent, Conversation
from turnfold.cli import main
from turnfold.testing import ScriptedModel, call

SUITE = """
import asyncio, os
from turnfold import Agent, Price
from turnfold.evals import Case, aevaluate, evaluate
from turnfold.testing import ScriptedModel, call

def refund(order: int) -> str:
    raise SystemExit("it ran")

def shop(reply):
    prices = {"scripted": Price(1, 1)}
    return Agent(ScriptedModel(reply), name="shop", tools=[refund], prices=prices)

def is_kind(trial):
    return trial.reply.content == "Gladly."

def run(reply, how=evaluate, count=6, **options):
    cases = [Case(f"c{number}", f"Hi {number}") for number in range(count)]
    return how(shop(reply), cases, [is_kind], stubs={"refund": lambda: 1}, **options)

def kind(): return run(lambda _: "Gladly.")
async def rude(): return await run(lambda _: "No.", aevaluate)
def fewer(): return run(lambda _: "Gladly.", count=5)
def down(): return run(lambda _: 1 / 0)
def unsaid(): return evaluate(shop([]), [Case("a", "Hi")], [is_kind])
def nothing(): pass

async def hanging(request):
    print(request.messages[0].text, flush=True)
    if request.messages[0].text == os.environ.get("HANG_AT"):
        await asyncio.sleep(60)
    return "Gladly."

def long(): return run(hanging, store="evals.db", name="long", concurrency=1)

same = shop(lambda it: "Done." if it.messages[-1].tool_result else call("refund", order=7))
other = shop(lambda it: "No.")
stranger = Agent(ScriptedModel([]), name="stranger")
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "suite.py").write_text(SUITE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    sys.modules.pop("suite", None)


def turnfold(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_a_report_is_saved_and_a_worse_one_fails_the_job(tmp_path):
    first = turnfold("eval suite:kind --save base.json")
    assert first.exit_code == 0 and "score 1.00" in first.stdout
    assert "6 of 6 trials, 0 unscored, $0.000" in first.stderr
    assert turnfold("eval suite:kind --against base.json").exit_code == 0
    worse = turnfold("eval suite:rude --against base.json --html page.html")
    assert worse.exit_code == 1 and "error: it is worse by 1.00" in worse.stderr
    assert "Gladly." in (tmp_path / "page.html").read_text()


def test_what_cannot_be_compared_is_still_saved(tmp_path):
    turnfold("eval suite:kind --save base.json")
    result = turnfold("eval suite:fewer --against base.json --save new.json --html page.html")
    assert result.exit_code == 1 and "only the baseline has 'c5'" in result.stderr
    assert (tmp_path / "new.json").exists() and (tmp_path / "page.html").exists()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("eval suite:down", "6 of 6 trials went unscored"),
        ("eval suite:unsaid", "nothing is said of refund"),
        ("eval suite:nothing", "and not a Report"),
        ("eval suite:same", "must be a function"),
        ("eval suite:long --against missing.json", "cannot read missing.json"),
        ("eval suite:long --save no/where.json", "cannot write"),
        ("eval suite:long --save a.json --against a.json", "already in use"),
        ("backtest --agent suite:kind --store a.db", "is no Agent"),
        ("backtest --agent suite:same --store a.db", "there is no store"),
        ("backtest --agent suite:same --store a.db --save a.db", "already in use"),
    ],
)
def test_a_mistake_is_one_line_and_a_failure(line, complaint):
    result = turnfold(line)
    assert result.exit_code and complaint in result.stderr.splitlines()[-1]
    assert "Hi 0" not in result.stdout


def test_after_ctrl_c_it_goes_on_where_it_was(monkeypatch):
    monkeypatch.setenv("HANG_AT", "Hi 2")
    command = [sys.executable, "-m", "turnfold", "eval", "suite:long"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        assert [job.stdout.readline() for _ in range(3)][-1] == "Hi 2\n"
        job.send_signal(signal.SIGINT)
        assert job.communicate()[1].startswith("2 of 6 trials") and job.returncode == 130
    monkeypatch.delenv("HANG_AT")
    result = turnfold("eval suite:long")
    assert result.stdout.startswith("Hi 2\n") and "score 1.00" in result.stdout


def test_a_backtest_takes_the_agents_own_conversations_and_changes_no_byte(tmp_path):
    def refund(order: int) -> str:
        return "refunded"

    def converse(id, name="shop"):
        agent = Agent(ScriptedModel([call("refund", order=7), "Done."]), name=name, tools=[refund])
        with Conversation(agent, id=id, store="shop.db") as chat:
            chat.send_message("Refund 7.").unwrap()

    for number in range(6):
        converse(f"order-{number}")
    converse("salaries", "payroll")
    before = (tmp_path / "shop.db").read_bytes()
    same = turnfold("backtest --agent suite:same --store shop.db --save base.json")
    assert "score 1.00" in same.stdout and "over 6 cases" in same.stdout
    assert (tmp_path / "shop.db").read_bytes() == before
    converse("since the baseline")
    other = turnfold("backtest --agent suite:other --store shop.db --against base.json")
    assert other.exit_code == 1 and "worse by 0.50" in other.stderr
    assert (
        "over 2 cases" in turnfold("backtest --agent suite:same --store shop.db --limit 2").stdout
    )
    stranger = turnfold("backtest --agent suite:stranger --store shop.db")
    assert "only those of payroll, shop" in stranger.stderr
