"""A workflow's steps, values and failures, in one deploy."""

import asyncio
import gc
import json
import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest
from returns.result import Failure, Result, Success

from turnfold import (
    Agent,
    AsyncConversation,
    Block,
    CallFailed,
    Conversation,
    Deferred,
    Flow,
    Guard,
    Image,
    OutcomeUnknown,
    Replace,
    ToolContext,
    tool,
    workflow,
)
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core import Fault, Problem
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call


@dataclass
class Ticket:
    order: int
    text: str


def finish(agent, message="go", **options):
    """The result of one run, whose log must keep the promises and replay."""
    with Conversation(agent, **options) as run:
        result = run.send_message(message)
        assert_promises(run.events())
        assert_replays(run.events(), agent, deps=options.get("deps"))
        return result


def test_a_run_takes_a_typed_message_and_gives_a_typed_result(shop):
    @workflow(tools=[shop.find])
    async def quote(flow: Flow[str], ticket: Ticket) -> Ticket:
        """Price a ticket."""
        order = await flow.call(shop.find, order=ticket.order)
        return Ticket(order["price"], f"{flow.deps} for {flow.user_id}")

    assert (quote.name, quote.description) == ("quote", "Price a ticket.")
    for message in (Ticket(7, "hi"), {"order": 7, "text": "hi"}, '{"order": 7, "text": "hi"}'):
        reply = finish(quote, message, deps="euros", user_id="ann").unwrap()
        assert reply.output == Ticket(70, "euros for ann")
        assert json.loads(reply.content) == {"order": 70, "text": "euros for ann"}
        assert (reply.usage.total_tokens, reply.cost) == (0, 0)
    with Conversation(quote) as run:
        refused = run.send_message({"order": "seven", "text": ""}).failure()
        assert (refused.kind, "$.order" in refused.message) == ("invalid_input", True)
        assert run.submit("no JSON").failure().kind == "invalid_input"
        assert not any(event.type == "input_queued" for event in run.events())


@pytest.mark.parametrize(
    ("returned", "content"), [("10001", "10001"), (10001, "10001"), (None, "null"), ("", "")]
)
def test_a_result_without_a_type_keeps_text_apart_from_data(returned, content):
    @workflow(tools=[])
    async def give(flow):
        return returned

    reply = finish(give).unwrap()
    assert (reply.output, reply.content) == (returned, content)


def test_each_message_is_a_run_of_its_own(shop):
    @workflow(tools=[shop.pay])
    async def paying(flow: Flow, text: str) -> str:
        return f"{text}: {await flow.call('pay', order=1)}"

    with Conversation(paying) as run:
        run.submit("a").unwrap()
        run.submit("b", when="next_step").unwrap()
        assert run.send_message("c").unwrap().content == "c: receipt 3"
        said = [it.text for it in run.get_messages() if it.role == "assistant"]
        assert said == ["a: receipt 1", "b: receipt 2", "c: receipt 3"]
        assert_promises(run.events())


PNG = Image(b"\x89PNG\r\n\x1a\n" + bytes(20))


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (str, "10001", "10001"),
        (str | int, "10001", "10001"),
        (str | int, 10001, 10001),
        (str | None, None, None),
        (str | None, "(no output)", "(no output)"),
        ("nothing", "10001", "10001"),
        ("nothing", '{"a": 1}', '{"a": 1}'),
        ("nothing", Ticket(1, "x"), {"order": 1, "text": "x"}),
        (list[Ticket], [Ticket(1, "x")], [Ticket(1, "x")]),
        (dict[int, Decimal], {1: Decimal("0.10")}, {1: Decimal("0.10")}),
        (date, date(2026, 1, 2), date(2026, 1, 2)),
        (Path, Path("a/b"), Path("a/b")),
        (bytes, b"\x00\xff", b"\x00\xff"),
        (tuple[int, ...], (1, 2), (1, 2)),
        (Result[Ticket, str], Success(Ticket(1, "x")), Ticket(1, "x")),
        (Ticket | Deferred, Ticket(1, "x"), Ticket(1, "x")),
        (Image, PNG, PNG),
        pytest.param(str, "é" * 300_000, "é" * 300_000, id="long"),
    ],
)
def test_a_value_is_whole_and_typed_and_the_same_on_a_replay(annotation, value, expected):
    def give():
        return value

    give.__annotations__ = {} if annotation == "nothing" else {"return": annotation}
    seen = []

    @workflow(tools=[give])
    async def take(flow: Flow) -> None:
        seen.append(await flow.call(give))
        await flow.wait_for("go")

    with Conversation(take) as run:
        run.send_message("go").unwrap()
        run.signal("go").unwrap()
        assert run.resume().unwrap().status == "done"
    assert seen == [expected, expected]
    assert type(seen[1]) is type(expected)


