"""Evals beside the rest: MCP, workspaces, skills, typed answers, each store, old stores."""

import asyncio
import dataclasses
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from support.recordings import GOLDEN
from turnfold import Agent, ExecutionContext, load_skills, workspace_tools
from turnfold.adapters import MCPTools
from turnfold.cli import main
from turnfold.evals import Case, evaluate
from turnfold.testing import ScriptedModel, call

ROOT = Path(__file__).parents[3]
CASES = [Case("one", "Go.")]


def passes(trial):
    return True


def shop(script, **options):
    return Agent(ScriptedModel(script), name="shop", **options)


@pytest.mark.slow
def test_an_mcp_servers_tools_are_stubbed_or_real_by_name():
    server = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
    with MCPTools({"mcpServers": {"shop": server}}) as mcp:
        agent = shop([[call("add", a=1, b=2), call("add", a="x"), call("pid")], "Ok."], tools=[mcp])
        with pytest.raises(ValueError, match="nothing is said of add"):
            evaluate(agent, CASES, [passes])
        (trial,) = evaluate(
            agent, CASES, [passes], stubs={"add": lambda a, b: a - b}, real_tools="all"
        ).trials
    good, bad, real = trial.calls
    assert (good.result, bad.status) == ("-1", "failed") and real.result.isdigit()


def test_a_workspace_and_a_skill_run_nothing_and_keep_their_prompts(tmp_path):
    script = [
        call("bash_tool", command="touch made"),
        call("create_file", path="a", file_text=""),
        "Ok.",
    ]
    tools = [
        workspace_tools(ExecutionContext(working_directory=tmp_path)),
        load_skills(ROOT / "examples/skills").unwrap(),
    ]
    agent = shop(script, tools=tools)
    with pytest.raises(ValueError, match="bash_tool, create_file, str_replace, view"):
        evaluate(agent, CASES, [passes])
    stubs = dict.fromkeys(["bash_tool", "create_file", "str_replace", "view"], lambda: "stubbed")
    (trial,) = evaluate(agent, [Case("one", "Go.", approve=passes)], [passes], stubs=stubs).trials
    assert [it.result for it in trial.calls] == ["stubbed"] * 2 and not [*tmp_path.iterdir()]
    assert "csv-summary" in agent.model.requests[0].system


def test_a_check_gets_the_typed_answer_even_where_a_loop_is_running():
    @dataclasses.dataclass
    class Verdict:
        amount: int

    async def notebook():
        agent = shop(['{"amount": 7}'], output_type=Verdict)
        return evaluate(agent, CASES, [lambda trial: trial.reply.output == Verdict(7)])

    assert asyncio.run(notebook()).score == 1


def test_a_run_goes_on_in_postgresql(postgres_url):
    cases = [*CASES, Case("two", "Go on.")]
    for script, unscored in ((["First."], 1), (["Second."], 0)):
        report = evaluate(
            shop(script), cases, [passes], store=postgres_url, name="it", concurrency=1
        )
        assert report.unscored == unscored
    assert [it.reply.content for it in report.trials] == ["First.", "Second."]


support = Agent(ScriptedModel(lambda request: "Hello."), name="shop")


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_backtest_does_not_even_migrate_an_old_store(tmp_path, monkeypatch, release):
    store = Path(shutil.copy(GOLDEN / release / "sqlite.db", tmp_path))
    monkeypatch.setitem(sys.modules, "todays", sys.modules[__name__])
    result = CliRunner().invoke(main, ["backtest", "--agent", "todays:support", "--store", store])
    assert result.exit_code == 0 and "score 0." in result.stdout, result.stderr
    assert store.read_bytes() == (GOLDEN / release / "sqlite.db").read_bytes()
