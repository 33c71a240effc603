"""A conversation belongs to one agent."""

import asyncio
import time
from pathlib import Path

import pytest

from support.polling import wait_until
from support.stores import until
from support.temporal import Fleet
from turnfold import (
    Agent,
    AsyncConversation,
    AsyncRemoteConversation,
    LoopError,
    ToolContext,
    Worker,
    tool,
)
from turnfold.adapters import open_store
from turnfold.testing import ScriptedModel, call


def app(what, **options):
    return Agent(ScriptedModel(lambda _: what), instructions=f"You are {what}.", **options)


def giving(agent):
    return lambda *, id, store: AsyncConversation(agent, id=id, store=store)


async def ask(store, id=None, **options):
    """The answer, or the failure."""
    async with AsyncRemoteConversation(id=id, store=store, **{"timeout": 30} | options) as chat:
        result = await chat.send_message("hello")
    return result.value_or(None).content if result.value_or(None) else result.failure()


async def leave_message(agent, store, id):
    async with AsyncConversation(agent, id=id, store=store) as chat:
        (await chat.submit("hello", key="first")).unwrap()


async def answer_in(store, id, timeout=30):
    async with AsyncRemoteConversation(id=id, store=store, timeout=timeout) as chat:
        result = await chat.send_message("hello", key="first")
    return result.map(lambda reply: reply.content).value_or(None)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store.db"


@pytest.mark.parametrize("given", [lambda agent: agent, giving], ids=["agents", "functions"])
def test_two_apps_with_no_names_each_answer_their_own(store_location, given):
    async def main():
        apps = {"shop": app("shop"), "payroll": app("payroll")}
        ids = [f"{what}-{n}" for n in range(5) for what in apps]
        async with (
            Worker(given(apps["payroll"]), store=store_location),
            Worker(given(apps["shop"]), store=store_location),
        ):
            for id in ids:
                await leave_message(apps[id.partition("-")[0]], store_location, id)
            answers = [await answer_in(store_location, id) for id in ids]
        assert answers == ["shop", "payroll"] * 5

    asyncio.run(main())


@pytest.mark.parametrize("given", [lambda agent: agent, giving], ids=["agents", "functions"])
def test_an_agent_with_no_name_is_refused_once_another_has_answered(store_location, given):
    async def main():
        async with Worker(given(app("old")), store=store_location):
            assert await ask(store_location, "c") == "old"
        async with Worker(given(app("old")), store=store_location):  # a restart
            assert await ask(store_location, "c") == "old"
        with pytest.raises(LoopError, match=r'unknown_agent.*name="assistant"'):
            await Worker(given(app("new")), store=store_location).__aenter__()
        async with Worker(app("apart", name="other"), store=store_location):
            assert (await ask(store_location, "c", timeout=0.5)).kind == "timeout"
        async with Worker(app("new", name="assistant"), store=store_location):
            assert await ask(store_location, "c") == "new"
            assert await ask(store_location, agent="assistant") == "new"

    asyncio.run(main())


def test_the_refusal_describes_the_other_agent(store):
    async def main():
        async with Worker(app("the shop"), store=store):
            await ask(store)
        with pytest.raises(LoopError, match="You are the shop"):
            await Worker(app("payroll"), store=store).__aenter__()

    asyncio.run(main())


def test_a_remote_client_names_its_agent_where_several_serve(store_location):
    async def main():
        async with Worker(app("shop", name="shop"), store=store_location):
            assert await ask(store_location, "only") == "shop"
            async with Worker(app("payroll", name="payroll"), store=store_location):
                refusal = await ask(store_location, "neither")
                assert refusal.kind == "unknown_agent"
                assert "'shop'" in refusal.message and "'payroll'" in refusal.message
                for name in ["shop", "payroll"] * 4:
                    assert await ask(store_location, agent=name) == name
                assert await ask(store_location, "only") == "shop"
                assert (await ask(store_location, "only", agent="payroll")).kind == "unknown_agent"
        store = open_store(store_location)
        assert not await store.read("neither")
        assert len(await store.list_logs(agent="payroll")) == 4
        store.close()

    asyncio.run(main())


def test_with_no_worker_yet_a_log_waits_for_the_first_and_then_is_its(store):
    async def main():
        assert (await ask(store, "c", timeout=0.05)).kind == "timeout"
        async with Worker(app("shop", name="shop"), store=store):
            assert await ask(store, "c") == "shop"
        async with Worker(app("payroll", name="payroll"), store=store):
            assert (await ask(store, "c", timeout=0.5)).kind == "timeout"

    asyncio.run(main())


def test_a_transfer_out_of_the_team_hands_the_log_over(store):
    async def main():
        async with (
            Worker(app("old", name="old"), store=store),
            Worker(app("new", name="new"), store=store),
            AsyncRemoteConversation(store=store, agent="old", timeout=30) as chat,
        ):
            assert (await chat.send_message("hi")).unwrap().content == "old"
            (await chat.transfer("new")).unwrap()
            assert (await chat.send_message("hi")).unwrap().content == "new"

    asyncio.run(main())


