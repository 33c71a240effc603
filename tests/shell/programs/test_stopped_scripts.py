"""A script that was stopped may run again, as long as none of its calls would be repeated."""

import pytest

from turnfold import Agent, Conversation, Deferred, code_tool, tool
from turnfold.evals import Case, evaluate
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call

pytest.importorskip("pydantic_monty")


def shop(first, ran):
    """Its model always writes one script, which calls `first` and then needs an approval."""

    @tool(repeatable=True)
    def look() -> None:
        ran.append("look")

    def charge() -> None:
        ran.append("charge")

    def ship():
        ran.append("ship")
        return Deferred()

    @tool(needs_approval=True)
    def refund() -> None:
        ran.append("refund")

    def reply(request):
        result = request.messages[-1].tool_result
        return (
            result.content if result else call("run_code", code=f"await {first}()\nawait refund()")
        )

    return Agent(ScriptedModel(reply), name="shop", tools=[code_tool([look, charge, ship, refund])])


@pytest.mark.parametrize(
    ("first", "rewinds", "all_that_ran"),
    [
        ("look", 0, ["look", "look", "refund"]),
        ("look", 1, ["look", "look", "refund"]),
        ("charge", 0, ["charge"]),  # no credit outlives a cancel
        ("charge", 1, ["charge", "refund"]),
        ("charge", 2, ["charge", "refund"]),
        ("ship", 0, ["ship"]),
        ("ship", 1, ["ship"]),
    ],
)
def test_the_same_script_after_a_cancel(first, rewinds, all_that_ran):
    with Conversation(agent := shop(first, ran := [])) as chat:
        for _ in range(max(rewinds, 1)):
            chat.send_message("Refund it.").unwrap()
            chat.cancel().unwrap()
            if rewinds:
                chat.rewind().unwrap()
        reply = chat.send_message("Do refund it.").unwrap()
        if "refund" in all_that_ran:
            chat.approve(reply.pending[0].id).unwrap()
        else:
            assert "the same call has its outcome unknown" in reply.content
        assert ran == all_that_ran
        assert_promises(chat.events())
        assert_replays(chat.events(), agent)


@pytest.mark.parametrize(("first", "in_trial"), [("look", ["look", "refund"]), ("charge", [])])
def test_a_case_that_starts_while_a_script_awaits_approval(first, in_trial):
    with Conversation(shop(first, [])) as chat:
        chat.send_message("Refund it.").unwrap()
        case = Case("again", "Do refund it.", start=chat.events(), approve=lambda call: True)
    evaluate(shop(first, ran := []), [case], [lambda trial: True], real_tools="all")
    assert ran == in_trial
