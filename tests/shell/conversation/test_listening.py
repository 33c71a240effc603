"""Bursts and the long-lived agent, on a clock that only moves when every task is waiting."""

import asyncio
import selectors

import pytest

from support.agents import add, echo, said
from turnfold import Agent, AsyncConversation, drain_burst, tool
from turnfold.adapters import StoreError
from turnfold.adapters.stores.opening import open_store
from turnfold.testing import ScriptedModel, call


class FakeClockLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.now = 0.0
        selector = selectors.SelectSelector()
        selector.select = self._skip
        super().__init__(selector)

    def _skip(self, timeout):
        assert timeout is not None, "every task is waiting for ever"
        self.now += timeout
        return []

    def time(self):
        return self.now


def run(main):
    with asyncio.Runner(loop_factory=FakeClockLoop) as runner:
        return runner.run(main())


async def type_into(queue, items, gap):
    for item in items:
        await queue.put(item)
        await asyncio.sleep(gap)


def bursts(items, gap, settle, **options):
    async def main():
        queue, found = asyncio.Queue(), []
        typing = asyncio.create_task(type_into(queue, items, gap))
        while sum(map(len, found)) < len(items):
            found.append(await drain_burst(queue, settle, **options))
        await typing
        return found

    return run(main)


def test_items_5_ms_apart_with_settle_20_ms_are_one_batch():
    assert bursts("abc", 0.005, 0.02) == [["a", "b", "c"]]


def test_a_30_ms_gap_with_settle_10_ms_makes_two():
    assert bursts("ab", 0.03, 0.01) == [["a"], ["b"]]


def test_steady_typing_cannot_starve_a_burst():
    assert [len(each) for each in bursts(range(8), 1, 1.5, max_wait=3.5)] == [4, 4]


def test_cancelling_a_burst_loses_nothing_and_keeps_the_order():
    async def main():
        queue = asyncio.Queue(maxsize=2)
        draining = asyncio.create_task(drain_burst(queue, 10))
        await type_into(queue, "abc", 0.1)
        draining.cancel()
        queue.put_nowait("d")
        await asyncio.wait([draining])
        items = await drain_burst(queue, 0)
        for _ in items:
            queue.task_done()
        await queue.join()
        return items

    assert run(main) == list("abcd")


async def add_slowly(a: int, b: int) -> int:
    await asyncio.sleep(1)
    return add(a, b)


def listening(script, scenario, **options):
    async def main():
        queue, model = asyncio.Queue(), ScriptedModel(script)
        chat = AsyncConversation(Agent(model, tools=[add_slowly]), **options)
        task = asyncio.create_task(chat.listen(queue, settle=0.02))
        await scenario(queue, chat)
        await asyncio.sleep(10)
        task.cancel()
        await asyncio.wait([task])
        return model, queue, task

    return run(main)


def test_a_burst_is_one_turn_and_later_input_waits_for_the_boundary():
    async def scenario(queue, chat):
        await type_into(queue, "abc", 0.005)
        await asyncio.sleep(0.5)
        await type_into(queue, ["thanks"], 0.001)
        assert chat.events()[-1].message.text == "thanks"  # stored at once, in mid-task

    replies = []
    script = [call("add_slowly", a=1, b=2), "3", "welcome"]
    model, _, _ = listening(script, scenario, on_message=replies.append)
    assert [len(said(request.messages)) for request in model.requests] == [3, 3, 4]
    assert [reply.content for reply in replies] == ["3", "welcome"]


def test_a_burst_that_straddles_the_boundary_stays_whole():
    async def scenario(queue, chat):
        await type_into(queue, "a", 1)
        await type_into(queue, "bcdef", 0.01)

    model, _, _ = listening([call("add_slowly", a=1, b=2), "3", "ok"], scenario)
    assert said(model.requests[-1].messages) == list("abcdef")


def test_failed_turns_and_bad_items_are_reported_and_the_agent_lives_on():
    async def scenario(queue, chat):
        await type_into(queue, ["a", "", 42, "b"], 1)
        await queue.join()

    errors, replies = [], []
    listening([OSError("down"), echo], scenario, on_error=errors.append, on_message=replies.append)
    assert [error.kind for error in errors] == ["model_error", "invalid_input", "invalid_input"]
    assert [reply.content for reply in replies] == ["a+b"]


def test_listening_stops_when_the_conversation_ends_and_leaves_the_rest_queued():
    async def scenario(queue, chat):
        await type_into(queue, "ab", 1)

    _, queue, task = listening(echo, scenario, max_turns=1)
    assert task.result().unwrap() is None
    assert queue.get_nowait() == "b"


def test_the_end_of_a_call_in_the_background_is_answered():
    async def main():
        replies, inbox = asyncio.Queue(), asyncio.Queue()
        model = ScriptedModel([call("add_slowly", a=1, b=2), "started", "it is 3"])
        agent = Agent(model, tools=[tool(add_slowly, background=True)])
        async with AsyncConversation(agent, on_message=replies.put, max_turns=2) as chat:
            inbox.put_nowait("add")
            (await chat.listen(inbox)).unwrap()
        return [replies.get_nowait().content for _ in range(replies.qsize())]

    assert run(main) == ["started", "it is 3"]


@pytest.mark.parametrize("is_own", [True, False])
def test_cancelling_it_cancels_only_its_own_turn(is_own):
    async def main():
        agent = Agent(ScriptedModel([call("add_slowly", a=1, b=2), "3"]), tools=[add_slowly])
        store = open_store(None)
        chat, other = (AsyncConversation(agent, id="c", store=store) for _ in range(2))
        (await (chat if is_own else other).submit("add")).unwrap()
        task = asyncio.create_task(chat.listen(asyncio.Queue()))
        await asyncio.sleep(0.5)
        task.cancel()
        await asyncio.wait([task])
        await chat.close()
        assert (await other.resume()).unwrap().content == "3"
        return [it.problem.kind for it in other.events() if getattr(it, "problem", None)]

    assert run(main) == ["cancelled"] * is_own


def test_an_item_that_was_stored_as_its_listener_left_is_not_stored_again(monkeypatch):
    async def main():
        store, queue, stored = open_store(None), asyncio.Queue(), asyncio.Event()
        append = store.append

        async def unanswered(id, events):
            is_stored = await append(id, events)
            if events[0].type == "input_queued" and not stored.is_set():
                stored.set()
                raise StoreError("its answer was lost")
            return is_stored

        monkeypatch.setattr(store, "append", unanswered)
        chat = AsyncConversation(Agent(ScriptedModel(echo)), store=store)
        queue.put_nowait("once")
        first = asyncio.create_task(chat.listen(queue))
        await stored.wait()
        first.cancel()
        await asyncio.wait([first])
        second = asyncio.create_task(chat.listen(queue))
        await asyncio.sleep(5)
        second.cancel()
        assert (said(chat.get_messages()), queue.qsize()) == (["once"], 0)

    run(main)


def test_a_listener_stops_once_its_log_is_deleted():
    async def main():
        store, queue = open_store(None), asyncio.Queue()
        chat = AsyncConversation(Agent(model=ScriptedModel(["Hello."])), store=store, id="chat")
        await chat.send_message("Hi")
        listening = asyncio.create_task(chat.listen(queue))
        await asyncio.sleep(20)
        assert not listening.done()
        await store.delete("chat")
        return await asyncio.wait_for(listening, 20)

    error = run(main).failure()
    assert error.kind == "store_error" and "has been deleted" in str(error)
