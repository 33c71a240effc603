"""One caller's leaving never cancels another's turn."""

import asyncio
from contextvars import ContextVar

import pytest

from support.agents import echo, results
from turnfold import Agent, AsyncConversation, tool
from turnfold.adapters import open_store
from turnfold.core import spending
from turnfold.testing import ScriptedModel, assert_promises, call


class Desk:
    """Objects on one log, whose tool and model can each be held up."""

    def __init__(self, *script, needs_approval=False):
        self.reached, self.go_on, self.runs = asyncio.Event(), asyncio.Event(), 0
        script = [self.think if each == "think" else each for each in script]
        slow = tool(self.slow, needs_approval=needs_approval)
        self._agent, self._store = Agent(ScriptedModel(script), tools=[slow]), open_store(None)

    def open(self):
        return AsyncConversation(self._agent, id="c", store=self._store)

    async def slow(self) -> str:
        self.runs += 1
        self.reached.set()
        await self.go_on.wait()
        return "paid"

    async def think(self, request):
        self.reached.set()
        await asyncio.Event().wait()

    async def leave(self, work):
        task = asyncio.create_task(work)
        await self.reached.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()


def test_a_caller_who_drives_anothers_queued_turn_leaves_it_to_the_next_driver():
    async def main():
        async def queue_another(request):
            await other.submit("b", key="b")
            return "first"

        desk = Desk(queue_another, "think", echo)
        other = desk.open()
        await desk.leave(desk.open().send_message("a"))
        assert (await other.send_message("b", key="b")).unwrap().content == "b"

    asyncio.run(main())


@pytest.mark.parametrize("shares_object", [False, True])
def test_a_shared_turn_goes_on_and_its_running_call_is_not_cut_off(shares_object):
    async def main():
        desk = Desk(call("slow"), "for both")
        leaver = desk.open()
        stayer = leaver if shares_object else desk.open()
        await stayer.submit("b", key="b")
        await desk.leave(leaver.send_message("a"))
        waiting = asyncio.create_task(stayer.send_message("b", key="b"))
        desk.go_on.set()
        assert (await waiting).unwrap().content == "for both"
        assert (desk.runs, results(stayer.get_messages())[0].content) == (1, "paid")
        assert_promises(stayer.events())

    asyncio.run(main())


def test_an_approver_who_leaves_does_not_cancel_the_customers_turn():
    async def main():
        desk = Desk(call("slow"), "Refunded.", needs_approval=True)
        customer, manager = desk.open(), desk.open()
        (pending,) = (await customer.send_message("refund")).unwrap().pending
        await desk.leave(manager.approve(pending.id))
        closing = asyncio.create_task(manager.close())  # which lets the call finish
        desk.go_on.set()
        await closing
        assert (await customer.resume()).unwrap().content == "Refunded."
        assert (desk.runs, results(customer.get_messages())[0].content) == (1, "paid")

    asyncio.run(main())


def test_a_resume_that_leaves_does_not_cancel_a_turn_that_the_same_object_awaits(monkeypatch):
    async def main():
        desk = Desk("think", "answered")
        chat, try_lock = desk.open(), desk._store.try_lock

        is_resuming, tried = ContextVar("is_resuming", default=False), asyncio.Event()

        async def only_for_resume(id):
            tried.set()
            return is_resuming.get() and await try_lock(id)

        monkeypatch.setattr(desk._store, "try_lock", only_for_resume)
        sending = asyncio.create_task(chat.send_message("a"))
        await tried.wait()
        is_resuming.set(True)
        await desk.leave(chat.resume())
        monkeypatch.undo()
        assert (await sending).unwrap().content == "answered"

    asyncio.run(main())


def test_a_retry_that_gives_up_does_not_cancel_the_turn_of_the_first_sending():
    async def main():
        desk = Desk("think", echo)
        await desk.open().submit("a", key="a")
        await desk.leave(desk.open().send_message("a", key="a"))
        assert (await desk.open().resume()).unwrap().content == "a"

    asyncio.run(main())


@pytest.mark.parametrize("held_at", ["append", "save_snapshot"])
@pytest.mark.parametrize("reply", ["Done.", call("slow")])
def test_a_reply_that_is_stored_as_its_caller_leaves_is_billed_and_told_once(
    held_at, reply, monkeypatch
):
    desk, store, told = Desk(), open_store(None), []
    write = getattr(store, held_at)

    async def answer_late(*args, **options):
        is_stored = await write(*args, **options)
        if not desk.reached.is_set() and spending(await store.read("c")):
            await desk.think(None)
        return is_stored

    async def main():
        for number in range(94):  # so that a snapshot falls due with the reply
            (await chat.update_metadata("number", number)).unwrap()
        await desk.leave(chat.send_message("go"))
        (await chat.load_history()).unwrap()

    monkeypatch.setattr(store, held_at, answer_late)
    agent = Agent(ScriptedModel([reply]), tools=[desk.slow])
    handlers = {"history": {"on_message_added": told.append}}
    chat = AsyncConversation(agent, id="c", store=store, lazy=True, handlers=handlers)
    asyncio.run(main())
    (bill,) = spending(chat.events())
    assert chat.get_analytics().usage == bill.usage
    assert told == chat.get_messages()
