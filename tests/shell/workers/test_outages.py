"""Under a worker, a provider's outage is a wait."""

import asyncio
import contextlib
import logging
import threading
from pathlib import Path

import pytest

from support.agents import said
from support.fake_provider import FakeProvider, Raw, Say
from support.polling import wait_until
from support.stores import until
from support.temporal import Fleet
from turnfold import Agent, AsyncConversation, AsyncRemoteConversation, Worker, tool
from turnfold.adapters import open_store
from turnfold.core import Fault
from turnfold.core.values.problem import Problem
from turnfold.testing import ScriptedModel, assert_promises, call

AWAY = Fault(Problem("model_error", "503 from the provider"), "transient")


@pytest.mark.slow
@pytest.mark.parametrize("setup", ["sqlite", "postgres", "temporal"])
def test_every_message_is_answered_once_though_the_worker_is_killed(setup, request, tmp_path):
    """Where our clock is the only one, the outage lasts ten minutes."""
    store = request.getfixturevalue("postgres_url") if setup == "postgres" else tmp_path / "s.db"
    agent, is_up = (Path(__file__).parent, "apps:online"), threading.Event()

    def respond(body):
        return Say("answered") if is_up.is_set() else Raw(503, {"error": {"message": "down"}})

    def waiting():
        return asyncio.run(opened.list_logs(status="waiting"))

    def put_the_clock_on(minutes):
        if setup != "temporal":
            (tmp_path / "ahead").write_bytes(b"." * minutes)

    with (
        FakeProvider(respond) as provider,
        Fleet(store, tmp_path, agent, on_temporal=setup == "temporal") as fleet,
        contextlib.closing(open_store(store)) as opened,
    ):
        environment = {"SHOP_PROVIDER": provider.base_url("anthropic")}
        worker = fleet.start(**environment)
        chats = [fleet.chat(f"c{n}", agent="shop") for n in range(5)]
        for chat in chats:
            chat.submit("hello", key="k").unwrap()
        wait_until(lambda: len(waiting()) == 5, explain=fleet.output)
        assert all(log.due_at for log in waiting())
        # A warning comes just after its append, so the kill must wait for them.
        wait_until(lambda: fleet.output().count("waits for its provider") == 5)
        assert chats[0].id in fleet.output()
        fleet.kill(worker)
        put_the_clock_on(10)
        asked = len(provider.requests)
        fleet.start(**environment)
        wait_until(lambda: len(provider.requests) >= asked + 5, explain=fleet.output)
        wait_until(lambda: len(waiting()) == 5)
        is_up.set()
        put_the_clock_on(11)
        for chat in chats:
            assert chat.send_message("hello", key="k").unwrap().content == "answered"
            assert said(chat.get_messages(), "assistant") == ["answered"]
            assert_promises(chat.events())
        assert fleet.output().count("waits for its provider") == 5


def flaky(replies):
    return Agent(ScriptedModel(lambda _: replies[0]), name="desk", max_retries=0)


def test_a_remote_sender_goes_on_waiting_and_a_resume_tries_at_once(tmp_path, caplog):
    async def main():
        replies, store = [AWAY], tmp_path / "s.db"
        clerk = flaky(replies).as_tool(name="clerk")
        boss = Agent(ScriptedModel([call("clerk", task="look"), "Done."]), name="b", tools=[clerk])
        async with (
            Worker(boss, store=store) as worker,
            AsyncRemoteConversation(store=store) as chat,
        ):
            sending = asyncio.create_task(chat.send_message("hello"))
            await until(lambda: "503 from the provider" in caplog.text)
            await until(lambda: worker.stats().running == 0)
            assert not sending.done()
            replies[0] = "found"
            assert (await chat.resume()).unwrap().content == "Done."
            assert (await sending).unwrap().content == "Done."

    asyncio.run(main())


@pytest.mark.parametrize("retry_for", [0, 0.3])
def test_past_retry_for_the_turn_fails_and_the_logger_is_told(tmp_path, caplog, retry_for):
    async def main():
        store = tmp_path / "s.db"
        async with (
            Worker(flaky([AWAY]), store=store, retry_for=retry_for) as worker,
            AsyncRemoteConversation(id="c", store=store, timeout=30) as chat,
        ):
            assert (await chat.send_message("hello")).failure().kind == "model_error"
            await until(lambda: worker.stats().failed == 1)

    asyncio.run(main())
    warnings = [it.getMessage() for it in caplog.records if it.levelno == logging.WARNING]
    assert len(warnings) == (2 if retry_for else 1)
    assert warnings[-1] == "a turn of conversation 'c' failed (model_error): 503 from the provider"


