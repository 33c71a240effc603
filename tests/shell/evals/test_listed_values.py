"""A case for a workflow whose message is a list."""

import pytest

from turnfold import workflow
from turnfold.evals import Case, evaluate


@workflow(tools=[])
async def total(flow, numbers: list[int]) -> int:
    return sum(numbers)


def is_three(trial):
    return trial.reply.output == 3


def test_it_goes_inside_the_list_of_messages():
    assert evaluate(total, [Case("one", [[1, 2]])], [is_three]).score == 1
    with pytest.raises(ValueError, match="a list goes inside one"):
        evaluate(total, [Case("one", [1, 2])], [is_three])
