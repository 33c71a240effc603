import asyncio
import time
import uuid
from datetime import date

import pytest
from attrs import evolve
from pydantic import BaseModel, Field

from support.waiting import logged, reporting
from turnfold import Agent, Block, Guard, Replace, tool
from turnfold.adapters import open_store
from turnfold.testing import ScriptedModel, assert_replays, call

REFUND = call("refund", order="7")


@pytest.fixture
def paid():
    return []


def desk(paid, *steps, default=10.0, guards=(), **options):
    @tool(**{"needs_approval": True} | options)
    def refund(order: str, amount: float = default) -> str:
        paid.append((order, amount))
        return "refunded"

    return Agent(ScriptedModel(reporting(*steps)), tools=[refund], guards=guards)


def pending_in(chat):
    (pending,) = chat.send_message("Refund it").unwrap().pending
    return pending


def test_the_log_says_who_decided(open_chat, paid):
    chat = open_chat(desk(paid, [REFUND, call("refund", order="8")]))
    first, second = chat.send_message("Go").unwrap().pending
    chat.approve(first.id, by="maria").unwrap()
    chat.deny(second.id, "too old", by="omar").unwrap()
    chat.approve(first.id, by="omar").unwrap()
    chat.deny(second.id, by="maria").unwrap()
    assert [it.by for it in logged(chat, "call_approved")] == ["maria"]
    assert [(it.by, it.reason) for it in logged(chat, "call_denied")] == [("omar", "too old")]


def test_a_pending_call_shows_what_the_function_will_get(open_chat):
    @tool(needs_approval=True)
    def book(day: date, seats: int, aisle: bool = True): ...

    asked = call("book", day="2030-01-02", seats="2")
    pending = pending_in(open_chat(Agent(ScriptedModel([asked]), tools=[book])))
    assert pending.arguments == {"day": "2030-01-02", "seats": "2"}
    assert pending.checked_arguments == {"day": "2030-01-02", "seats": 2, "aisle": True}


def test_an_edit_is_what_runs_and_the_model_is_told(open_chat, paid):
    agent = desk(paid, REFUND)
    chat = open_chat(agent)
    id, edit = pending_in(chat).id, {"order": "7", "amount": 4}
    assert '"amount":4' in chat.approve(id, arguments=edit).unwrap().content
    assert chat.approve(id, arguments={"amount": 4.0, "order": "7"}).unwrap().status == "done"
    for other in (None, {"order": "7", "amount": 5}):
        assert chat.approve(id, arguments=other).failure().kind == "conflict"
    assert paid == [("7", 4.0)]
    assert_replays(chat.events(), agent)


def test_the_arguments_that_were_shown_are_no_edit(open_chat, paid):
    chat = open_chat(desk(paid, REFUND))
    id = pending_in(chat).id
    for arguments in ({"order": "7", "amount": 10}, {"order": "7", "amount": 10}, None):
        assert chat.approve(id, arguments=arguments).unwrap().content == "refunded"
    assert chat.approve(id, arguments={"order": "8", "amount": 10}).failure().kind == "conflict"
    assert paid == [("7", 10.0)]


@pytest.mark.parametrize("edit", [{}, {"order": "7", "amount": "lots"}, {"order": "7", "amout": 1}])
def test_an_invalid_edit_is_refused_and_changes_nothing(open_chat, paid, edit):
    chat = open_chat(desk(paid, REFUND))
    pending, before = pending_in(chat), chat.events()
    failure = chat.approve(pending.id, arguments=edit).failure()
    assert (failure.kind, "not valid" in failure.message) == ("invalid_input", True)
    assert (chat.events(), chat.pending_approvals(), paid) == (before, (pending,), [])


def test_an_edit_passes_the_call_guards_again(open_chat, paid):
    guard = Guard(call=lambda it, _: Block("too much") if it.arguments["amount"] > 50 else None)
    chat = open_chat(desk(paid, REFUND, guards=[guard]))
    reply = chat.approve(pending_in(chat).id, arguments={"order": "7", "amount": 900}).unwrap()
    assert ("too much" in reply.content, paid) == (True, [])


def test_an_edit_that_a_guard_changes_is_asked_about_again(open_chat, paid):
    def cap(it, context):
        return (
            Replace(it.arguments | {"amount": 50}) if it.arguments.get("amount", 0) > 50 else None
        )

    chat = open_chat(desk(paid, REFUND, guards=[Guard(call=cap)]))
    edited = chat.approve(pending_in(chat).id, arguments={"order": "7", "amount": 900})
    assert (edited.failure().kind, paid) == ("conflict", [])
    (again,) = chat.pending_approvals()
    chat.approve(again.id).unwrap()
    assert (again.checked_arguments["amount"], paid) == (50, [("7", 50.0)])


