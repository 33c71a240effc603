"""A user's exception is reported, though it cannot be written or hashed."""

from dataclasses import dataclass

import pytest

from turnfold import Agent, Conversation, Guard, workflow
from turnfold.evals import Case, evaluate
from turnfold.testing import ScriptedModel, call


@dataclass  # which compares, and so has no hash
class MuteError(Exception):
    def __str__(self):
        raise ValueError("no words")


class MuteExit(BaseException):
    __str__ = MuteError.__str__


def fail(*_):
    raise MuteError


@pytest.mark.parametrize("guards", [[], [Guard(result=lambda text, context: None)]])
@pytest.mark.parametrize("error", [MuteError(), MuteExit(), ValueError(10**5000)], ids=type)
def test_a_workflows_is_a_program_error(error, guards):
    @workflow(tools=[], guards=guards)
    async def broken(flow, text: str):
        raise error

    with Conversation(broken) as run:
        failure = run.send_message("Go.").failure()
    assert failure.kind == "program_error"
    assert f"broken raised {type(error).__name__}" in failure.message


@pytest.mark.parametrize("error", [MuteError, MuteExit])
def test_a_tools_is_its_result(error):
    def broken() -> str:
        raise error

    with Conversation(Agent(ScriptedModel([call("broken"), "Sorry."]), tools=[broken])) as chat:
        assert chat.send_message("Go.").unwrap().content == "Sorry."
        (result,) = (it.tool_result for it in chat.get_messages() if it.tool_result)
    assert f"{error.__name__}: (its message cannot be written)" in result.content


def test_that_of_a_tools_iterator_says_that_it_ran():
    def broken():
        return map(fail, [1])

    with Conversation(Agent(ScriptedModel([call("broken"), "Sorry."]), tools=[broken])) as chat:
        chat.send_message("Go.").unwrap()
        assert "ran, but its result was lost" in chat.get_messages()[2].tool_result.content


@pytest.mark.parametrize("option", ["instructions", "validate_output"])
def test_that_of_an_agents_function_fails_the_turn(option):
    with Conversation(Agent(ScriptedModel(["Hi."]), **{option: fail})) as chat:
        assert "MuteError" in chat.send_message("Go.").failure().message


def test_a_checks_leaves_its_trial_unscored():
    report = evaluate(Agent(ScriptedModel(["Hi."]), name="greeter"), [Case("one", "Go.")], [fail])
    assert report.unscored == 1 and "MuteError" in report.trials[0].problem