def test_pydantic_models_pass_both_ways():
    pydantic = pytest.importorskip("pydantic")

    class Parcel(pydantic.BaseModel):
        weight: int = pydantic.Field(alias="Weight")

    def double(parcel: Parcel) -> Parcel:
        return Parcel(Weight=parcel.weight * 2)

    @workflow(tools=[double])
    async def weigh(flow: Flow, parcel: Parcel) -> Parcel:
        return await flow.call(double, parcel=await flow.call(double, parcel=parcel))

    assert finish(weigh, Parcel(Weight=1)).unwrap().output == Parcel(Weight=4)


def raises() -> str:
    raise ValueError("no stock")


def refuses() -> Result[int, str]:
    return Failure("no stock")


def loses_touch() -> str:
    raise OutcomeUnknown("the line went dead")


@tool(repeatable=True, timeout=0.01)
async def hangs() -> str:
    await asyncio.sleep(60)


def ill_typed() -> int:
    return "seven"


def unwritable():
    return object()


def huge() -> str:
    return "x" * 10_000_001


def secret() -> str:
    return "4111"


def forbidden() -> str:
    raise AssertionError("it ran")


@tool(enabled=lambda context: False)
def disabled() -> str:
    raise AssertionError("it ran")


def needs_order(order: int) -> str:
    raise AssertionError("it ran")


GUARD = Guard(
    call=lambda call, _: Block("not here") if call.name == "forbidden" else None,
    result=lambda text, _: Block("a card") if "4111" in text else None,
)


@pytest.mark.parametrize(
    ("function", "status", "words"),
    [
        (raises, "failed", "no stock"),
        (refuses, "failed", "no stock"),
        (loses_touch, "unknown", "the line went dead"),
        (hangs, "unknown", "timed out"),
        (ill_typed, "unknown", "Expected `int`"),
        (unwritable, "unknown", "lost"),
        (huge, "unknown", "over 10 MB"),
        (secret, "unknown", "a card"),
        (forbidden, "not_run", "not here"),
        (disabled, "not_run", "disabled"),
        (needs_order, "not_run", "`order`: required"),
    ],
    ids=lambda it: getattr(it, "__name__", ""),
)
def test_a_call_without_a_value_says_what_became_of_it(function, status, words):
    @workflow(tools=[function], guards=[GUARD])
    async def trying(flow: Flow) -> list[str]:
        try:
            await flow.call(function)
        except CallFailed as failure:
            return [failure.status, failure.message]

    found, message = finish(trying).unwrap().output
    assert found == status
    assert words in message


def test_a_call_whose_outcome_is_unknown_is_not_made_again():
    attempts = []

    def charge() -> None:
        attempts.append(1)
        raise OutcomeUnknown("the line went dead")

    @workflow(tools=[charge])
    async def retrying(flow: Flow) -> list[str]:
        statuses = []
        for _ in range(2):
            try:
                await flow.call(charge)
            except CallFailed as failure:
                statuses.append(failure.status)
        return statuses

    assert (finish(retrying).unwrap().output, attempts) == (["unknown", "not_run"], [1])


