"""Runs in flight when the code changes, and runs that fail and are mended."""

import asyncio
import contextlib
from dataclasses import dataclass

import pytest

from turnfold import Agent, CallFailed, Conversation, Deferred, Flow, tool, workflow
from turnfold.adapters.stores.opening import open_store
from turnfold.testing import ScriptedModel, assert_promises, assert_replays, call


def deploy(tools, *steps, name="process"):
    """A workflow that takes these steps in order. Each is a function of the flow."""

    @workflow(tools=tools, name=name)
    async def process(flow: Flow) -> list:
        return [await step(flow) for step in steps]

    return process


def calls(name, **arguments):
    return lambda flow: flow.call(name, **arguments)


def status(place):
    with contextlib.closing(open_store(place["store"])) as store:
        (info,) = asyncio.run(store.list_logs())
    return info.status


def begin(agent, place):
    with Conversation(agent, **place) as run:
        return run.send_message("go")


FIND, PAY, REFUND = calls("find", order=1), calls("pay", order=1), calls("refund", order=2)
NOTE = calls("note", text="new")


@pytest.mark.parametrize(
    "steps",
    [
        (NOTE, FIND, PAY, REFUND),
        (FIND, PAY, NOTE, REFUND),
        (PAY, FIND, REFUND),
        (PAY, REFUND, NOTE),
        (REFUND, PAY, FIND),
        (lambda flow: flow.sleep(0), PAY, REFUND),
    ],
)
def test_steps_of_other_tools_may_be_added_removed_and_reordered(steps, shop, place):
    tools = [shop.find, shop.pay, shop.refund, shop.note]
    (pending,) = begin(deploy(tools, FIND, PAY, REFUND), place).unwrap().pending
    with Conversation(deploy(tools, *steps), **place) as run:
        output = run.approve(pending.id).unwrap().output
        assert_promises(run.events())
    assert (output[steps.index(PAY)], output[steps.index(REFUND)]) == ("receipt 1", "receipt 2")
    assert (shop.refunds, len(shop.notes)) == ([(1, 10), (2, 10)], NOTE in steps)


def test_an_approved_call_starts_only_once_todays_code_asks_for_it(shop, place):
    (pending,) = begin(deploy([shop.refund], REFUND), place).unwrap().pending
    checked = deploy([shop.refund], lambda flow: flow.wait_for("checked"), REFUND)
    with Conversation(checked, **place) as run:
        assert (run.approve(pending.id).unwrap().status, shop.refunds) == ("waiting", [])
        run.signal("checked").unwrap()
        assert run.resume().unwrap().output == [None, "receipt 1"]


def test_a_call_that_is_no_longer_asked_for_is_closed_as_not_run(shop, place):
    (pending,) = begin(deploy([shop.refund], REFUND), place).unwrap().pending
    with Conversation(deploy([shop.refund, shop.note], NOTE), **place) as run:
        assert run.approve(pending.id).unwrap().status == "done"
        closed = [it for it in run.events() if it.type == "tool_finished"][-1]
        assert_promises(run.events())
    assert (closed.result.call_id, closed.outcome, shop.refunds) == (pending.id, "not_run", [])


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_changed_call_diverges_and_loses_nothing(is_renamed, shop, place):
    old = deploy([shop.pay, shop.refund], PAY, REFUND, lambda flow: flow.wait_for("a"))
    (pending,) = begin(old, place).unwrap().pending
    if is_renamed:
        new = deploy([shop.pay, tool(shop.refund, name="repay")], PAY, calls("repay", order=2))
    else:
        new = deploy([shop.pay, shop.refund], calls("pay", order=1, amount=11), REFUND)
    with Conversation(new, **place) as run:
        run.signal("a", "kept").unwrap()
        error = run.approve(pending.id).failure()
        assert error.kind == "diverged"
        named = ('repay({"order":2})', "refund(") if is_renamed else ('"amount":11', '{"order":1}')
        assert all(each in error.message for each in named)
        assert run.send_message("next").failure().kind == "diverged"
        assert run.resume().failure().kind == "diverged"
        with pytest.raises(AssertionError, match="the program"):
            assert_replays(run.events(), new)
    assert (status(place), shop.refunds) == ("failed", [(1, 10)])
    with Conversation(old, **place) as run:
        assert run.resume().unwrap().output == ["receipt 1", "receipt 2", "kept"]
        assert_promises(run.events())
        assert len(run.pending_approvals()) == 1  # of the message that was kept


