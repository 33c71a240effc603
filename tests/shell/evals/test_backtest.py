"""`backtest`: today's agent at each recorded step."""

import pytest

from support.agents import user
from support.recordings import GOLDEN, PNG, model_calls
from turnfold import (
    Agent,
    Block,
    Conversation,
    Guard,
    Image,
    LoopError,
    Price,
    Replace,
    tool,
    workflow,
    write_log,
)
from turnfold.core import Fault, ModelSpec, Problem
from turnfold.evals import Report, backtest
from turnfold.testing import ScriptedModel, call

ran = []


def refund(order: int, amount: float = 10) -> str:
    ran.append(order)
    return "refunded"


def shop(script, tools=(refund,), **options):
    return Agent(ScriptedModel(script), tools=tools, **{"name": "shop", **options})


def record(agent, message="Refund.", decide=None):
    with Conversation(agent) as chat:
        reply = chat.send_message(message).unwrap()
        while reply.pending:
            reply = decide(chat, reply.pending[0]).unwrap()
        ran.clear()
        return chat.events()


def making(*calls):
    """Answers the user with these calls, or with text if there are none; and a result with text."""
    return lambda request: (
        "Other words." if request.messages[-1].tool_result else list(calls) or "No."
    )


ONE, TWO = call("refund", order=1), call("refund", order=2)


@pytest.mark.parametrize(
    ("now", "score"),
    [
        ([TWO, ONE], 1),
        ([call("refund", order=1.0, amount=10), TWO], 1),
        ([ONE], 0.5),
        ([ONE, ONE], 0.5),
        ([ONE, TWO, TWO], 0.5),
        ([ONE, call("other", order=2)], 0.5),
        ([], 0.5),
    ],
)
def test_a_step_agrees_if_it_makes_the_same_calls_and_no_tool_runs(now, score):
    log = record(shop([[ONE, TWO], "Done."]))
    report = backtest(shop(making(*now)), [log])
    assert report.score == score and ran == []
    for change in report.changes:
        assert (change.log, change.seq) == ("0", model_calls(log)[0])
        assert (len(change.recorded.tool_calls), len(change.now.tool_calls)) == (2, len(now))
    assert len(report.changes) == (score < 1)


def test_it_asks_with_the_recorded_history_under_todays_model_instructions_and_tools():
    log = record(shop([ONE, "Done."], instructions=lambda context: "Old."))
    model = ScriptedModel(making(ONE))
    model.spec = ModelSpec("scripted", "newer")
    today = Agent(
        model, name="renamed", instructions=lambda it: it.deps, tools=[tool(refund, name="repay")]
    )
    backtest(today, [log], deps="New.", concurrency=1)
    request = model.requests[1]
    assert (request.model.name, request.system, request.tools[0].name) == ("newer", "New.", "repay")
    assert request.messages[-1].tool_result.content == "refunded"


@pytest.mark.parametrize(
    ("denied", "now", "agrees"),
    [
        ([2], [call("refund", order=1, amount=5)], True),
        ([2], [ONE], False),
        ([2], [call("refund", order=1, amount=5), TWO], False),
        ([1, 2], [], True),
        ([1, 2], [call("refund", order=3)], True),
        ([1, 2], [TWO], False),
    ],
)
def test_an_edit_is_the_reference_and_a_denied_call_is_left_out(denied, now, agrees):
    def decide(chat, pending):
        if pending.arguments["order"] in denied:
            return chat.deny(pending.id)
        return chat.approve(pending.id, arguments={"order": 1, "amount": 5})

    log = record(shop([[ONE, TWO], "Done."], [tool(refund, needs_approval=True)]), decide=decide)
    assert (backtest(shop(making(*now)), [log]).changes == []) == agrees


def test_each_reply_of_an_imported_transcript_is_a_step():
    with (
        Conversation(shop([ONE, "Done.", "You are welcome."])) as old,
        Conversation(shop([])) as chat,
    ):
        for message in ("Refund.", "Thanks."):
            old.send_message(message).unwrap()
        chat.import_conversation(old.export_conversation()).unwrap()
        report = backtest(today := shop(making(ONE)), [chat.events()], concurrency=1)
    assert [len(it.messages) for it in today.model.requests] == [1, 3, 5]
    assert (
        report.score == pytest.approx(2 / 3)
        and report.changes[0].recorded.text == "You are welcome."
    )


def test_a_history_that_todays_guards_have_not_seen_is_put_to_them():
    log = record(shop(["Noted."]), "My card is 4111.")
    today = shop(making(), guards=[Guard(input=lambda text, _: Replace(text.replace("4111", "*")))])
    assert backtest(today, [log]).score == 1
    assert today.model.requests[0].messages[0].text == "My card is *."


