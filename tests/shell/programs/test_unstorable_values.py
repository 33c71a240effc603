"""Values of a workflow that have no JSON form."""

import pytest

from turnfold import Conversation, workflow


def note(value: list) -> None: ...


@pytest.mark.parametrize("is_argument", [False, True])
def test_a_value_that_holds_itself_fails_the_run_and_raises_nothing(is_argument):
    @workflow(tools=[note])
    async def looping(flow, text: str):
        value = []
        value.append(value)
        return await flow.call(note, value=value) if is_argument else value

    with Conversation(looping) as run:
        problem = run.send_message("go").failure()
    assert problem.kind == "program_error"
    assert "it holds itself" in problem.message
