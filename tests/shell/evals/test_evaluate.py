"""`evaluate`: trials, their tools, their scores, and runs that stop and go on."""

import asyncio
import dataclasses
import json
import math
from decimal import Decimal

import pytest

from turnfold import (
    Agent,
    Block,
    Conversation,
    Deferred,
    Guard,
    LoopError,
    Price,
    ToolContext,
    ToolResult,
    Worker,
    memory_tools,
    tool,
)
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import Fault, Message, Problem, Response, Text, ToolSpec, Usage
from turnfold.evals import Case, Report, aevaluate, evaluate, judge
from turnfold.testing import ScriptedModel, call

DOWN = Fault(Problem("model_error", "the provider is down"))
PRICES = {"scripted": Price(1_000_000, 0)}


def refund(order: int, note: str = "none") -> str:
    """Refund an order."""
    raise SystemExit("the real tool ran")


def calling(*calls, answer="Done."):
    """A model that makes these calls, and then answers."""
    return ScriptedModel(lambda it: answer if it.messages[-1].tool_result else list(calls))


def saying(text="Hello."):
    return ScriptedModel(lambda request: text)


def costing_a_dollar(text="Hello."):
    return ScriptedModel(lambda _: Response(Message("assistant", (Text(text),)), usage=Usage(1, 0)))


def shop(model, **options):
    return Agent(model, name="shop", **options)


def passes(trial):
    return True


def cases(count, **options):
    return [Case(f"case {number}", f"Message {number}", **options) for number in range(count)]


def only_trial(agent, case=None, checks=(passes,), **options):
    (trial,) = evaluate(agent, [case or Case("one", "Go.")], checks, **options).trials
    return trial


def test_each_trial_has_its_own_deps_and_scores_its_lowest_check():
    def refund(order: int, context: ToolContext[list]) -> str:
        context.deps.append(order)
        return "refunded"

    def refunded(trial):
        return trial.deps == [trial.case.expected]

    async def is_polite(trial):
        return 0.5 if trial.case.id == "curt" else 1

    given = [
        Case(id, "Refund 7", expected=n, deps=list)
        for id, n in {"ok": 7, "no": 8, "curt": 7}.items()
    ]
    agent = shop(calling(call("refund", order=7)), tools=[refund])
    report = evaluate(agent, given, [refunded, is_polite], trials=2, real_tools="all")
    assert [(it.case.id, it.score) for it in report.trials[::2]] == [
        ("ok", 1),
        ("no", 0),
        ("curt", 0.5),
    ]
    assert (report.score, report.pass_k(2), report.unscored) == (0.5, 1 / 3, 0)
    trial = report.trials[0]
    assert trial.reply.content == trial.messages[-1].text == "Done."
    assert [(it.name, it.arguments, it.status, it.result) for it in trial.calls] == [
        ("refund", {"order": 7}, "done", "refunded")
    ]
    assert [line.split()[0] for line in str(report).splitlines()] == [
        "CASE",
        "no",
        "curt",
        "ok",
        "score",
    ]


def test_a_tool_of_which_nothing_is_said_raises_at_any_depth_before_any_model_call():
    model = saying()
    clerk = Agent(model, name="clerk", tools=[tool(refund, name="pay")])
    billing = Agent(model, name="billing", tools=[tool(refund, name="bill"), clerk.as_tool()])
    agent = shop(model, tools=[refund], transfers=[billing])
    played = Case("played", Agent(model, tools=[tool(refund, name="peek")]))
    with pytest.raises(ValueError, match=r"of bill, pay, peek: .*no tool is named pai"):
        evaluate(agent, [played], [passes], stubs={"refund": lambda: 1, "pai": lambda: 1})
    assert model.requests == []


def test_a_stub_runs_inside_a_subagent_after_a_transfer():
    clerk = Agent(calling(call("refund", order=1)), name="clerk", tools=[refund])
    asks = ScriptedModel([call("clerk", task="Pay."), "Paid."])
    billing = Agent(asks, name="billing", tools=[clerk.as_tool()])
    agent = shop(calling(call("transfer_to_billing")), transfers=[billing])
    trial = only_trial(agent, stubs={"refund": lambda order: f"stubbed {order}"})
    assert [(it.agent, it.name) for it in trial.calls] == [
        *(("shop", "transfer_to_billing"), ("billing", "clerk"), ("clerk", "refund"))
    ]
    assert trial.calls[-1].result == "stubbed 1" and trial.score == 1


def test_a_whole_subagent_can_be_stubbed():
    clerk = Agent(model := saying(), name="clerk", tools=[refund])
    agent = shop(calling(call("clerk", task="Pay.")), tools=[clerk.as_tool()])
    trial = only_trial(agent, stubs={"clerk": lambda task: task.upper()})
    assert trial.calls[0].result == "PAY." and model.requests == []


