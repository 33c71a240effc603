"""The benchmark of local models passes right work and nothing else."""

import importlib
from pathlib import Path

import pytest

from turnfold.testing import ScriptedModel, call

ORDER = call("lookup_order", order_id=1043)
STOCK = call("check_stock", product="Teapots")


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("local_models")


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
def test_an_attempt_is_judged_by_its_calls_and_its_answer(benchmark, script, flaw):
    (task,) = [task for task in benchmark.TASKS if "product in order 1043" in task.prompt]
    assert benchmark.attempt(ScriptedModel(script), task).flaw == flaw


def test_every_task_can_be_done_with_the_tools(benchmark):
    tools = {tool.__name__: tool for tool in benchmark.TOOLS}
    for task in benchmark.TASKS:
        results = str([tools[name](**arguments) for name, arguments in task.calls])
        assert benchmark.flaw_in(task, task.calls, results) is None
        assert benchmark.flaw_in(task, task.calls[1:], results) is not None
    assert len(benchmark.TASKS) == 20
    assert {len(task.calls) for task in benchmark.TASKS} == {1, 2, 3, 4}


def test_a_stopped_run_goes_on_and_is_summed_up(benchmark, monkeypatch, tmp_path):
    results = tmp_path / "results.jsonl"
    first = ScriptedModel([call("lookup_order", order_id=1042), "On Thursday."])
    monkeypatch.setattr(benchmark, "model", lambda name, **options: first)
    next(benchmark.attempts_of("m", results))
    monkeypatch.setattr(benchmark, "model", lambda name, **options: ScriptedModel(["No."] * 19))
    summary = benchmark.summary("m", list(benchmark.attempts_of("m", results)))
    assert summary[:5] == ["m", "1 of 20", "1 of 5", "0 of 5", "0 of 10"]