def test_approvals_edits_denials_and_deferred_results(shop, place):
    def credit() -> Ticket | Deferred:
        return Deferred()

    @workflow(tools=[shop.refund, credit])
    async def careful(flow: Flow) -> list:
        found = [await flow.call(shop.refund, order=1, amount=70)]
        try:
            await flow.call(shop.refund, order=2)
        except CallFailed as failure:
            found.append(failure.status)
        return [*found, (await flow.call(credit)).order]

    def step(action):
        with Conversation(careful, **place) as run:
            return action(run).unwrap()

    (first,) = step(lambda run: run.send_message("go")).pending
    (second,) = step(
        lambda run: run.approve(first.id, arguments={"order": 1, "amount": 15})
    ).pending
    (third,) = step(lambda run: run.deny(second.id)).deferred
    assert step(lambda run: run.resolve(third.id, Ticket(5, ""))).output == [
        "receipt 1",
        "denied",
        5,
    ]
    assert shop.refunds == [(1, 15)]


def test_a_subagent_sees_only_its_task_and_gives_its_output(shop):
    model = ScriptedModel([call("refund", order=3), 'So: ```{"order": 3, "text": "paid"}```'])
    clerk = Agent(model, name="clerk", tools=[shop.refund], output_type=Ticket)
    writer = Agent(ScriptedModel(["10001"]), name="writer")

    @workflow(tools=[shop.find, clerk, writer])
    async def asking(flow: Flow, text: str) -> list:
        await flow.call(shop.find, order=1)
        ticket = await flow.ask(clerk, "Refund order 3")
        return [ticket.text, await flow.ask(writer, ticket)]

    with Conversation(asking) as run:
        (pending,) = run.send_message("private words").unwrap().pending
        reply = run.approve(pending.id).unwrap()
        assert_promises(run.events())
        assert_replays(run.events(), asking)
    assert (reply.output, shop.refunds) == (["paid", "10001"], [(3, 10)])
    assert reply.usage.total_tokens > 0
    assert [message.text for message in model.requests[0].messages] == ["Refund order 3"]


def test_a_run_goes_on_inside_a_subagent_whose_provider_was_down(shop):
    down = Fault(Problem("model_error", "503"), "transient")
    model = ScriptedModel([call("pay", order=1), down, "Paid."])
    clerk = Agent(model, name="clerk", tools=[shop.pay], max_retries=0)

    @workflow(tools=[clerk])
    async def asking(flow: Flow) -> str:
        return await flow.ask(clerk, "Pay")

    with Conversation(asking) as run:
        assert run.send_message("go").failure().kind == "model_error"
        assert run.resume().unwrap().content == "Paid."
        assert_promises(run.events())
    assert shop.refunds == [(1, 10)]


def test_a_branch_that_waits_holds_up_no_other(shop):
    alone = tool(shop.note, name="alone", exclusive=True)

    async def branch(flow, order):
        await flow.call(shop.find, order=order)
        await flow.call(shop.refund if order < 20 else shop.pay, order=order)
        await flow.call(alone, text=str(order))
        return order

    @workflow(tools=[shop.find, shop.refund, shop.pay, alone])
    async def many(flow: Flow) -> list[int]:
        assert await flow.gather() == []
        return await flow.gather(*(branch(flow, order) for order in range(40)))

    with Conversation(many) as run:
        reply = run.send_message("go").unwrap()
        assert (len(reply.pending), len(shop.notes)) == (20, 20)
        for pending in reversed(reply.pending):
            reply = run.approve(pending.id).unwrap()
        assert_promises(run.events())
        assert_replays(run.events(), many)
    assert reply.output == list(range(40))
    assert sorted(order for order, _ in shop.refunds) == list(range(40))