def test_a_stub_keeps_the_schema_and_gets_what_the_function_would():
    @dataclasses.dataclass
    class Box:
        width: int

    def ship(box: Box, speed: str = "slow") -> str:
        raise SystemExit

    async def stub(box, speed, context):
        return f"{box!r} {speed} {context.deps}".replace(Box.__qualname__, "Box")

    model = calling(call("ship", box={"width": "3"}), call("ship", box=5))
    agent = shop(model, tools=[ship])
    good, bad = only_trial(
        agent, Case("one", "Go.", deps=lambda: "deps"), stubs={"ship": stub}
    ).calls
    assert good.result == "Box(width=3) slow deps" and "Invalid arguments" in bad.result
    Conversation(shop(real := saying(), tools=[ship])).send_message("Hi").unwrap()
    assert model.requests[0].tools == real.requests[0].tools


def test_a_tool_object_of_ones_own_is_stubbed_too():
    class Own:
        spec, timeout = ToolSpec("own", guarded=True), None

        async def screen(self, call):
            return True

        async def run(self, call, context):
            raise SystemExit

    agent = shop(calling(call("own", any=1)), tools=[Own()])
    case = Case("one", "Go.", approve=lambda call: True)
    assert (
        only_trial(agent, case, stubs={"own": lambda **given: given}).calls[0].result == '{"any":1}'
    )


@pytest.mark.parametrize(
    ("approve", "statuses"),
    [
        (None, ["done", "denied", "denied"]),
        (lambda it: it.arguments["order"] == 8, ["done", "done", "denied"]),
    ],
)
def test_a_stub_keeps_the_approval_rule_and_the_case_decides(approve, statuses):
    ruled = tool(refund, needs_approval=lambda it: it.arguments["order"] > 7)
    agent = shop(calling(*(call("refund", order=it) for it in (7, 8, 9))), tools=[ruled])
    trial = only_trial(agent, Case("one", "Go.", approve=approve), stubs={"refund": lambda: "ok"})
    assert [it.status for it in trial.calls] == statuses and trial.reply.status == "done"


def test_a_background_call_ends_before_the_checks():
    async def slowly():
        await asyncio.sleep(0.05)
        return "exported"

    model = ScriptedModel([call("refund", order=1), "Started.", "It is ready."])
    trial = only_trial(shop(model, tools=[tool(refund, background=True)]), stubs={"refund": slowly})
    assert trial.reply.content == "It is ready." and trial.calls[0].result == "exported"