def test_a_late_approval_never_runs_the_call(open_chat, paid):
    chat = open_chat(desk(paid, REFUND, approval_timeout=0.3))
    id = pending_in(chat).id
    time.sleep(0.31)
    for late in (chat.approve(id), chat.deny(id)):
        assert (late.failure().kind, "in time" in late.failure().message) == ("conflict", True)
    assert "nobody decided in time" in chat.resume().unwrap().content
    assert chat.approve(id).failure().kind == "conflict"
    assert paid == []


def test_an_approval_in_time_holds_though_the_call_starts_late(open_chat, paid):
    chat = open_chat(desk(paid, REFUND, approval_timeout=0.5))
    id = pending_in(chat).id
    chat.pause().unwrap()
    assert chat.approve(id).unwrap().status == "paused"
    time.sleep(0.5)
    assert chat.resume().unwrap().content == "refunded"


def test_a_generated_default_is_fixed_when_it_is_shown(open_chat, paid):
    class Payment(BaseModel):
        reference: uuid.UUID = Field(default_factory=uuid.uuid4)

    @tool(needs_approval=True)
    def pay(payment: Payment, batch: str = Field(default_factory=lambda: uuid.uuid4().hex)):
        paid.append({"payment": {"reference": str(payment.reference)}, "batch": batch})

    agent = Agent(ScriptedModel(reporting(call("pay", payment={}))), tools=[pay])
    pending = pending_in(open_chat(agent))
    open_chat(agent).approve(pending.id).unwrap()
    assert paid == [pending.checked_arguments]


def with_a_fee(paid, **options):
    @tool(needs_approval=True, **options)
    def refund(order: str, amount: float = 10.0, fee: float = 3.0) -> str:
        paid.append((order, amount, fee))
        return "refunded"

    return Agent(ScriptedModel(reporting()), tools=[refund])


@pytest.mark.parametrize("background", [False, True])
def test_a_deploy_that_would_run_something_else_asks_again(open_chat, paid, background):
    old = pending_in(open_chat(desk(paid, REFUND, background=background)))
    chat = open_chat(with_a_fee(paid, background=background))
    assert (chat.approve(old.id).failure().kind, paid) == ("conflict", [])
    (new,) = chat.pending_approvals()
    assert (new.id != old.id, new.checked_arguments["fee"]) == (True, 3.0)
    assert "refunded" in chat.approve(new.id).unwrap().content
    assert chat.approve(old.id).failure().kind == chat.deny(old.id).failure().kind == "conflict"
    assert paid == [("7", 10.0, 3.0)]


def test_a_deploy_that_changes_a_default_runs_what_was_shown(open_chat, paid):
    pending = pending_in(open_chat(desk(paid, REFUND)))
    assert open_chat(desk(paid, default=900.0)).approve(pending.id).unwrap().content == "refunded"
    assert paid == [("7", 10.0)]


def test_a_deploy_that_drops_the_need_for_approval_still_waits_for_it(open_chat, paid):
    pending = pending_in(open_chat(desk(paid, REFUND)))
    reply = open_chat(desk(paid, default=5.0, needs_approval=False)).resume().unwrap()
    assert (reply.status, reply.pending, paid) == ("awaiting_approval", (pending,), [])


@pytest.mark.parametrize("background", [False, True])
def test_a_deploy_that_drops_the_tool_tells_the_model(open_chat, paid, background):
    pending = pending_in(open_chat(desk(paid, REFUND, background=background)))
    reply = open_chat(Agent(ScriptedModel(reporting()))).approve(pending.id).unwrap()
    assert ("Unknown tool" in reply.content, paid) == (True, [])


def test_a_call_that_was_screened_without_checked_arguments_is_not_asked_again(open_chat, paid):
    chat = open_chat(desk(paid, REFUND))
    pending = pending_in(chat)
    as_released = [
        evolve(it, checked=None) if it.type == "call_screened" else it for it in chat.events()
    ]
    store = open_store(None)
    asyncio.run(store.append("c", as_released))
    assert open_chat(with_a_fee(paid), store=store).approve(pending.id).unwrap().status == "done"
    assert paid == [("7", 10.0, 3.0)]