def test_outcomes_arrive_in_the_order_of_the_log_on_every_replay(shop):
    orders = []

    @workflow(tools=[shop.refund])
    async def racing(flow: Flow) -> None:
        finished = []

        async def branch(order):
            await flow.call(shop.refund, order=order)
            finished.append((order, flow.now()))

        await flow.gather(*map(branch, range(3)))
        orders.append(finished)
        await flow.wait_for("end")

    with Conversation(racing) as run:
        pending = run.send_message("go").unwrap().pending
        for index in (2, 0, 1):
            run.approve(pending[index].id).unwrap()
        run.signal("end").unwrap()
        run.resume().unwrap()
        times = [event.at for event in run.events() if event.type == "tool_finished"][:3]
    assert orders[0] == orders[1]
    assert [order for order, _ in orders[0]] == [2, 0, 1]
    assert [round(at.timestamp() * 1000) for _, at in orders[0]] == times
    assert orders[0][0][1].tzinfo is UTC


def test_every_branch_ends_before_the_first_exception_is_raised(shop):
    @workflow(tools=[raises, shop.refund])
    async def both(flow: Flow) -> str:
        try:
            await flow.gather(flow.call(raises), flow.call(shop.refund, order=1))
        except CallFailed as failure:
            return f"{failure.status} after {len(shop.refunds)}"

    with Conversation(both) as run:
        (pending,) = run.send_message("go").unwrap().pending
        assert run.approve(pending.id).unwrap().content == "failed after 1"


def test_the_state_reads_the_same_on_a_replay(shop):
    seen = []

    @workflow(tools=[shop.pay])
    async def reading(flow: Flow) -> None:
        before = flow.state
        await flow.call(shop.pay, order=1)
        after = flow.state
        await flow.wait_for("go")
        seen.append([before, after, flow.state])

    with Conversation(reading) as run:
        run.send_message("go").unwrap()
        run.update_state("paid", None).unwrap()
        run.signal("go").unwrap()
        run.resume().unwrap()
    assert seen == [[{}, {"paid": {"1": 10}}, {"paid": None}]]


def test_a_finally_block_runs_its_steps_once_and_only_at_the_end(shop):
    @workflow(tools=[shop.refund, shop.note])
    async def tidy(flow: Flow) -> None:
        try:
            await flow.call(shop.refund, order=1)
        finally:
            await flow.call(shop.note, text="tidied")

    with Conversation(tidy) as run:
        (pending,) = run.send_message("go").unwrap().pending
        assert shop.notes == []
        run.approve(pending.id).unwrap()
    assert shop.notes == ["tidied"]


async def with_timeout(flow):
    async with asyncio.timeout(0.01):
        await flow.sleep(1)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "foreign",
    [
        lambda flow: asyncio.sleep(60),
        lambda flow: asyncio.sleep(0),
        lambda flow: asyncio.to_thread(forbidden),
        lambda flow: asyncio.gather(flow.sleep(1)),
        lambda flow: asyncio.wait_for(flow.sleep(1), 1),
        lambda flow: flow.gather(flow.wait_for("never"), asyncio.sleep(60)),
        with_timeout,
    ],
)
def test_a_foreign_await_fails_at_once_and_names_what_to_use(foreign):
    @workflow(tools=[])
    async def bad(flow: Flow) -> None:
        await foreign(flow)

    async def main():
        async with AsyncConversation(bad) as run:
            return (await run.send_message("go")).failure()

    error = asyncio.run(main())
    assert (error.kind, "flow.sleep" in error.message) == ("program_error", True)
    del error
    gc.collect()  # or a later test would be warned of the coroutine that was never awaited


