"""A watcher has each event once, and exactly the text of each reply."""

import asyncio
import contextlib

import pytest
from returns.result import Failure, Success

from support.watching import ReleasedStore, watch_turn
from turnfold import (
    Agent,
    AsyncConversation,
    AsyncRemoteConversation,
    Conversation,
    Delta,
    Guard,
    LoopError,
    Replace,
    Worker,
    tool,
)
from turnfold.adapters import open_store
from turnfold.core.values.exchange import Fault, Response
from turnfold.core.values.messages import said
from turnfold.core.values.problem import Problem
from turnfold.engine import observer as feed
from turnfold.testing import ScriptedModel, call

OVERLOADED = Fault(Problem("overloaded", "busy"), "transient", retry_after_ms=1)


class Speaker(ScriptedModel):
    """For each call: the deltas that it shows, and then its whole text or its fault."""

    def __init__(self, *calls):
        super().__init__([])
        self._calls = iter(calls)

    async def respond(self, request, on_delta):
        *deltas, end = next(self._calls)
        for delta in deltas:
            on_delta(Delta("text", delta) if isinstance(delta, str) else delta)
        await asyncio.sleep(0.02)  # a store in memory has passed them on by then
        return Failure(end) if isinstance(end, Fault) else Success(Response(said("assistant", end)))


def watched(agent, store=None):
    async def main():
        async with AsyncConversation(agent, store=store) as chat:
            watching = asyncio.create_task(watch_turn(chat))
            await asyncio.sleep(0.02)
            (await chat.send_message("Go.")).unwrap()
            return await watching

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("calls", "seen"),
    [
        ([("a", "b", "ab")], "text:a text:b model_replied"),
        ([("a", "abc")], "text:a text:bc model_replied"),
        ([("x", "ab")], "text:x reset: text:ab model_replied"),
        ([(Delta("reasoning", "hm"), "a")], "reasoning:hm text:a model_replied"),
        ([("x", OVERLOADED), ("a", "a")], "text:x reset: model_failed text:a model_replied"),
    ],
)
def test_the_deltas_of_a_call_come_to_its_text(calls, seen):
    assert watched(Agent(Speaker(*calls))) == seen.split()


def test_an_answer_that_is_sent_back_is_reset_and_a_final_tools_is_shown():
    @tool(final=True)
    def finish() -> str:
        """Finish."""
        return "right"

    def validate(output, context):
        return None if output == "right" else "Try again."

    model = ScriptedModel(["wrong", call("finish")])
    seen = watched(Agent(model, tools=[finish], validate_output=validate))
    assert (
        " ".join(seen) == "text:wrong model_replied reset: nudged model_replied text:right answered"
    )


def test_text_that_a_guard_replaces_reaches_no_watcher():
    agent = Agent(Speaker(("secret", "secret")), guards=[Guard(output=lambda *_: Replace("ok"))])
    assert watched(agent) == ["text:ok", "model_replied"]


def test_with_a_store_of_the_users_own_text_comes_whole():
    assert watched(Agent(Speaker(("a", "b", "ab"))), ReleasedStore()) == [
        "text:ab",
        "model_replied",
    ]


def test_text_that_is_left_over_from_a_finished_call_is_not_shown():
    async def main():
        store = open_store(None)
        chat = AsyncConversation(Agent(ScriptedModel(["one", "two"])), store=store)
        (await chat.send_message("Go.")).unwrap()
        *_, replied, ended = chat.events()
        store.publish(chat.id, replied.basis, Delta("text", "on"))
        assert await watch_turn(chat) == ["text:one", "model_replied"]
        watching = asyncio.create_task(watch_turn(chat, ended.seq))
        await asyncio.sleep(0.02)
        (await chat.send_message("Go.")).unwrap()
        assert await watching == ["text:two", "model_replied"]

    asyncio.run(main())


def test_a_watcher_who_does_not_read_holds_nobody_up_and_misses_nothing(any_store):
    async def main():
        chat = AsyncRemoteConversation(store=any_store, timeout=60)
        agent = Agent(ScriptedModel(lambda request: f"Reply {len(request.messages)} is here. "))
        async with Worker(agent, store=any_store), contextlib.aclosing(chat.watch()) as items:
            (await chat.pause()).unwrap()
            events, text = [await anext(items)], ""
            (await chat.resume()).unwrap()
            replies = [(await chat.send_message("Go.")).unwrap().content for _ in range(3)]
            await chat.load_history()
            while len(events) < len(chat.events()):
                if isinstance(item := await anext(items), Delta):
                    text += item.text
                else:
                    events.append(item)
            assert (events, text) == (chat.events(), "".join(replies))

    asyncio.run(main())


def test_another_user_is_shown_nothing_even_if_they_came_first(any_store):
    async def main():
        stranger = AsyncRemoteConversation(id="a", store=any_store, user_id="bob")
        early = asyncio.ensure_future(anext(stranger.watch()))
        await asyncio.sleep(0.05)
        await AsyncRemoteConversation(id="a", store=any_store, user_id="ann").submit("private")
        for watching in (early, anext(stranger.watch(1))):
            with pytest.raises(LoopError, match="does not belong"):
                await watching

    asyncio.run(main())


def test_a_blocking_watcher_is_told_of_a_deletion_and_of_a_bad_position(any_store, monkeypatch):
    monkeypatch.setattr(feed, "_QUIET", 0.05)
    chat = Conversation(Agent(ScriptedModel([])), store=any_store)
    chat.pause().unwrap()
    items = chat.watch(len(chat.events()) - 1)
    assert next(items).type == "paused"
    asyncio.run(any_store.delete(chat.id))
    with pytest.raises(LoopError, match="deleted"):
        next(items)
    for after in (-1, "3", None):
        with pytest.raises((TypeError, ValueError), match="after must be"):
            chat.watch(after)