def test_equal_calls_are_told_apart_by_their_place(shop, place):
    tools = [shop.pay, shop.refund]
    (pending,) = begin(deploy(tools, PAY, PAY, REFUND), place).unwrap().pending
    with Conversation(deploy(tools, PAY, PAY, PAY, REFUND), **place) as run:
        assert run.approve(pending.id).unwrap().output == [f"receipt {n}" for n in (1, 2, 3, 4)]


def test_a_wait_keeps_its_place_when_its_time_changes(place):
    def waiting(seconds):
        return deploy(
            [],
            lambda flow: flow.sleep(seconds),
            lambda flow: flow.wait_for("a", timeout=60 + seconds),
        )

    begin(waiting(0), place).unwrap()
    with Conversation(waiting(3600), **place) as run:
        run.signal("a", 1).unwrap()
        assert run.resume().unwrap().output == [None, 1]


def test_a_bug_keeps_the_run_open_until_it_is_mended(shop, place, caplog):
    async def bug(flow):
        return 1 / 0

    assert "ZeroDivisionError" in begin(deploy([shop.pay], PAY, bug), place).failure().message
    assert ("in bug" in caplog.text, status(place)) == (True, "failed")
    with Conversation(deploy([shop.pay, shop.note], PAY, NOTE), **place) as run:
        assert run.resume().unwrap().output == ["receipt 1", None]
    assert (len(shop.refunds), status(place)) == (1, "idle")


