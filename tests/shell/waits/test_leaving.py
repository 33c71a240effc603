"""Callers that leave, close or overlap, while a driver goes on without them."""

import asyncio
import contextvars
import threading

import anyio
import pytest

from support.agents import refund_tool
from turnfold import Agent, AsyncConversation, Conversation, tool
from turnfold.testing import ScriptedModel, call

REFUND = call("refund", order="7")


class Gate:
    """Holds a model's reply, or a background call, until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    async def passed(self):
        self.reached.set()
        await self.opened.wait()

    def reply(self, reply):
        async def held(request):
            await self.passed()
            return reply

        return held

    def tool(self):
        @tool(background=True)
        async def report() -> str:
            await self.passed()
            return "The report."

        return report


@pytest.mark.parametrize("beside_a_background_call", [False, True])
def test_a_cancelled_send_cancels_its_turn(beside_a_background_call):
    async def main():
        ledger, model_gate, job_gate = [], Gate(), Gate()
        first = [call("report")] if beside_a_background_call else []
        model = ScriptedModel([*first, "Started.", model_gate.reply(REFUND), "Noted."])
        agent = Agent(model, tools=[job_gate.tool(), refund_tool(ledger)])
        async with AsyncConversation(agent) as chat:
            await chat.send_message("Start")
            sending = asyncio.create_task(chat.send_message("Refund it"))
            await model_gate.reached.wait()
            sending.cancel()
            await asyncio.wait([sending])
            model_gate.opened.set()
            job_gate.opened.set()
            await chat.resume()
        return ledger

    assert asyncio.run(main()) == []


def test_a_cancel_scope_that_cancels_at_every_await_still_ends_the_turn():
    async def main():
        ledger, gate = [], Gate()
        agent = Agent(ScriptedModel([gate.reply(REFUND), "Done."]), tools=[refund_tool(ledger)])
        chat = AsyncConversation(agent)
        async with anyio.create_task_group() as group:
            group.start_soon(chat.send_message, "Refund it")
            await gate.reached.wait()
            group.cancel_scope.cancel()
        gate.opened.set()
        await asyncio.sleep(0.2)
        return ledger, chat.events()[-1].type

    assert asyncio.run(main()) == ([], "turn_ended")


def test_closing_from_a_handler_raises_instead_of_waiting_for_itself():
    async def main():
        gate, raised = Gate(), asyncio.Future()

        async def on_message(reply):
            if reply.content == "Noted.":
                try:
                    await chat.close()
                except RuntimeError as error:
                    raised.set_result(str(error))

        agent = Agent(ScriptedModel([call("report"), "Started.", "Noted."]), tools=[gate.tool()])
        async with AsyncConversation(agent, on_message=on_message) as chat:
            await chat.send_message("Start")
            gate.opened.set()
            return await raised

    assert "waits for this handler" in asyncio.run(main())


def test_closing_during_another_tasks_send_waits_for_background_calls_and_starts_nothing(tmp_path):
    async def main():
        model_gate, job_gate = Gate(), Gate()
        model = ScriptedModel([call("report"), model_gate.reply("Started."), "Noted."])
        agent = Agent(model, tools=[job_gate.tool()])
        chat = AsyncConversation(agent, id="c", store=tmp_path / "a.db")
        sending = asyncio.create_task(chat.send_message("Start"))
        await model_gate.reached.wait()
        await job_gate.reached.wait()
        closing = asyncio.create_task(chat.close())
        await asyncio.sleep(0)
        model_gate.opened.set()
        assert (await sending).unwrap().content == "Started."
        assert not closing.done()
        job_gate.opened.set()
        await closing
        assert [event.type for event in chat.events()[-2:]] == ["tool_finished", "input_queued"]
        assert len(model.requests) == 2

    asyncio.run(main())


def test_a_later_callers_turn_has_its_own_context_and_thread():
    request, finished = contextvars.ContextVar("request"), threading.Event()
    seen, handled = [], []

    @tool(background=True)
    def report() -> str:
        finished.wait(30)
        return "The report."

    def whoami() -> str:
        seen.append(request.get())
        return "You."

    def on_message(reply):
        handled.append((reply.content, threading.current_thread()))

    model = ScriptedModel([call("report"), "One.", call("whoami"), "Two.", "Noted."])
    with Conversation(Agent(model, tools=[report, whoami]), on_message=on_message) as chat:
        for name in ("first", "second"):
            request.set(name)
            chat.send_message("Hello").unwrap()
        so_far = list(handled)
        finished.set()
    assert seen == ["second"]
    assert so_far == [(text, threading.current_thread()) for text in ("One.", "Two.")]
