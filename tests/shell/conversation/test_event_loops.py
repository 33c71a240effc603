"""One async object, and callers on two event loops."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from returns.result import Success

from support.polling import wait_until
from turnfold import Agent, AsyncConversation, AsyncRemoteConversation, Delta, Worker
from turnfold.core import Response
from turnfold.core.values.messages import said
from turnfold.testing import ScriptedModel


class Teller(ScriptedModel):
    """It ends each reply only once the event of that name is set."""

    def __init__(self):
        super().__init__([])
        self.events = {"first": threading.Event(), "second": threading.Event()}

    async def respond(self, request, on_delta):
        self.requests.append(request)
        on_delta(Delta("text", text := request.messages[-1].text))
        assert await asyncio.to_thread(self.events[text].wait, 20)
        return Success(Response(said("assistant", text)))


async def stream(chat, model):
    async for item in chat.stream_message("second"):
        if isinstance(item, Delta):
            model.events["second"].set()
    return item


def is_queued(chat):
    return sum(event.type == "input_queued" for event in chat.events()) == 2


@pytest.mark.parametrize("streams", [True, False])
def test_a_caller_outlives_the_loop_that_the_object_was_busy_on(streams):
    chat = AsyncConversation(Agent(model := Teller()))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(asyncio.run, chat.send_message("first"))
        wait_until(lambda: model.requests)
        work = stream(chat, model) if streams else chat.send_message("second")
        second = pool.submit(asyncio.run, work)
        wait_until(lambda: is_queued(chat))
        model.events["first"].set()
        assert first.result(10).unwrap().content == "first"
        if not streams:
            model.events["second"].set()
        assert second.result(10).unwrap().content == "second"


def test_a_stream_is_live_while_another_loop_drives():
    async def listen():
        listening = asyncio.create_task(chat.listen(queue := asyncio.Queue(), settle=0))
        queue.put_nowait("first")
        await asyncio.to_thread(is_over.wait)
        listening.cancel()

    chat, is_over = AsyncConversation(Agent(model := Teller())), threading.Event()
    model.events["first"].set()
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, listen())
        try:
            wait_until(lambda: chat.get_analytics().turn_count)
            assert asyncio.run(stream(chat, model)).unwrap().content == "second"
        finally:
            is_over.set()


def test_a_remote_caller_outlives_the_other_loop_too(tmp_path):
    async def main():
        async with Worker(Agent(model), store=tmp_path / "s.db"):
            first = asyncio.to_thread(asyncio.run, chat.send_message("first"))
            first = asyncio.ensure_future(first)
            await asyncio.to_thread(wait_until, lambda: model.requests)
            second = asyncio.create_task(stream(chat, model))
            await asyncio.to_thread(wait_until, lambda: is_queued(chat))
            model.events["first"].set()
            return [(await each).unwrap().content for each in (first, second)]

    model, chat = Teller(), AsyncRemoteConversation(store=tmp_path / "s.db", timeout=30)
    assert asyncio.run(main()) == ["first", "second"]