def test_a_caller_who_drives_gets_the_failure_beside_a_worker(tmp_path):
    async def main():
        agent, store = flaky([AWAY]), tmp_path / "s.db"
        async with Worker(agent, store=store), AsyncConversation(agent, store=store) as chat:
            assert (await chat.send_message("hello")).failure().kind == "model_error"

    asyncio.run(main())


def test_a_caller_who_drives_does_not_fail_a_turn_that_waits_under_a_worker(tmp_path):
    async def main():
        agent, where = flaky(replies := [AWAY]), {"id": "c", "store": tmp_path / "s.db"}
        async with (
            Worker(agent, store=where["store"]),
            AsyncRemoteConversation(timeout=30, **where) as remote,
            AsyncConversation(agent, **where) as local,
        ):
            sending = asyncio.create_task(remote.send_message("first"))
            await until(lambda: any(it.type == "turn_postponed" for it in remote.events()))
            for result in (await local.send_message("second"), await local.resume()):
                assert "will be answered" in result.failure().message
            replies[0] = "Back."
            assert (await local.send_message("third")).unwrap().content == "Back."
            assert (await sending).unwrap().content == "Back."
            replies[0] = AWAY
            assert "503" in (await local.send_message("its own")).failure().message
            assert_promises(local.events())

    asyncio.run(main())


@pytest.mark.parametrize("own_method", ["send_message", "resume"])
def test_a_caller_who_drives_does_not_fail_a_message_that_was_left_for_a_worker(
    own_method, tmp_path
):
    async def main():
        agent, where = flaky(replies := [AWAY]), {"id": "c", "store": tmp_path / "s.db"}
        async with Worker(agent, store=where["store"]):
            pass  # it is being deployed
        async with (
            AsyncRemoteConversation(timeout=30, **where) as remote,
            AsyncConversation(agent, **where) as local,
        ):
            await remote.submit("first", key="first")
            own = local.send_message("second") if own_method == "send_message" else local.resume()
            assert "will be answered" in (await own).failure().message
            replies[0] = "Back."
            async with Worker(agent, store=where["store"]):
                assert (await remote.send_message("first", key="first")).unwrap().content == "Back."
            assert_promises(remote.events())

    asyncio.run(main())


@pytest.mark.parametrize("in_background", [False, True])
def test_a_caller_who_drives_does_not_fail_a_message_that_came_meanwhile(in_background, tmp_path):
    """It joins the caller's turn, or gets a turn while the caller's background call runs."""

    async def main():
        may_finish, where = asyncio.Event(), {"id": "c", "store": tmp_path / "s.db"}

        @tool(background=in_background)
        async def look() -> str:
            await remote.submit("theirs", key="theirs", when=when)
            await may_finish.wait()
            return "seen"

        def reply(request):
            if len(request.messages) == 1:
                return call("look")
            return replies[0] if "theirs" in said(request.messages, "user") else "Looking."

        replies, when = [AWAY], "after_turn" if in_background else "next_step"
        agent = Agent(ScriptedModel(reply), name="desk", tools=[look], max_retries=0)
        async with Worker(agent, store=where["store"]):
            pass  # it is being deployed
        async with AsyncRemoteConversation(timeout=30, **where) as remote:
            async with AsyncConversation(agent, **where) as local:
                if not in_background:
                    may_finish.set()
                await local.send_message("ours")
                await until(lambda: any(it.type == "turn_postponed" for it in local.events()))
                may_finish.set()
            replies[0] = "Back."
            async with Worker(agent, store=where["store"]):
                await remote.resume()
                answer = await remote.send_message("theirs", key="theirs")
            assert answer.unwrap().content == "Back."
            assert_promises(remote.events())

    asyncio.run(main())


def test_with_no_worker_a_turn_fails_though_it_has_the_message_of_another(tmp_path):
    async def main():
        agent, where = flaky([AWAY]), {"id": "c", "store": tmp_path / "s.db"}
        async with (
            AsyncConversation(agent, **where) as one,
            AsyncConversation(agent, **where) as two,
        ):
            await one.submit("first")
            assert "503" in (await two.send_message("second")).failure().message

    asyncio.run(main())