STRANGER = Agent(ScriptedModel([]), name="stranger")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda flow: flow.call(raises), "raises is not one of this workflow's tools"),
        (lambda flow: flow.call("flow_sleep", seconds=1), "not one of this workflow's tools"),
        (lambda flow: flow.ask(STRANGER, "hi"), "stranger is not one of this workflow's agents"),
        (lambda flow: flow.call(STRANGER), "use flow.ask"),
        (lambda flow: flow.call(7), "a tool or its name"),
        (lambda flow: flow.call(needs_order, order=object()), "object has no JSON form"),
        (lambda flow: flow.call(needs_order, order=float("nan")), "cannot be sent"),
        (lambda flow: flow.call(needs_order, ordre=1), "`ordre`: unknown argument"),
        (lambda flow: flow.sleep("1"), "number of seconds"),
        (lambda flow: flow.wait_for(""), "a signal's name"),
        (lambda flow: flow.gather([]), "not list"),
        (lambda flow: flow.sleep(0), "its result cannot be stored"),
        (lambda flow: exit(), "SystemExit"),
    ],
)
def test_a_mistake_is_a_program_error_that_names_it(mistake, words, caplog):
    @workflow(tools=[needs_order])
    async def bad(flow: Flow) -> int:
        return await mistake(flow)

    error = finish(bad).failure()
    assert error.kind == "program_error"
    assert words in error.message
    assert caplog.records[-1].exc_info


def test_what_cannot_be_a_workflow_is_refused_where_it_is_written():
    async def too_many(flow, one, other): ...

    async def no_json(flow, argument: Exception): ...

    for function, words in [
        (lambda flow: None, "async def"),
        (too_many, "takes a Flow, and then the message"),
        (no_json, "cannot take 'argument'"),
    ]:
        with pytest.raises(TypeError, match=words):
            workflow(tools=[])(function)
    with pytest.raises(ValueError, match="give each agent a name"):
        workflow(tools=[Agent(ScriptedModel([])), Agent(ScriptedModel([]))])


def test_guards_see_the_message_and_the_result_and_hide_an_exceptions_words():
    hide = lambda text, _: Replace(text.replace("4111", "****"))  # noqa: E731

    @workflow(tools=[], guards=[Guard(input=hide, output=hide, result=hide)])
    async def echo(flow: Flow, text: str) -> str:
        if text == "raise":
            raise ValueError("4111")
        return f"{text} 4111"

    assert finish(echo, "4111").unwrap().output == "**** ****"
    assert finish(echo, "raise").failure().message == "echo raised ValueError"


def test_a_run_past_its_limit_of_calls_fails_and_goes_on_when_resumed(shop):
    @workflow(tools=[shop.pay], max_tool_calls=30)
    async def looping(flow: Flow) -> None:
        for order in range(40):
            await flow.call(shop.pay, order=order)

    with Conversation(looping) as run:
        assert run.send_message("go").failure().kind == "budget_exceeded"
        assert len(shop.refunds) == 30
        assert run.resume().unwrap().status == "done"
        assert_promises(run.events())
    assert [order for order, _ in shop.refunds] == list(range(40))


def test_a_step_is_one_append_and_the_function_starts_once(shop):
    class Counting(MemoryStore):
        appends = 0

        async def append(self, id, events):
            self.appends += 1
            return await super().append(id, events)

    starts = []

    @workflow(tools=[shop.pay])
    async def looping(flow: Flow, count: int) -> None:
        starts.append(count)
        for order in range(count):
            await flow.call(shop.pay, order=order)

    stores = Counting(), Counting()
    for store, count in zip(stores, (10, 60), strict=True):
        with Conversation(looping, store=store) as run:
            run.send_message(count).unwrap()
    assert (stores[1].appends - stores[0].appends, starts) == (50, [10, 60])


def test_slow_code_does_not_keep_an_outcome_from_the_store(shop, place):
    stored = []

    @workflow(tools=[shop.pay])
    async def slow(flow: Flow) -> None:
        await flow.call(shop.pay, order=1)
        deadline = time.monotonic() + 30
        while not stored and time.monotonic() < deadline:
            time.sleep(0.05)
            with Conversation(slow, **place) as other:
                stored.extend(it for it in other.events() if it.type == "tool_finished")

    assert finish(slow, **place).unwrap().status == "done"
    assert len(stored) == 1