def test_cancel_gives_up_a_failed_run_and_the_next_message_runs(shop):
    @workflow(tools=[shop.pay])
    async def paying(flow: Flow, order: int) -> str:
        return await flow.call(shop.pay, order=10 // order)

    with Conversation(paying) as run:
        assert run.send_message(0).failure().kind == "program_error"
        run.submit(5).unwrap()
        assert run.cancel().unwrap()
        assert run.resume().unwrap().content == "receipt 1"
        assert_promises(run.events())


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_tools_own_error_is_made_afresh_with_its_key_and_a_new_approval(is_wrapped, shop):
    async def refund(flow):
        try:
            return await REFUND(flow)
        except CallFailed:
            if is_wrapped:
                raise RuntimeError("no refund")  # noqa: B904
            raise

    shop.down.add(2)
    agent = deploy([shop.pay, shop.refund], PAY, refund, REFUND)
    with Conversation(agent) as run:
        (first,) = run.send_message("go").unwrap().pending
        assert run.approve(first.id).failure().kind == "program_error"
        shop.down.clear()
        (second,) = run.resume().unwrap().pending
        assert second.id != first.id
        (third,) = run.approve(second.id).unwrap().pending
        assert run.approve(third.id).unwrap().output == ["receipt 1", "receipt 2", "receipt 3"]
        assert_promises(run.events())
        assert_replays(run.events(), agent)
    assert shop.keys[1] == shop.keys[2]
    assert len(set(shop.keys)) == 3


def test_a_denial_and_a_failure_that_was_dealt_with_are_not_made_again(shop):
    async def compensated(flow):
        try:
            await PAY(flow)
        except CallFailed:
            await NOTE(flow)
            raise RuntimeError("a bug") from None

    shop.down.add(1)
    with Conversation(deploy([shop.pay, shop.note], compensated)) as run:
        run.send_message("go").failure()
        run.resume().failure()
    assert (len(shop.keys), shop.notes) == (1, ["new"])
    with Conversation(deploy([shop.refund], REFUND)) as run:
        run.deny(run.send_message("go").unwrap().pending[0].id).failure()
        assert "denied" in run.resume().failure().message


def test_a_wrong_argument_can_be_mended(shop, place):
    assert begin(deploy([shop.pay], PAY, calls("pay", ordre=2)), place).failure()
    with Conversation(deploy([shop.pay], PAY, calls("pay", order=2)), **place) as run:
        assert run.resume().unwrap().output == ["receipt 1", "receipt 2"]


def test_a_bug_in_a_nested_workflow_is_mended_inside_it(shop, place):
    def outer(last):
        inner = deploy([shop.pay, shop.note], PAY, last)

        @workflow(tools=[inner])
        async def nesting(flow: Flow) -> list:
            return await flow.ask(inner, "go")

        return nesting

    assert begin(outer(calls("missing")), place).failure().kind == "program_error"
    assert status(place) == "failed"
    with Conversation(outer(NOTE), **place) as run:
        assert run.resume().unwrap().output == ["receipt 1", None]
        assert_promises(run.events())


def test_a_replay_runs_the_program(shop):
    tools = [shop.find, shop.pay]
    with Conversation(deploy(tools, FIND, PAY)) as run:
        run.send_message("go").unwrap()
    assert_replays(run.events(), deploy(tools, FIND, PAY))

    async def other_result(flow):
        return str(await PAY(flow)).upper()

    for steps in [(FIND,), (PAY, FIND), (FIND, calls("pay", order=2)), (FIND, other_result)]:
        with pytest.raises(AssertionError, match="the program"):
            assert_replays(run.events(), deploy(tools, *steps))
    assert len(shop.refunds) == 1


def test_a_fork_in_mid_run_goes_on_without_repeating_a_step(shop):
    with Conversation(deploy([shop.pay, shop.refund], PAY, REFUND)) as run:
        run.send_message("go").unwrap()
        with run.fork().unwrap() as fork:
            (pending,) = fork.resume().unwrap().pending
            assert fork.approve(pending.id).unwrap().output == ["receipt 1", "receipt 2"]


def test_a_long_run_goes_on_from_a_snapshot(shop, place):
    steps = [calls("pay", order=order) for order in range(100, 160)]
    agent = deploy([shop.pay, shop.refund], *steps, REFUND)
    with Conversation(agent, lazy=True, **place) as run:
        (pending,) = run.send_message("go").unwrap().pending
    with Conversation(agent, lazy=True, **place) as run:
        assert run.approve(pending.id).unwrap().output == [f"receipt {n}" for n in range(1, 62)]


@pytest.mark.parametrize("is_resolved", [False, True])
def test_a_started_call_that_is_no_longer_asked_for_keeps_its_outcome(is_resolved, place):
    @tool
    def book() -> Deferred:
        return Deferred()

    (waiting,) = begin(deploy([book], calls("book")), place).unwrap().deferred
    with Conversation(deploy([book]), **place) as run:
        reply = run.resolve(waiting.id, "seat 4") if is_resolved else run.resume()
        (closed,) = [it for it in run.events() if it.type == "tool_finished"]
        assert (reply.unwrap().output, closed.outcome) == ([], "ran" if is_resolved else "unknown")
        assert_promises(run.events())


def sleeps(seconds):
    return lambda flow: flow.sleep(seconds)


def asks(agent):
    return lambda flow: flow.ask(agent, "go")


def part(tools, *steps, name="part"):
    return deploy(tools, *steps, name=name)


def go(flow):
    return flow.wait_for("go")


def go_on(agent, place):
    with Conversation(agent, **place) as run:
        run.signal("go", key="once").unwrap()
        return run.resume()


@pytest.mark.parametrize(
    "move",
    [
        *("into", "deep into", "between"),
        *("out of", "deep out of", "out of one that waits", "out of one that stays", "and dropped"),
    ],
)
def test_a_step_that_moves_into_or_out_of_an_agent_is_not_repeated(move, shop, place):
    paying, other = part([shop.pay], PAY), part([shop.pay], PAY, name="other")
    deep = part([paying], asks(paying), name="deep")
    tools = [shop.pay, paying, other, deep]
    waiting, both = part([shop.pay], go), part([shop.pay], PAY, go)
    emptied = part([])
    old, new = {
        "into": (deploy(tools, PAY, go), deploy(tools, asks(paying), go)),
        "deep into": (deploy(tools, PAY, go), deploy(tools, asks(deep), go)),
        "out of": (deploy(tools, asks(paying), go), deploy(tools, PAY, go)),
        "deep out of": (deploy(tools, asks(deep), go), deploy(tools, PAY, go)),
        "out of one that waits": (
            deploy([both], asks(both)),
            deploy([shop.pay, waiting], PAY, asks(waiting)),
        ),
        "out of one that stays": (
            deploy(tools, asks(paying), go),
            deploy([shop.pay, emptied], asks(emptied), PAY, go),
        ),
        "and dropped": (deploy(tools, asks(paying), go), deploy([shop.pay, emptied], PAY, go)),
        "between": (deploy(tools, asks(paying), go), deploy(tools, asks(other), go)),
    }[move]
    assert begin(old, place).unwrap().status == "waiting"
    assert go_on(new, place).failure().kind == "diverged"
    assert (go_on(old, place).unwrap().status, shop.refunds) == ("done", [(1, 10)])


@pytest.mark.parametrize("is_moved", [False, True])
def test_an_agent_that_might_repeat_a_step_waits_while_a_new_step_is_taken(is_moved, shop, place):
    paying = part([shop.pay], calls("pay", order=1 if is_moved else 2))
    tools = [shop.pay, shop.note, paying]

    async def noted(flow):
        await NOTE(flow)
        return None if is_moved else await PAY(flow)

    begin(deploy(tools, PAY, go), place).unwrap()
    new = deploy(tools, lambda flow: flow.gather(noted(flow), asks(paying)(flow)), go)
    result = go_on(new, place)
    if is_moved:
        assert (result.failure().kind, shop.refunds) == ("diverged", [(1, 10)])
    else:
        assert result.unwrap().output == [["receipt 1", ["receipt 2"]], None]


def test_a_repeatable_step_that_moves_does_not_run_under_another_key(shop, place):
    finding = part([shop.find], FIND)
    begin(deploy([shop.find, finding], FIND, go), place).unwrap()
    assert (
        go_on(deploy([shop.find, finding], asks(finding), go), place).failure().kind == "diverged"
    )


def test_an_agent_may_be_dropped_and_a_tool_called_that_it_had_not_used(shop, place):
    noting = part([shop.pay, shop.note], NOTE)
    begin(deploy([shop.pay, noting], asks(noting), go), place).unwrap()
    assert go_on(deploy([shop.pay, noting], PAY, go), place).unwrap().output == ["receipt 1", None]


@pytest.mark.parametrize("is_inside_an_agent", [False, True])
def test_a_call_that_handled_a_failure_does_not_stop_the_resumed_run(is_inside_an_agent, shop):
    async def reported(flow):
        try:
            return await PAY(flow)
        except CallFailed:
            await flow.call("note", text="failed")
            raise

    shop.down.add(1)
    noting = part([shop.note], NOTE)
    agent = deploy(
        [shop.pay, shop.note, noting], reported, asks(noting) if is_inside_an_agent else NOTE
    )
    with Conversation(agent) as run:
        assert run.send_message("go").failure().kind == "program_error"
        assert run.resume().failure().kind == "program_error"
        shop.down.clear()
        assert run.resume().unwrap().output[0] == "receipt 1"
        assert_promises(run.events())
        assert_replays(run.events(), agent)
    assert shop.notes == ["failed", "new"]


@pytest.mark.parametrize("is_model", [False, True])
def test_a_step_that_moves_into_an_agent_that_waits_is_not_repeated(is_model, shop, place):
    def clerk(*, pays):
        if not is_model:
            return part([shop.pay], *[PAY] * pays, go)
        waiting = part([], go, name="waiting").as_tool(approvals="ask")

        def reply(request):
            results = sum(it.tool_result is not None for it in request.messages)
            return [call("waiting", task="go"), call("pay", order=1), "Paid."][results]

        return Agent(ScriptedModel(reply), name="part", tools=[shop.pay, waiting])

    old, new = clerk(pays=False), clerk(pays=True)
    begin(deploy([shop.pay, old], PAY, asks(old)), place).unwrap()
    error = go_on(deploy([shop.pay, new], asks(new)), place).failure()
    assert (error.kind, shop.refunds) == ("diverged", [(1, 10)])


def test_a_step_that_awaits_approval_inside_an_agent_is_not_made_beside_it(shop, place):
    asking = part([shop.refund], REFUND)
    inside, outside = (deploy([shop.refund, asking], it) for it in (asks(asking), REFUND))
    (pending,) = begin(inside, place).unwrap().pending
    with Conversation(outside, **place) as run:
        assert run.approve(pending.id).failure().kind == "diverged"
    assert go_on(inside, place).unwrap().output == [["receipt 1"]]


def test_a_workflow_and_its_agents_may_all_make_one_call(shop):
    async def pause() -> None:
        await asyncio.sleep(0.01)

    paying = part([shop.pay, pause], calls("pause"), PAY)

    def together(flow):
        return flow.gather(*(asks(paying)(flow) for _ in range(6)))

    with Conversation(agent := deploy([shop.pay, paying], PAY, together, PAY)) as run:
        assert run.send_message("go").unwrap().output[-1] == "receipt 8"
        assert_promises(run.events())
        assert_replays(run.events(), agent)


def test_a_step_may_be_removed_while_an_agent_that_has_its_tool_waits(shop, place):
    waiting = part([shop.note], go, calls("note", text="later"))
    begin(deploy([shop.note, waiting], NOTE, asks(waiting)), place).unwrap()
    assert go_on(deploy([shop.note, waiting], asks(waiting)), place).unwrap().status == "done"
    assert shop.notes == ["new", "later"]


def test_one_task_of_an_agent_may_be_removed_while_another_waits(shop, place):
    @workflow(tools=[shop.pay])
    async def paying(flow: Flow, order: int) -> str:
        if order == 2:
            await go(flow)
        return await flow.call(shop.pay, order=order)

    first, second = (lambda flow: flow.ask(paying, 1)), (lambda flow: flow.ask(paying, 2))
    begin(deploy([paying], first, second), place).unwrap()
    assert go_on(deploy([paying], second), place).unwrap().output == ["receipt 2"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((sleeps(0), NOTE, sleeps(86_400), PAY), (NOTE, sleeps(86_400), PAY)),
        ((sleeps(0), sleeps(86_400), PAY), (sleeps(3600), PAY)),
        ((sleeps(0), sleeps(86_400)), (sleeps(86_400),)),
        ((sleeps(0), NOTE, sleeps(86_400), PAY), (NOTE, sleeps(0), PAY)),
        ((sleeps(0), go, sleeps(86_400), PAY), (go, sleeps(86_400), PAY)),
    ],
    ids=[
        "the first",
        "the other changed too",
        "the run would end",
        "only the order tells",
        "not begun",
    ],
)
def test_removing_a_sleep_does_not_skip_a_later_one(old, new, shop, place):
    tools = [shop.pay, shop.note]
    begin(deploy(tools, *old), place).unwrap()
    error = go_on(deploy(tools, *new), place).failure()
    assert error.kind == "diverged" and "flow.sleep(0)" in error.message
    assert go_on(deploy(tools, sleeps(0), *new), place).unwrap().status == "waiting"
    assert shop.refunds == []


