"""The eval of the local models passes right work and nothing else."""

import importlib
from pathlib import Path

import pytest

from turnfold import Agent
from turnfold.testing import ScriptedModel, call

ORDER = call("lookup_order", order_id=1043)
STOCK = call("check_stock", product="Teapots")


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("shop_tasks")


def report_of(shop, script, cases):
    return shop.score(Agent(ScriptedModel(script), tools=shop.TOOLS, max_iterations=6), cases)


@pytest.mark.parametrize(
    ("script", "flaw"),
    [
        ([ORDER, STOCK, "We have 12."], None),
        ([ORDER, call("get_temperature", city="Oslo"), STOCK, "12"], None),
        ([ORDER, "We have 12."], "no check_stock with teapot"),
        ([ORDER, call("check_stock", product="kettle"), "12"], "no check_stock with teapot"),
        ([ORDER, STOCK, "We have 112."], "the answer lacks 12"),
        ([ORDER, STOCK, call("cancel_order", order_id=1043), "12"], "an unasked cancel_order"),
        ([ORDER, *[STOCK] * 6, "12"], "max_iterations"),
    ],
)
def test_a_trial_is_judged_by_its_calls_and_its_answer(shop, script, flaw):
    report = report_of(shop, script, [it for it in shop.CASES if "in order 1043" in it.user])
    assert report.score == (flaw is None) and (flaw or "1 of 1") in str(report)


@pytest.mark.parametrize(("skipped", "score"), [(0, 1), (1, 0)])
def test_every_task_can_be_done_with_the_tools_and_needs_each_call(shop, skipped, score):
    def reply(request):
        (task,) = [it for it in shop.TASKS if it.prompt == request.messages[0].text]
        results = [it.tool_result.content for it in request.messages if it.tool_result]
        calls = [call(name, **arguments) for name, arguments in task.calls[skipped:]]
        return " ".join(results) or calls or "No."

    assert report_of(shop, reply, shop.CASES).score == score and len(shop.CASES) == 20
