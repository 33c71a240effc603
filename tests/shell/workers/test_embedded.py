"""A `Worker` and its clients in one process."""

import asyncio
import contextlib
from datetime import UTC, datetime

import pytest

from support.agents import said
from support.stores import until
from support.watching import ReleasedStore
from turnfold import (
    Agent,
    AsyncConversation,
    AsyncRemoteConversation,
    Compaction,
    Conversation,
    Delta,
    LoopError,
    Progress,
    RemoteConversation,
    Worker,
    tool,
)
from turnfold import session as handle
from turnfold import worker as work_finder
from turnfold.adapters import open_store
from turnfold.adapters.stores import StoreError
from turnfold.testing import ScriptedModel, call


def echo(request):
    return f"you said {request.messages[-1].text}"


def lookup(order: str) -> str:
    """Look an order up."""
    return "shipped"


def test_it_answers_and_the_client_has_the_getters(store_location):
    async def main():
        agent = Agent(ScriptedModel(echo), instructions="Be brief.")
        async with (
            Worker(agent, store=store_location),
            AsyncRemoteConversation(store=store_location, timeout=60) as chat,
        ):
            (await chat.update_metadata("plan", "gold")).unwrap()
            assert (await chat.send_message("hi")).unwrap().content == "you said hi"
            assert [it.text for it in chat.get_messages()] == ["Be brief.", "hi", "you said hi"]
            assert (chat.get_metadata(), chat.get_analytics().turn_count) == ({"plan": "gold"}, 1)
            assert [it.streamed for it in chat.events() if it.type == "model_replied"] == [True]
            async with (await chat.fork()).unwrap() as fork:
                assert (await fork.send_message("on")).unwrap().content == "you said on"
                assert len(fork.get_messages()) == len(chat.get_messages()) + 2

    asyncio.run(main())


def test_a_remote_stream_has_what_a_local_one_has(store_location):
    def agent():
        script = [["Let me see.", call("lookup", order="7")], "It has shipped."]
        return Agent(ScriptedModel(script), tools=[lookup])

    async def shown(chat):
        *items, result = [item async for item in chat.stream_message("Where is it?")]
        kinds = (f"<{it.type}>" if isinstance(it, Progress) else it.text for it in items)
        return "".join(kinds), result.unwrap().content

    async def main():
        async with (
            Worker(agent(), store=store_location),
            AsyncRemoteConversation(store=store_location) as chat,
        ):
            return await shown(chat), await shown(AsyncConversation(agent()))

    remote, local = asyncio.run(main())
    assert remote == local
    assert remote[0] == (
        "<thinking>Let me see.<tool_execution><tool_result><thinking>It has shipped.<complete>"
    )


async def answers(chat):
    return said((await chat.read()).unwrap().messages, "assistant")


def test_input_from_this_process_needs_no_poll_and_leaving_a_stream_cancels_nothing(monkeypatch):
    monkeypatch.setattr(work_finder, "_POLL", 3600)
    store, may_answer = open_store(None), asyncio.Event()

    async def slowly(request):
        await may_answer.wait()
        return "Done."

    async def main():
        agent = Agent(ScriptedModel([call("lookup", order="7"), slowly]), tools=[lookup])
        async with Worker(agent, store=store), AsyncRemoteConversation(store=store) as chat:
            await asyncio.sleep(0.05)
            async with contextlib.aclosing(chat.stream_message("Go.")) as items:
                await anext(items)
            may_answer.set()
            await until(lambda: answers(chat))
            assert await answers(chat) == ["Done."]

    asyncio.run(main())


def test_it_leaves_an_agent_that_it_does_not_know_to_one_that_does(any_store):
    sales, billing = (Agent(ScriptedModel(echo), name=name) for name in ("sales", "billing"))

    async def main():
        chat = AsyncRemoteConversation(store=any_store, timeout=60)
        assert "none to transfer from" in (await chat.transfer(billing)).failure().message
        (await AsyncConversation(sales, id=chat.id, store=any_store).update_state("a", 1)).unwrap()
        (await chat.transfer("billing")).unwrap()
        (await chat.submit("hi", at=datetime.now(UTC))).unwrap()
        async with Worker(sales, store=any_store, concurrency=1):
            other = AsyncRemoteConversation(store=any_store, timeout=60)
            assert (await other.send_message("hi")).unwrap().metadata["agent"] == "sales"
            assert (await any_store.read(chat.id))[-1].type == "input_scheduled"
            async with Worker(billing, store=any_store):
                await until(lambda: answers(chat))

    asyncio.run(main())


