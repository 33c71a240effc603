"""Programs under simulation: processes that race, crash and disagree about the code.

The verdict comes from the tools' own ledger, and from `assert_promises`.
"""

import asyncio
import logging
import random

import pytest

from turnfold import Agent, AsyncConversation, CallFailed, Flow, code_tool, tool, workflow
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core.machine.policy import scheduling
from turnfold.core.values.programs import WAIT_FOR
from turnfold.session import session_of
from turnfold.testing import ScriptedModel, assert_promises, call
from turnfold.testing.processes import Process, VirtualClock, VirtualLoop, current_process

pytest.importorskip("pydantic_monty")

SCRIPT = """
import asyncio
async def once(order):
    while True:
        try:
            return await refund(order=order)
        except RuntimeError:
            if await is_refunded(order=order):
                return
await asyncio.gather(once(4), once(5))
"""


class Slow(Process):
    """Its appends take time, so others get in between a draft and its storing."""

    async def append(self, id, events):
        await asyncio.sleep(self.dice.random() * 0.2)
        stored = await super().append(id, events)
        await asyncio.sleep(self.dice.random() * 0.1)
        return stored


class World:
    def __init__(self, seed):
        self.dice, self.loop, self.disk = random.Random(seed), VirtualLoop(), MemoryStore()
        self.clock, self.locks = VirtualClock(self.loop, self.dice), {}
        self.refunds, self.processes, self.is_calm = [], [], False

        async def pause():
            await asyncio.sleep(self.dice.random())
            current_process.get().check_alive()

        @tool(needs_approval=True)
        async def refund(order: int) -> None:
            await pause()
            if not self.is_calm and self.dice.random() < 0.1:
                raise ConnectionError("the bank is down")
            self.refunds.append(order)
            await pause()

        @tool(repeatable=True)
        async def is_refunded(order: int) -> bool:
            return order in self.refunds

        @tool(repeatable=True)
        async def audit(order: int) -> None:
            await pause()

        self.refund, self.is_refunded, self.audit = refund, is_refunded, audit

    def coder(self):
        """Its first script fails after its refunds."""

        def reply(request):
            result = request.messages[-1].tool_result
            if result is None or result.is_error:
                return call("run_code", code=SCRIPT + ("" if result else "oops"))
            return "Done."

        tools = [code_tool([self.refund, self.is_refunded])]
        return Agent(ScriptedModel(reply), name="coder", tools=tools, max_iterations=99)

    def returns(self, is_next_release):
        async def refund_once(flow, order):
            if is_next_release:
                await flow.call(self.audit, order=order)
            while True:
                try:
                    return await flow.call(self.refund, order=order)
                except CallFailed as failure:
                    if failure.status == "failed":
                        raise
                if await flow.call(self.is_refunded, order=order):
                    return None

        tools, coder = [self.refund, self.is_refunded, self.audit], self.coder()

        @workflow(tools=tools)
        async def inner(flow: Flow, order: int) -> int:
            await refund_once(flow, order)
            return await flow.wait_for("parcel")

        async def later(flow):
            await flow.sleep(2)
            await refund_once(flow, 2)

        @workflow(tools=[*tools, inner, coder])
        async def returns(flow: Flow) -> list:
            asks = flow.ask(inner, 3), flow.ask(coder, "Refund 4 and 5")
            return (await flow.gather(refund_once(flow, 1), later(flow), *asks))[2:]

        return returns

    def open(self, agent):
        process = Slow(self.loop, self.clock, self.disk, self.locks)
        process.dice = self.dice
        self.processes.append(process)
        chat = process.context.run(AsyncConversation, agent, id="run", store=process)
        self.do((process, chat), chat.refresh(), until_done=True)
        return process, chat

    def do(self, seat, work, *, until_done=False):
        task = seat[0].spawn(work)
        self.loop.run(
            600 if until_done else self.dice.random(), until=lambda: until_done and task.done()
        )
        return task.result() if until_done else None

    def next_move(self, chat):
        """Whatever the conversation waits for, as far as this object knows."""
        state = session_of(chat).state
        if pending := state.pending_approvals:
            asked = self.dice.choice(pending)
            was_made = asked.warning and asked.arguments["order"] in self.refunds
            return (chat.deny if was_made else chat.approve)(asked.id)
        if any(it.name == WAIT_FOR for it in state.deferred_calls):
            return chat.signal("parcel", 7, key="scan")
        return chat.resume()

    def run(self, new_agent, others):
        dice = self.dice
        seats = [self.open(new_agent()) for _ in range(2)]
        self.do(seats[0], seats[0][1].submit("go"), until_done=True)
        for _ in range(dice.randint(10, 40)):
            seat = seats[at := dice.randrange(2)]
            if dice.random() < 0.15:
                seat[0].crash()
                seats[at] = self.open(new_agent())
            else:
                self.do(seat, dice.choice([self.next_move, self.next_move, *others])(seat[1]))
        self.is_calm = True
        for process in self.processes:
            process.crash()
        _, chat = seat = self.open(new_agent())
        for _ in range(60):
            if session_of(chat).state.has_open_work:
                self.do(seat, self.next_move(chat), until_done=True)
                self.loop.run(1)
        reply = self.do(seat, chat.resume(), until_done=True)
        assert_promises(chat.events())
        tasks = (task for process in self.processes for task in process.tasks)
        assert [it.exception() for it in tasks if not it.cancelled() and it.exception()] == []
        assert self.loop.errors == []
        return reply.unwrap(), chat.events()


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.CRITICAL, "turnfold")


def run_workflow(seed):
    world = World(seed)
    others = [
        lambda chat: chat.resume(),
        lambda chat: chat.update_state("visits", world.dice.random()),
        lambda chat: chat.signal("parcel", 7, key="scan"),
    ]
    reply, events = world.run(lambda: world.returns(world.dice.random() < 0.5), others)
    assert (reply.output, sorted(world.refunds)) == ([7, "Done."], [1, 2, 3, 4, 5]), seed
    return events


def run_rewinds(seed):
    world = World(seed)

    async def regenerate(chat):
        if (await chat.rewind()).map(lambda _: True).value_or(False):
            await chat.send_message("go")

    _, events = world.run(world.coder, [regenerate, lambda chat: chat.resume()])
    assert sorted(world.refunds) == [4, 5], seed
    return events


def test_a_workflow_makes_each_refund_once():
    logged = repr([run_workflow(seed) for seed in range(8)])
    assert all(
        it in logged for it in ("ProgramFailed", "outcome='unknown'", "credit='", "unasked=('")
    )


def test_a_script_that_is_mended_and_rewound_makes_each_refund_once():
    assert "Rewound" in repr([run_rewinds(seed) for seed in range(8)])


def test_a_loop_that_ignores_credits_is_found(monkeypatch):
    monkeypatch.setattr(scheduling, "credit_for", lambda *_: None)
    with pytest.raises(AssertionError, match="has left a credit"):
        for seed in range(8):
            run_rewinds(seed)