def test_a_function_needs_names_only_beside_another_agent(store):
    agents = {name: app(name, name=name) for name in ("a", "b")}

    def by_id(*, id, store):
        return AsyncConversation(agents.get(id[0], agents["a"]), id=id, store=store)

    async def main():
        for _ in range(2):
            async with Worker(by_id, store=store):
                ids = [f"{name}{time.time()}" for name in "abab"]
                assert [await ask(store, id) for id in ids] == [*"abab"]
        async with Worker(app("payroll", name="payroll"), store=store):
            assert await ask(store, agent="payroll") == "payroll"
            with pytest.raises(LoopError, match=r"'payroll'.*names="):
                await Worker(by_id, store=store).__aenter__()
            async with Worker(by_id, store=store, names=["a", agents["b"]]):
                assert await ask(store, "b", agent="b") == "b"

    asyncio.run(main())


def test_a_function_that_has_given_nothing_yet_counts_as_serving(store):
    async def main():
        async with (
            Worker(giving(app("shop", name="shop")), store=store),
            Worker(app("payroll", name="payroll"), store=store),
        ):
            assert (await ask(store)).kind == "unknown_agent"
            assert [await ask(store, agent=it) for it in ("shop", "payroll")] == ["shop", "payroll"]

    asyncio.run(main())


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        (app("a"), {"names": ["a"]}),
        (giving(app("a")), {"names": "a"}),
        (giving(app("a")), {"names": []}),
        (giving(app("a")), {"names": [""]}),
        (app("a"), {"retry_for": -1}),
        (app("a"), {"retry_for": float("nan")}),
    ],
)
def test_bad_options_raise(store, agent, options):
    with pytest.raises((TypeError, ValueError), match=r"name|retry_for"):
        Worker(agent, store=store, **options)


@pytest.mark.parametrize("queues", ["shared", "apart"])
def test_two_agents_on_temporal(tmp_path, queues):
    def fleet(name):
        return Fleet(tmp_path / "store.db", tmp_path, (Path(__file__).parent, f"apps:{name}"))

    with fleet("shop") as shop, fleet("payroll") as payroll:
        if queues == "shared":
            payroll.options = shop.options
        shop.start(), payroll.start()
        wait_until(lambda: shop.output().count("serving") == 2, explain=shop.output)
        assert shop.chat().send_message("hi").failure().kind == "unknown_agent"
        for _ in range(3):
            assert shop.chat(agent="shop").send_message("hi").unwrap().content == "from the shop"
            reply = payroll.chat(agent="payroll").send_message("hi").unwrap()
            assert reply.content == "from payroll"


# A sender who has the agent keeps its turn.


def desk(seen, hold=None, **options):
    async def whose(context: ToolContext) -> str:
        seen.append(context.deps)
        await (hold.wait() if hold else asyncio.sleep(0))
        return "ok"

    def script(request):
        return call("whose") if request.messages[-1].role == "user" else "done"

    return Agent(ScriptedModel(script), name="desk", tools=[tool(whose, **options)])


async def slow(*_):
    await asyncio.sleep(0.3)


def test_a_sender_drives_its_turn_though_a_worker_is_quicker(store_location):
    async def main():
        agent, handlers = desk(seen := []), {"loop": {"on_message_sent": slow}}
        where = {"store": store_location, "deps": "tenant", "handlers": handlers}
        async with Worker(agent, store=store_location), AsyncConversation(agent, **where) as chat:
            for _ in range(2):
                (await chat.send_message("go")).unwrap()
        assert seen == ["tenant"] * 2

    asyncio.run(main())


def test_a_sender_who_waits_behind_a_workers_turn_drives_the_next(store_location):
    async def main():
        agent = desk(seen := [], hold := asyncio.Event())
        where = {"id": "c", "store": store_location}
        async with (
            Worker(agent, store=store_location),
            AsyncConversation(agent, deps="tenant", **where) as chat,
        ):
            (await chat.submit("for the worker")).unwrap()
            await until(lambda: seen)
            sending = asyncio.create_task(chat.send_message("mine"))
            await until(lambda: sum(it.type == "input_queued" for it in chat.events()) == 2)
            hold.set()
            (await sending).unwrap()
            (await chat.submit("for the worker again")).unwrap()
            await until(lambda: len(seen) == 3)
        assert seen == [None, "tenant", None]

    asyncio.run(main())


def test_an_approver_who_has_the_agent_runs_the_call(store):
    async def main():
        agent = desk(seen := [], needs_approval=True)
        async with (
            Worker(agent, store=store),
            AsyncConversation(agent, store=store, deps="tenant") as chat,
        ):
            for _ in range(5):
                (pending,) = (await chat.send_message("go")).unwrap().pending
                (await chat.approve(pending.id)).unwrap()
        assert seen == ["tenant"] * 5

    asyncio.run(main())