def test_the_customer_is_answered_while_a_background_call_runs_and_stopping_waits_for_it():
    store, may_finish = open_store(None), asyncio.Event()

    async def refund() -> str:
        """Refund."""
        await may_finish.wait()
        return "refunded"

    async def main():
        model = ScriptedModel([call("refund"), "Under way.", "Hello."])
        agent = Agent(model, name="desk", tools=[tool(refund, background=True)])
        chat = AsyncRemoteConversation(store=store, timeout=60)
        async with Worker(agent, store=store):
            assert (await chat.send_message("Refund.")).unwrap().content == "Under way."
            assert (await chat.send_message("Hello?")).unwrap().content == "Hello."
            asyncio.get_running_loop().call_later(0.05, may_finish.set)
        async with Worker(Agent(ScriptedModel(echo), name="desk"), store=store):
            assert "refunded" in (await chat.resume()).unwrap().content

    asyncio.run(main())


def test_a_long_log_is_not_read_to_send_though_getters_and_failures_have_all_of_it():
    store, read, seen = open_store(None), [], []
    compaction = Compaction(max_tokens=40, keep_recent=2)
    agent = Agent(ScriptedModel(lambda request: "Noted."))
    with Conversation(agent, id="long", store=store, compaction=compaction, lazy=True) as chat:
        for number in range(30):
            chat.send_message(str(number)).unwrap()
    real = store.read

    async def counting(id, after=0):
        read.append(after)
        return await real(id, after)

    def opener(*, id, store):
        def on_message(reply):
            if reply.metadata["turn"] == 32:
                seen.append(len(chat.get_messages()))

        chat = AsyncConversation(
            agent, id=id, store=store, compaction=compaction, on_message=on_message
        )
        return chat

    async def main():
        chat = AsyncRemoteConversation(id="long", store=store, timeout=60)
        async with Worker(opener, store=store):
            (await chat.send_message("one")).unwrap()
            assert min(read) > 0
            (await chat.send_message("two")).unwrap()
        assert len(chat.get_messages()) == len(chat.export_conversation()["messages"]) == 64
        assert len((await chat.approve("nothing")).failure().messages) == 64
        fresh = AsyncRemoteConversation(id="long", store=store)
        assert len((await fresh.read()).unwrap().messages) == 64

    store.read = counting
    asyncio.run(main())
    assert seen == [64]


def test_a_failed_or_empty_append_makes_no_log(any_store):
    chat = RemoteConversation(store=any_store, timeout=60)
    for result in (chat.approve("a"), chat.deny("a"), chat.resolve("a", 1), chat.submit(" ")):
        assert result.failure().kind == "invalid_input"
    assert (chat.cancel().unwrap(), chat.unschedule("k").unwrap()) == (False, False)
    assert (chat.resume().unwrap().content, chat.get_messages()) == ("", [])
    with pytest.raises(ValueError, match="naive"):
        chat.submit("later", at=datetime(2030, 1, 1))
    assert list(asyncio.run(any_store.list_logs())) == []


