"""A signal from a client without the guards is put to them, whether or not a wait takes it."""

import asyncio

import pytest

from turnfold import Block, Conversation, Guard, RemoteConversation, Replace, Worker, workflow
from turnfold.core import replay
from turnfold.testing import assert_promises, assert_replays


def cards(text, context):
    if "bomb" in text:
        return Block("a threat")
    return Replace(text.replace("4111x", "****")) if "4111x" in text else None


def collector(guard=cards, *, is_nested=False):
    guards = [Guard(result=guard)]

    @workflow(tools=[], guards=[] if is_nested else guards)
    async def collect(flow, text: str):
        return [await flow.wait_for("first"), await flow.wait_for("second")]

    @workflow(tools=[collect], guards=guards)
    async def outer(flow, text: str):
        return await flow.ask(collect, text)

    return outer if is_nested else collect


def signal(place, *signals):
    with RemoteConversation(**place) as remote:
        for name, value in signals:
            remote.signal(name, value).unwrap()


def stored(place):
    with RemoteConversation(**place) as remote:
        return remote.events()


@pytest.mark.parametrize("is_nested", [False, True])
def test_what_they_keep_out_is_overwritten_and_reaches_no_wait(place, is_nested):
    agent = collector(is_nested=is_nested)
    with Conversation(agent, **place) as run:
        run.send_message("Go.").unwrap()
        signal(place, ("other", "4111x"), ("other", "fine"), ("second", "bomb"))
        signal(place, ("second", {"card": "4111x"}), ("first", 1))
        assert run.resume().unwrap().output == [1, {"card": "****"}]
    events = stored(place)
    assert "4111x" not in repr(events) and "bomb" not in repr(events)
    assert [it.text for it in replay(events).unwrap().signals] == ["****", "fine"]
    assert_promises(events)
    assert_replays(events, agent)


@pytest.mark.parametrize("leave", [Conversation.cancel, Conversation.pause])
def test_a_worker_asks_them_though_no_run_can_go_on(place, leave):
    with Conversation(collector(), **place) as run:
        run.send_message("Go.").unwrap()
        leave(run).unwrap()
    signal(place, ("late", "4111x"))

    async def work():
        async with Worker(collector(), store=place["store"]), asyncio.timeout(10):
            while "4111x" in repr(await asyncio.to_thread(stored, place)):
                await asyncio.sleep(0.02)

    asyncio.run(work())
    assert [it.text for it in replay(stored(place)).unwrap().signals] == ["****"]


def test_stricter_guards_overwrite_what_the_first_had_left(place):
    with Conversation(collector(), **place) as run:
        run.send_message("Go.").unwrap()
        signal(place, ("second", "4111x pin 9876x"))
        assert run.resume().unwrap().status == "waiting"
    assert "**** pin 9876x" in repr(stored(place))
    stricter = collector(lambda text, context: Replace(text.replace("9876x", "?")))
    with Conversation(stricter, **place) as run:
        run.signal("first", 1).unwrap()
        assert run.resume().unwrap().output == [1, "**** pin ?"]
    assert "9876x" not in repr(stored(place))
