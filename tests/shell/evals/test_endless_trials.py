"""A trial ends, whatever its agent does."""

from turnfold import Agent, tool
from turnfold.evals import Case, evaluate
from turnfold.testing import ScriptedModel, call


@tool(background=True)
def export() -> str:
    return "exported"


def test_an_agent_that_answers_each_background_call_with_another_scores_zero():
    model = ScriptedModel(lambda it: "Started." if it.messages[-1].tool_result else call("export"))
    agent = Agent(model, name="exporter", tools=[export])
    cases = [Case("endless", "Export it.", max_turns=3)]
    (trial,) = evaluate(agent, cases, [lambda trial: True], real_tools="all").trials
    assert trial.score == 0 and "after 3 turns" in trial.problem