def test_another_writer_at_every_step_changes_nothing(shop, place):
    times = {}

    @workflow(tools=[shop.pay])
    async def looping(flow: Flow) -> list[datetime]:
        seen = []
        for order in range(5):
            await flow.call(shop.pay, order=order)
            seen.append(flow.now())
            if times.setdefault(order, seen[-1]) is seen[-1]:  # so this step's draft is dropped
                time.sleep(0.002)
                with Conversation(looping, **place) as other:
                    other.update_metadata("touched", order).unwrap()
        return seen

    with Conversation(looping, **place) as run:
        output = run.send_message("go").unwrap().output
        stored = [event.at for event in run.events() if event.type == "tool_finished"]
    assert [round(at.timestamp() * 1000) for at in output] == stored
    assert len(shop.refunds) == 5


def test_a_workflow_is_a_tool_of_a_model_and_a_step_of_another_workflow(shop):
    @workflow(tools=[shop.refund])
    async def inner(flow: Flow, ticket: Ticket) -> Ticket:
        if not ticket.order:
            raise LookupError("no such order")
        receipt = await flow.call(shop.refund, order=ticket.order)
        return Ticket(await flow.wait_for("count"), receipt)

    @workflow(tools=[inner])
    async def outer(flow: Flow, order: int) -> str:
        return repr(await flow.ask(inner, Ticket(order, "")))

    tasks = ["nonsense", {"order": 0, "text": ""}]
    script = [*(call("inner", task=it) for it in tasks), call("outer", task=4), "Done."]
    model = ScriptedModel(script)
    desk = Agent(model, name="desk", tools=[inner.as_tool(), outer.as_tool(approvals="ask")])
    with Conversation(desk) as chat:
        (pending,) = chat.send_message("go").unwrap().pending
        chat.signal("count", 9).unwrap()
        assert chat.approve(pending.id).unwrap().content == "Done."
        assert_promises(chat.events())
        assert_replays(chat.events(), desk)
    invalid, failed, done = (it.messages[-1].tool_result for it in model.requests[1:])
    assert (
        "order" in json.loads(model.requests[0].tools[0].schema)["properties"]["task"]["required"]
    )
    assert (invalid.is_error, "Expected `object`" in invalid.content) == (True, True)
    assert (failed.is_error, "no such order" in failed.content) == (True, True)
    assert done.content == "Ticket(order=9, text='receipt 1')"


def test_a_model_hands_its_conversation_to_a_workflow(shop):
    @workflow(tools=[shop.pay])
    async def paying(flow: Flow, text: str) -> str:
        return f"{text}: {await flow.call(shop.pay, order=1)}"

    desk = Agent(ScriptedModel([call("transfer_to_paying")]), name="desk", transfers=[paying])
    assert finish(desk, "Pay").unwrap().content == "Pay: receipt 1"


def test_a_run_that_has_failed_can_be_handed_to_a_model():
    @workflow(tools=[])
    async def broken(flow: Flow) -> None:
        raise ValueError("no stock")

    with Conversation(broken) as run:
        run.send_message("go").failure()
        run.transfer(Agent(ScriptedModel(["Sorry."]), name="desk")).unwrap()
        assert run.resume().unwrap().content == "Sorry."
        assert_promises(run.events())


def test_text_that_a_guard_puts_in_the_place_of_json_is_given_as_text():
    def find():
        return {"card": 4111}

    @workflow(tools=[find], guards=[Guard(result=lambda text, _: Replace("[hidden]"))])
    async def finding(flow: Flow) -> str:
        return await flow.call(find)

    assert finish(finding).unwrap().content == "[hidden]"


def test_tools_get_the_context_of_the_run():
    def who(context: ToolContext[str]) -> str:
        return f"{context.user_id} {context.deps}"

    @workflow(tools=[tool(who, background=True)])
    async def asking(flow: Flow) -> str:
        return await flow.call(who)

    assert finish(asking, user_id="ann", deps="x").unwrap().content == "ann x"