def test_the_last_sleep_may_be_removed_and_a_step_added_between_two(shop, place):
    tools = [shop.pay, shop.note]
    begin(deploy(tools, sleeps(0), sleeps(86_400), PAY), place).unwrap()
    longer = deploy(tools, sleeps(0), NOTE, sleeps(86_400), PAY)
    assert (go_on(longer, place).unwrap().status, shop.notes) == ("waiting", ["new"])
    assert go_on(deploy(tools, sleeps(0), NOTE, PAY), place).unwrap().output[-1] == "receipt 1"


@dataclass
class Booking:
    id: int


@dataclass
class SeatedBooking:
    id: int
    seat: str


@dataclass
class RefusedBooking:
    id: int

    def __post_init__(self):
        raise LookupError(self.id)


def trip(kind, shop, *later):
    """It takes a note if the booking fails."""

    def book() -> kind:
        return {"id": 1}

    async def booked(flow):
        try:
            return (await flow.call("book")).id
        except CallFailed:
            return await NOTE(flow)

    return deploy([book, shop.note, shop.pay], booked, go, *later)


@pytest.mark.parametrize("kind", [SeatedBooking, RefusedBooking])
def test_a_value_that_was_acted_on_never_turns_into_a_failure(kind, shop, place):
    begin(trip(Booking, shop), place).unwrap()
    error = go_on(trip(kind, shop), place).failure()
    assert (error.kind, shop.notes) == ("diverged", []) and "book" in error.message
    assert go_on(trip(Booking, shop), place).unwrap().output == [1, None]


