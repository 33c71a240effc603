"""One conversation among several threads and event loops."""

import asyncio
import contextlib
import contextvars
import gc
import inspect
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.agents import add, echo, said
from support.fake_provider import FakeProvider
from turnfold import Agent, AsyncConversation, Conversation
from turnfold.adapters import open_store
from turnfold.bridge import on_loop
from turnfold.testing import ScriptedModel, call


def test_an_async_conversation_outlives_its_event_loop(tmp_path):
    async def both():
        replies = await asyncio.gather(chat.send_message("a"), chat.send_message("b"))
        assert all(reply.unwrap().content for reply in replies)

    chat = AsyncConversation(
        Agent(ScriptedModel(echo)), store=tmp_path / "c.db", on_delta=lambda _: asyncio.sleep(0)
    )
    asyncio.run(both())
    asyncio.run(both())
    assert len(said(chat.get_messages())) == 4


def test_a_plain_tool_can_append_to_an_async_conversation():
    def note() -> None:
        asyncio.run(chat.update_state("noted", True)).unwrap()

    model = ScriptedModel([call("note"), "ok"])
    chat = AsyncConversation(Agent(model, tools=[note]))
    asyncio.run(chat.send_message("go")).unwrap()
    assert "noted" in model.requests[1].system


def test_a_stream_that_is_left_unread_does_not_hold_up_other_senders():
    agent = Agent(ScriptedModel([call("add", a=1, b=2), "3", echo]), tools=[add])
    chat = Conversation(agent, on_progress=lambda _: None)
    stream = chat.stream_message("a")
    next(stream)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(chat.send_message, "b").result(30).unwrap().content == "b"
    assert list(stream)[-1].unwrap().content == "3"


def test_a_stream_that_is_collected_on_the_engine_is_closed_without_deadlock():
    class Collecting(type(open_store(None))):
        async def append(self, id, events):
            gc.collect()
            return await super().append(id, events)

    model = ScriptedModel([lambda _: asyncio.sleep(600), echo])
    chat = Conversation(Agent(model), store=Collecting())
    cycle = [chat.stream_message("a")]
    cycle.append(cycle)
    next(cycle[0])
    while not model.requests:
        chat.refresh()
    del cycle
    assert chat.send_message("b").unwrap().content == "a+b"


def test_a_program_exits_quietly_despite_a_hung_thread_and_an_open_connection():
    program = """if True:
        import asyncio, sys, time
        from turnfold import model, run_loop, tool
        from turnfold.testing import ScriptedModel, call
        @tool(timeout=0.05)
        async def hang():
            await asyncio.to_thread(time.sleep, 600)
        messages = [{"role": "user", "content": "go"}]
        run_loop(messages, [hang], ScriptedModel([call("hang"), "ok"])).unwrap()
        run_loop(messages, [], model("openai:fake", base_url=sys.argv[1])).unwrap()
    """
    with FakeProvider(["ok"]) as provider:
        command = [sys.executable, "-X", "dev", "-c", program, provider.base_url()]
        run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert run.returncode == 0
    assert "Warning" not in run.stderr


def test_a_message_that_races_the_initial_messages_comes_after_them():
    async def greet(_):
        sending.append(asyncio.create_task(other.send_message("b"), context=contextvars.Context()))
        while not any(event.type == "input_queued" for event in other.events()):
            await asyncio.sleep(0.001)
        await asyncio.sleep(0.02)
        return {"initial_messages": [{"role": "user", "content": "before"}]}

    async def main():
        await other.refresh()
        await first.send_message("a")
        (await sending[0]).unwrap()

    sending, agent, where = [], Agent(ScriptedModel(echo)), {"id": "c", "store": open_store(None)}
    other = AsyncConversation(agent, **where)
    first = AsyncConversation(agent, handlers={"loop": {"on_conversation_started": greet}}, **where)
    asyncio.run(main())
    assert said(first.get_messages()) == ["before", "b", "a"]


@pytest.mark.parametrize("handlers", [{}, {"on_message": lambda reply: None}])
def test_ctrl_c_that_is_noticed_just_as_the_caller_wakes_is_enough(handlers):
    def answer(request):
        # Python handles it on the main thread, but only once something else has woken that.
        time.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        return "hello"

    def press_again():
        pressed_again.append(True)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    pressed_again, rescue = [], threading.Timer(10, press_again)
    chat = Conversation(Agent(ScriptedModel([answer, "again"])), **handlers)
    rescue.start()
    with pytest.raises(KeyboardInterrupt):
        chat.send_message("hi")
    rescue.cancel()
    assert not pressed_again
    assert chat.send_message("and now?").unwrap().content == "again"


def test_work_that_is_cancelled_before_it_begins_on_another_loop_is_closed():
    async def main():
        other, work = asyncio.new_event_loop(), asyncio.sleep(0)
        moving = asyncio.create_task(on_loop(other, work))
        await asyncio.sleep(0)
        moving.cancel()
        await asyncio.wait([moving])
        with contextlib.closing(other):
            await asyncio.to_thread(other.run_until_complete, asyncio.sleep(0.01))
        assert inspect.getcoroutinestate(work) == inspect.CORO_CLOSED

    asyncio.run(main())
