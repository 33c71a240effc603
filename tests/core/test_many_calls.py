"""Open calls keep their order however many there are, and those that wait cost a step nothing."""

import random

from support.states import PAY, after, asks_all, in_turn, settled
from turnfold import ToolCall
from turnfold.core import ToolSpec, decide
from turnfold.core.context.prompts import subagent_prompt
from turnfold.core.machine.policy import scheduling
from turnfold.core.machine.state import NO_CALLS, Call
from turnfold.core.values import events as e
from turnfold.core.values.frozen import copy_with


def many(count, name="pay"):
    return asks_all(**{f"c{number}": name for number in range(count)})


def test_calls_behave_as_an_ordered_dict_does():
    dice, calls, expected = random.Random(1), NO_CALLS, {}
    for step in range(900):
        if step % 300 < 6:
            new = [Call(ToolCall(f"{step}-{n}", "pay"), "", n) for n in range(dice.randrange(70))]
            calls, expected = calls.plus(new), expected | {it.request.id: it for it in new}
        elif expected and dice.random() < 0.8:
            del expected[id := dice.choice(list(expected))]
            calls = calls.without(id)
            assert id not in calls
        elif expected:
            call = expected[id := dice.choice(list(expected))]
            expected[id] = copy_with(call, attempts=step)
            calls = calls.put(expected[id])
        assert (list(calls.items()), len(calls)) == (list(expected.items()), len(expected))


def test_a_step_looks_at_few_of_the_calls_that_await_approval(monkeypatch):
    screened = [e.CallScreened(f"c{number}", True) for number in range(999)]
    state = in_turn(many(1000), *screened, tools=(ToolSpec("pay", guarded=True),))
    assert decide(state).call.id == "c999"
    looked_at, look = [], scheduling._can_only_wait
    monkeypatch.setattr(
        scheduling, "_can_only_wait", lambda *given: looked_at.append(1) or look(*given)
    )
    waiting = decide(after(state, e.CallScreened("c999", True)))
    assert [call.id for call in waiting.calls] == [f"c{number}" for number in range(1000)]
    assert len(looked_at) <= 32


def test_the_calls_past_the_budget_are_all_refused_at_once():
    state = in_turn(many(500), tools=(PAY,), max_tool_calls=2)
    assert len(decide(state).events) == 498
    assert [call.id for call in decide(settled(state)).calls] == ["c0", "c1"]


def test_a_subagent_is_shown_only_its_own_of_a_great_many_calls():
    prompt = subagent_prompt(in_turn(many(100)).history, "Do it", (), 10, "c7")
    assert '"c7"' in prompt and '"c8"' not in prompt
