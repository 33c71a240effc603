"""A line that comes as a turn begins joins it."""

import asyncio

import pytest
from returns.result import Success

from turnfold import Agent, AsyncConversation, Delta
from turnfold.core import Message, ModelSpec, Response, Text
from turnfold.engine.clock import Clock, current_clock
from turnfold.testing import assert_promises, assert_replays


class Hesitant:
    """Its first call shows these deltas, and answers only when it is let."""

    spec = ModelSpec("hesitant")

    def __init__(self, *deltas):
        self.deltas, self.asked = deltas, []
        self.has_begun, self.may_answer = asyncio.Event(), asyncio.Event()

    async def respond(self, request, on_delta):
        self.asked.append([it.text for it in request.messages if it.role == "user"])
        if len(self.asked) == 1:
            for delta in self.deltas:
                on_delta(delta)
            self.has_begun.set()
            await self.may_answer.wait()
        return Success(Response(Message("assistant", (Text("Done."),))))


class Late(Clock):
    ahead = 0

    def now_ms(self):
        return super().now_ms() + self.ahead


@pytest.mark.parametrize(
    ("deltas", "after_ms", "whens", "joins"),
    [
        ((), 0, ["burst"], True),
        ((Delta("reasoning", "Hm"),), 0, ["burst"], True),
        ((Delta("text", "Do"),), 0, ["burst"], False),
        ((), 5_001, ["burst"], False),
        ((), 0, ["after_turn"], False),
        ((), 0, ["after_turn", "burst"], False),
    ],
)
def test_a_burst_gets_one_answer_unless_that_has_begun(deltas, after_ms, whens, joins):
    model, shown, clock = Hesitant(*deltas), [], Late()
    agent = Agent(model, name="desk")

    async def main():
        current_clock.set(clock)
        async with AsyncConversation(agent, on_delta=shown.append) as chat:
            first = asyncio.create_task(chat.send_message("Refund 500"))
            await model.has_begun.wait()
            clock.ahead = after_ms
            for when in whens:
                (await chat.submit("sorry, 50", when=when)).unwrap()
            if not joins:
                await asyncio.sleep(0.05)
                model.may_answer.set()
            (await first).unwrap()
            (await chat.resume()).unwrap()
            return chat.events()

    events = asyncio.run(main())
    assert model.asked == [["Refund 500"], ["Refund 500", *["sorry, 50"] * len(whens)]]
    assert sum(event.type == "turn_ended" for event in events) == (1 if joins else 2)
    assert shown == [*deltas, *[Delta("reset")] * (joins and len(deltas))]
    assert_promises(events)
    assert_replays(events, agent)