def test_with_no_worker_a_timeout_says_that_the_input_is_stored(any_store):
    chat = RemoteConversation(store=any_store, timeout=0.05)
    *_, result = chat.stream_message("hello")
    assert (result.failure().kind, len(chat.read().unwrap().inbox)) == ("timeout", 1)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"store": None}, "in memory"),
        ({"store": ReleasedStore()}, "find_work"),
        ({"concurrency": 0}, "concurrency"),
        ({"grace": float("nan")}, "grace"),
        ({"agent": len}, "neither an Agent"),
    ],
)
def test_a_mistake_in_a_workers_options_raises_at_once(mistake, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Worker(**{"agent": Agent(ScriptedModel([])), "store": "store.db"} | mistake)


def test_what_cannot_be_opened_is_tried_again_only_while_it_has_work(monkeypatch):
    monkeypatch.setattr(work_finder, "_POLL", 0.005)
    monkeypatch.setattr(work_finder, "_FIRST_RETRY", 0.005)
    monkeypatch.setattr(work_finder, "_LONGEST_RETRY", 0.005)
    store, tries = open_store(None), []

    def opener(*, id, store):
        tries.append(id)
        return "no conversation"

    async def main():
        for id in ("deleted", "kept"):
            (await AsyncRemoteConversation(id=id, store=store).submit("hi")).unwrap()
        async with Worker(opener, store=store):
            await until(lambda: tries.count("deleted") > 2)
            await store.delete("deleted")
            count = len(tries)
            await until(lambda: len(tries) > count + 6)
            assert set(tries[-5:]) == {"kept"}

    asyncio.run(main())


def test_a_reply_that_can_never_be_stored_is_paid_for_again_only_after_input(monkeypatch, caplog):
    monkeypatch.setattr(work_finder, "_POLL", 0.005)
    monkeypatch.setattr(work_finder, "_FIRST_RETRY", 0.005)
    monkeypatch.setattr(work_finder, "_LONGEST_RETRY", 0.005)
    monkeypatch.setattr(handle, "wake_workers", lambda id: None)  # as from another process
    store, model = open_store(None), ScriptedModel(["bad", "Fine."])
    real = store.append

    async def refusing(id, events):
        if any(it.type == "model_replied" and it.message.text == "bad" for it in events):
            raise StoreError("it cannot be written", kind="corrupt_log")
        return await real(id, events)

    async def main():
        chat = AsyncRemoteConversation(store=store, timeout=60)
        async with Worker(Agent(model), store=store):
            (await chat.submit("hi")).unwrap()
            await until(lambda: "cannot be written" in caplog.text)
            await asyncio.sleep(0.1)
            assert len(model.requests) == 1
            assert (await chat.send_message("again", when="now")).unwrap().content == "Fine."

    store.append = refusing
    asyncio.run(main())


def test_it_outlasts_an_outage_but_does_not_start_in_one(monkeypatch, caplog):
    monkeypatch.setattr(work_finder, "_POLL", 0.005)
    store, refused = open_store(None), []

    async def away(*_, **__):
        refused.append(True)
        raise StoreError("the store is away", transient=True)

    async def main():
        worker = Worker(Agent(ScriptedModel(echo)), store=store)
        store.servers = away
        with pytest.raises(LoopError, match="is away"):
            await worker.__aenter__()
        del store.servers
        async with worker, AsyncRemoteConversation(store=store, timeout=60) as chat:
            store.find_work = away
            (await chat.submit("hi")).unwrap()
            await until(lambda: len(refused) > 5)
            del store.find_work
            await until(lambda: answers(chat))

    asyncio.run(main())
    assert caplog.text.count("is away") == 1


def test_two_workers_answer_a_crowd_once_each_within_their_concurrency(store_location):
    running, most = set(), [0]

    async def counting(request):
        running.add(text := request.messages[-1].text)
        most[0] = max(most[0], len(running))
        await asyncio.sleep(0.01)
        running.remove(text)
        return text

    async def customer(number):
        async with AsyncRemoteConversation(store=store_location, timeout=60) as chat:
            for text in (f"{number} asks once", f"{number} asks twice"):
                *items, result = [item async for item in chat.stream_message(text)]
                streamed = "".join(it.text for it in items if isinstance(it, Delta))
                assert streamed == result.unwrap().content == text

    async def main():
        first, second = (Worker(Agent(model), store=store_location, concurrency=2) for _ in "ab")
        async with first, second:
            await asyncio.gather(*map(customer, range(12)))

    model = ScriptedModel(counting)
    asyncio.run(main())
    assert (len(model.requests), most[0] <= 4) == (24, True)