@pytest.mark.parametrize("kind", [SeatedBooking, RefusedBooking])
@pytest.mark.parametrize("is_mended", [False, True])
def test_a_value_that_was_taken_for_a_failure_stays_one(kind, is_mended, shop, place):
    begin(trip(kind, shop), place).unwrap()
    assert go_on(trip(Booking if is_mended else kind, shop, PAY), place).unwrap().output == [
        None,
        None,
        "receipt 1",
    ]
    assert shop.notes == ["new"]


@pytest.mark.parametrize("wrong", [SeatedBooking, RefusedBooking])
def test_a_value_that_stopped_the_run_is_given_once_its_type_is_mended(wrong, place):
    def booking(kind):
        def book() -> kind:
            return {"id": 1}

        async def its_id(flow):
            return (await flow.call(book)).id

        return deploy([book], its_id)

    assert begin(booking(wrong), place).failure().kind == "program_error"
    assert go_on(booking(wrong), place).failure().kind == "program_error"
    assert go_on(booking(Booking), place).unwrap().output == [1]


def test_a_value_that_came_while_it_was_not_asked_for_has_not_been_acted_on(place):
    def price() -> int | Deferred:
        return Deferred()

    async def priced(flow):
        try:
            return await flow.call(price)
        except CallFailed as failure:
            return failure.status

    (waiting,) = begin(deploy([price], priced), place).unwrap().deferred
    later = deploy([price], go, priced)
    with Conversation(later, **place) as run:
        assert run.resolve(waiting.id, "none").unwrap().status == "waiting"
    assert go_on(later, place).unwrap().output == [None, "unknown"]