def test_memory_is_the_trials_own_whatever_store_the_tools_were_given():
    users_own, results = MemoryStore(), MemoryStore()
    steps = [
        call("recall_facts"),
        call("remember_fact", text="Likes tea."),
        call("recall_facts"),
        "Ok.",
    ]
    model = ScriptedModel(lambda request: steps[len(request.messages) // 2])
    tools = [tool(it, timeout=5) for it in memory_tools(store=users_own, user_id="ann")]
    report = evaluate(
        shop(model, tools=tools), cases(1), [passes], trials=2, store=results, concurrency=1
    )
    for trial in report.trials:
        assert trial.calls[0].result == "No facts found." and "Likes tea." in trial.calls[2].result
    assert not asyncio.run(users_own.memory.recall("", conversation_id="", user_id="ann"))


def test_a_list_of_messages_is_sent_in_order():
    model = ScriptedModel(lambda request: request.messages[-1].text.upper())
    trial = only_trial(shop(model), Case("two", ["one", "two"]))
    assert [it.text for it in trial.messages] == ["one", "ONE", "two", "TWO"]


def test_a_played_user_speaks_first_sees_only_what_was_said_and_hangs_up():
    user = ScriptedModel(["Refund 7, please.", call("hang_up")])
    agent = shop(calling(call("refund", order=7)), instructions="SECRET RULES", tools=[refund])
    case = Case("played", Agent(user, name="customer", instructions="You are cross."))
    trial = only_trial(agent, case, stubs={"refund": lambda: "SECRET RESULT"})
    assert trial.messages[0].text == "Refund 7, please." and trial.score == 1
    assert user.requests[1].messages[-1].text == "Done." and "SECRET" not in repr(user.requests)


@pytest.mark.parametrize(
    ("script", "score", "sent"),
    [(lambda _: "More.", 1, 3), ([call("hang_up")], None, 0), (["Hi.", DOWN], None, 1)],
    ids=["never stops", "says nothing", "fails"],
)
def test_a_played_user_is_bounded_and_its_faults_are_not_the_agents(script, score, sent):
    trial = only_trial(
        shop(model := saying()), Case("it", Agent(ScriptedModel(script)), max_turns=3)
    )
    assert (trial.score, len(model.requests)) == (score, sent)


def test_a_case_goes_on_from_a_log_under_todays_agent():
    def shop_with(billing_model, instructions):
        billing = Agent(billing_model, name="billing", instructions=instructions, tools=[refund])
        return shop(calling(call("transfer_to_billing")), transfers=[billing])

    with Conversation(shop_with(saying("Which order?"), "Old."), user_id="ann") as chat:
        chat.update_state("plan", "gold").unwrap()
        chat.send_message("A refund!").unwrap()
        start = chat.events()
    today = calling(call("refund", order=7))
    trial = only_trial(
        shop_with(today, "New."), Case("bad", "7", start=start), stubs={"refund": lambda: 1}
    )
    request = today.requests[0]
    assert request.system.startswith("New.") and "gold" in request.system
    assert [it.text for it in request.messages if it.text] == ["A refund!", "Which order?", "7"]
    assert [it.name for it in trial.calls] == ["refund"]


def raising(trial):
    raise KeyError("oops")


def asserting(trial):
    assert trial.reply.content == "Bye.", "it was rude"


@pytest.mark.parametrize(
    ("agent", "options", "check", "score", "why"),
    [
        (shop(calling(call("nothing"), answer=call("nothing"))), {}, passes, 0, "max_iterations"),
        (shop(saying(), guards=[Guard(output=lambda *_: Block("rude"))]), {}, passes, 0, "blocked"),
        (shop(saying()), {}, asserting, 0, "asserting: it was rude"),
        (shop(saying(DOWN)), {}, passes, None, "the provider is down"),
        (shop(saying()), {}, raising, None, "KeyError"),
        (shop(saying()), {"deps": lambda: 1 / 0}, passes, None, "deps raised"),
        (
            shop(calling(call("it", task="Go.")), tools=[Agent(saying(DOWN), name="it").as_tool()]),
            {},
            passes,
            None,
            "the provider is down",
        ),
    ],
)
def test_the_agents_own_fault_scores_0_and_any_other_is_unscored(agent, options, check, score, why):
    report = evaluate(agent, cases(1, **options), [check])
    assert report.trials[0].score == score and why in str(report)
    assert report.unscored == (score is None) == math.isnan(report.score)


def test_a_judge_sees_the_calls_and_keeps_its_reason():
    verdict = json.dumps({"reason": "It never said sorry.", "passed": False})
    judging = costing_a_dollar(verdict)
    agent = shop(calling(call("refund", order=7)), tools=[refund], prices={"scripted": Price(0, 0)})
    trial = only_trial(
        agent, checks=[judge(judging, "It apologises.")], stubs={"refund": lambda: "paid"}
    )
    assert trial.score == 0 and list(trial.reasons.values()) == ["It never said sorry."]
    (request,) = judging.requests
    assert "It apologises." in request.system
    assert {"result of refund": "paid"} in json.loads(request.messages[0].text)["transcript"]
    assert only_trial(shop(saying()), checks=[judge(saying("Dunno."), "It is kind.")]).score is None


def test_max_cost_counts_every_model_and_leaves_the_rest_unscored():
    user, judging = costing_a_dollar(), costing_a_dollar('{"reason": "", "passed": true}')
    given = [Case(str(number), Agent(user), max_turns=1) for number in range(5)]
    agent = shop(costing_a_dollar(), prices=PRICES)
    report = evaluate(agent, given, [judge(judging, "Kind.")], max_cost=7, concurrency=1)
    assert [it.score for it in report.trials] == [1, 1, None, None, None]
    assert report.cost == Decimal(7) and [it.cost for it in report.trials[:3]] == [3, 3, 1]
    assert all("max_cost" in it.problem for it in report.trials[2:])


def returns_text(trial) -> str: ...


@pytest.mark.parametrize(
    ("given", "checks", "options", "complaint"),
    [
        (cases(1) * 2, [passes], {}, "two cases have the id 'case 0'"),
        ([], [passes], {}, "at least one case"),
        ([Case("mute", [])], [passes], {}, "has no message"),
        (["Hi"], [passes], {}, "list of Case"),
        (cases(1, start="log.jsonl"), [passes], {}, "must be a list of events"),
        (cases(1), [], {}, "at least one check"),
        (cases(1), passes, {}, "checks is a list"),
        (cases(1), [lambda: True], {}, "must take one argument"),
        (cases(1), [returns_text], {}, "annotated to return str"),
        (cases(1), [passes], {"trials": 0}, "trials must be"),
        (cases(1), [passes], {"max_cost": 1}, "needs the price of scripted"),
        (cases(1), [passes], {"real_tools": "refund"}, "a list of names"),
        (cases(1), [passes], {"stubs": {"refnud": lambda: 1}}, "no tool has that name"),
        (cases(1), [passes], {"stubs": {refund: lambda: 1}}, "name, as text"),
        (cases(1), [passes], {"stubs": {"refund": "ok"}}, "to a function"),
        (cases(1), [passes], {"stubs": {"refund": lambda id: 1}}, "arguments are: order, note"),
    ],
)
def test_a_mistake_raises_before_any_model_is_called(given, checks, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        evaluate(
            shop(model := saying(), tools=[refund]),
            given,
            checks,
            **{"real_tools": "all", **options},
        )
    assert model.requests == []


@pytest.mark.parametrize("value", [None, "yes", 1.5, -1, math.nan, [True]])
def test_a_check_that_gives_no_score_stops_the_run_at_once(value):
    with pytest.raises(TypeError, match="a bool, or a number from 0 to 1"):
        evaluate(shop(model := saying()), cases(50), [lambda trial: value], concurrency=2)
    assert len(model.requests) <= 2


def test_trials_run_side_by_side_up_to_the_concurrency():
    at_work, most = set(), []

    async def reply(request):
        at_work.add(request.messages[0].text)
        await asyncio.sleep(0.02)
        most.append(len(at_work))
        at_work.remove(request.messages[0].text)
        return "Hello."

    evaluate(shop(ScriptedModel(reply)), cases(12), [passes], concurrency=4)
    assert max(most) == 4


def test_a_named_run_keeps_its_scores_and_starts_the_rest_afresh(tmp_path):
    def run(reply, **changes):
        model = ScriptedModel(reply)
        given = {"agent": shop(model), "cases": cases(3), "checks": [passes], **changes}
        return evaluate(**given, store=tmp_path / "evals.db", name="monday"), len(model.requests)

    first, _ = run(lambda request: DOWN if "1" in request.messages[0].text else "First.")
    second, asked = run(lambda request: f"Second, after {len(request.messages)}.")
    assert (first.unscored, second.unscored, asked) == (1, 0, 1)
    assert [it.reply.content for it in second.trials] == ["First.", "Second, after 1.", "First."]
    assert second.trials[0].events == first.trials[0].events
    assert run(lambda request: "Third.", trials=2)[1] == 3
    changes = {
        "agent": shop(saying(), instructions="New."),
        "cases": [Case("other", "Hi")],
        "checks": [asserting],
    }
    for part, change in changes.items():
        with pytest.raises(ValueError, match=f"'monday', and its {part} differed"):
            run(lambda request: "Never.", **{part: change})


def test_a_run_that_is_cancelled_goes_on_and_no_worker_takes_its_trials():
    store = MemoryStore()

    async def scenario():
        is_stuck = asyncio.Event()

        async def hang(request):
            if "0" not in request.messages[0].text:
                is_stuck.set()
                await asyncio.Event().wait()
            return "First."

        def run(model):
            return aevaluate(shop(model), cases(3), [passes], store=store, name="it", concurrency=1)

        async with Worker(shop(workers := saying()), store=store):
            task = asyncio.create_task(run(ScriptedModel(hang)))
            await is_stuck.wait()
            with pytest.raises(LoopError, match="under way"):
                await run(saying())
            assert not await store.find_work(2**50, limit=9)
            task.cancel()
            await asyncio.wait([task])
            return await run(saying("Later.")), workers

    report, workers = asyncio.run(scenario())
    assert [it.reply.content for it in report.trials] == ["First.", "Later.", "Later."]
    assert workers.requests == []


def test_a_trial_that_waits_is_checked_as_it_stands_and_leaves_no_open_work():
    agent, store = shop(calling(call("refund", order=1)), tools=[refund]), MemoryStore()
    trial = only_trial(agent, stubs={"refund": lambda: Deferred(timeout=9)}, store=store)
    assert (trial.reply.status, trial.calls[0].status) == ("waiting", "waiting")
    assert [it.status for it in asyncio.run(store.list_logs())] == ["ended"]


def test_a_report_comes_back_from_its_file(tmp_path):
    agent = shop(calling(call("refund", order=7)), tools=[refund], prices=PRICES)
    report = evaluate(agent, cases(2), [asserting], stubs={"refund": lambda: ToolResult("", "Zoë")})
    report.save(path := tmp_path / "report.json")
    path.write_text(
        json.dumps(json.loads(path.read_bytes()), indent=2, ensure_ascii=False), "utf-16"
    )
    loaded = Report.load(path)
    assert str(loaded) == str(report) and loaded.cost == report.cost > 0
    for kept in ("events", "calls", "scores", "reasons"):
        assert getattr(loaded.trials[1], kept) == getattr(report.trials[1], kept)


def test_a_comparison_names_a_check_that_only_one_side_had():
    def is_polite(trial):
        return True

    agent = Agent(ScriptedModel(lambda _: "Hello."), name="shop")
    one, both = (evaluate(agent, cases(1), it) for it in ([passes], [passes, is_polite]))
    assert "only one side was scored by 'is_polite'" in str(both.against(one))
    assert "only one side" not in str(one.against(one))