def test_a_subagents_steps_are_asked_of_todays_subagent_if_there_is_one():
    def with_clerk(script, clerks):
        return shop(script, [shop(clerks, name="clerk").as_tool()])

    asks = call("clerk", task="Pay.")
    log = record(with_clerk([asks, "Done."], [ONE, "Paid."]))
    (change,) = backtest(with_clerk(making(asks), making(TWO)), [log]).changes
    assert change.now.tool_calls[0].arguments == {"order": 2}
    assert backtest(shop(making()), [log]).score == 0.5


def test_a_fault_is_retried_and_one_that_lasts_leaves_the_trial_unscored():
    log, busy = record(shop(["Hello."])), Fault(Problem("model_error", "busy"), "transient", 0)
    assert backtest(shop([busy, "Hi."]), [log]).score == 1
    assert backtest(Agent([ScriptedModel([]), ScriptedModel(["Hi."])]), [log]).score == 1
    assert "unscored: model_error: busy" in str(backtest(shop(lambda request: busy), [log]))
    assert backtest(shop([], instructions=lambda context: 1 / 0), [log]).unscored == 1


def test_what_a_model_refuses_is_left_out():
    log = record(shop(["A cat."]), ["What is it?", Image(PNG)])
    no_images = Fault(Problem("model_error", "no images"), "rejected", about="request")
    assert backtest(today := shop([no_images, "No idea."]), [log]).score == 1
    assert [Image(PNG) in it.messages[0].parts for it in today.model.requests] == [True, False]


def test_max_cost_stops_it_and_a_log_with_no_step_is_unscored():
    logs = [record(shop(["Hello."]))] * 3
    today = shop(making(), prices={"scripted": Price(1_000_000, 0)})
    report = backtest(today, logs, max_cost=1, concurrency=1)
    assert [it.score for it in report.trials] == [1, None, None] and len(today.model.requests) == 1
    assert backtest(today, [logs[0][:3]]).unscored == 1


@pytest.mark.parametrize("path", sorted(GOLDEN.rglob("*.jsonl")), ids=lambda it: it.name)
def test_every_stored_log_can_be_backtested(path):
    report = backtest(today := shop(making()), [path], trials=2)
    assert [it.case.id for it in report.trials] == [str(path)] * 2
    assert report.unscored == (0 if today.model.requests else 2)


def test_a_bad_log_raises_before_any_model_is_called(tmp_path):
    log, today = record(shop(["Hello."])), shop(making())
    write_log(log, good := tmp_path / "a.jsonl")
    (bad := tmp_path / "b.jsonl").write_text("nonsense\n")
    for logs, complaint in [
        (iter([good, bad]), "b.jsonl"),
        ([good, good], "given twice"),
        ([log, log[1:]], "the log 1"),
        ([log, []], "no events"),
        ([log, [user("Hi")]], "import_conversation"),
        (log, "neither a path nor a list"),
        (str(good), "a list of logs"),
        ([], "at least one log"),
    ]:
        with pytest.raises((LoopError, ValueError, TypeError), match=complaint):
            backtest(today, logs)
    assert today.model.requests == []


def test_logs_are_taken_as_they_are_needed():
    log, today, taken = record(shop(["Hello."])), shop(making()), []

    def logs():
        for number in range(30):
            taken.append(number - len(today.model.requests))
            yield log

    assert len(backtest(today, logs(), concurrency=2).trials) == 30 and max(taken) <= 3


def test_only_backtests_of_the_same_logs_compare(tmp_path):
    one, other = (record(shop([ONE, "Done."])) for _ in range(2))
    backtest(shop(making(TWO)), [one]).save(tmp_path / "base.json")
    baseline = Report.load(tmp_path / "base.json")
    assert baseline.changes[0].now.tool_calls[0].arguments == {"order": 2}
    assert backtest(shop(making(ONE)), [one]).against(baseline).better == ["0"]
    with pytest.raises(ValueError, match="other logs stand at '0'"):
        backtest(shop(making(ONE)), [other]).against(baseline)


def test_a_reply_that_a_guard_blocked_is_no_step():
    with Conversation(shop(["Rude."], guards=[Guard(output=lambda *_: Block("no"))])) as chat:
        chat.send_message("Hi").failure()
        assert "no model has replied" in str(backtest(shop(making()), [chat.events()]))


def test_a_workflow_has_no_model_for_the_steps_of_another_agent():
    @workflow(tools=[])
    async def other(flow): ...

    assert "has no model for any step" in str(backtest(other, [record(shop([ONE, "Done."]))]))
