"""Signals and sleeps."""

import time

import pytest

from turnfold import Block, Conversation, Flow, Guard, RemoteConversation, Replace, workflow
from turnfold.testing import assert_promises, assert_replays


@workflow(tools=[])
async def collect(flow: Flow, names: list[str]) -> list:
    return [await flow.wait_for(name) for name in names]


def test_signals_are_taken_in_order_each_once_and_early_ones_are_kept(place):
    with Conversation(collect, **place) as run:
        reply = run.send_message(["a", "b", "b", "b"]).unwrap()
        assert (reply.status, reply.deferred[0].arguments) == ("waiting", {"name": "a"})
    with RemoteConversation(**place) as remote:
        for value, key in [("10001", "x"), ("again", "x"), ({"n": 2}, None), (None, None)]:
            remote.signal("b", value, key=key).unwrap()
        remote.signal("a", 1).unwrap()
    with Conversation(collect, **place) as run:
        assert run.resume().unwrap().output == [1, "10001", {"n": 2}, None]
        assert_promises(run.events())
        assert_replays(run.events(), collect)


def test_a_signal_that_its_run_did_not_take_is_dropped():
    with Conversation(collect) as run:
        run.signal("a", 1).unwrap()
        run.signal("a", 2).unwrap()
        assert run.send_message(["a"]).unwrap().output == [1]
        assert run.send_message(["a"]).unwrap().status == "waiting"


def test_one_signal_ends_one_of_two_waits():
    @workflow(tools=[])
    async def both(flow: Flow) -> list:
        return await flow.gather(flow.wait_for("a"), flow.wait_for("a"))

    with Conversation(both) as run:
        run.send_message("go").unwrap()
        run.signal("a", 1).unwrap()
        assert len(run.resume().unwrap().deferred) == 1
        run.signal("a", 2).unwrap()
        assert run.resume().unwrap().output == [1, 2]


@workflow(tools=[])
async def patient(flow: Flow, seconds: float) -> str:
    try:
        return await flow.wait_for("a", timeout=seconds)
    except TimeoutError:
        return "late"


def test_the_order_of_the_log_decides_between_a_signal_and_a_deadline():
    with Conversation(patient) as early, Conversation(patient) as late:
        assert early.send_message(0.3).unwrap().status == "waiting"
        early.signal("a", "in time").unwrap()
        assert late.send_message(0.3).unwrap().status == "waiting"
        time.sleep(0.35)
        late.signal("a", "in time").unwrap()
        assert [run.resume().unwrap().content for run in (early, late)] == ["in time", "late"]
        assert late.send_message(0).unwrap().content == "late"
        late.signal("a", "kept").unwrap()
        assert late.send_message(0).unwrap().content == "kept"
        assert_promises(late.events())


def test_a_sleep_is_a_wait_in_the_log():
    @workflow(tools=[])
    async def nap(flow: Flow) -> float:
        began = flow.now()
        await flow.sleep(-5)
        await flow.sleep(0.3)
        return (flow.now() - began).total_seconds()

    with Conversation(nap) as run:
        assert run.send_message("go").unwrap().status == "waiting"
        time.sleep(0.3)
        assert run.resume().unwrap().output >= 0.3
        assert_replays(run.events(), nap)


def test_a_cancel_leaves_no_wait_in_doubt():
    with Conversation(collect) as run:
        run.send_message(["a"]).unwrap()
        assert run.cancel().unwrap()
        assert run.send_message(["a"]).unwrap().status == "waiting"
        assert [it.outcome for it in run.events() if it.type == "tool_finished"] == ["not_run"]


def cards(text, context):
    return Block("a card") if text == "4111" else Replace(text.replace("4111", "****"))


@pytest.mark.parametrize("has_guards", [True, False])
def test_signals_pass_the_result_guards_whichever_way_they_come(has_guards, place):
    @workflow(tools=[], guards=[Guard(result=cards)])
    async def guarded(flow: Flow) -> dict:
        return await flow.wait_for("a")

    with Conversation(guarded, **place) as run, RemoteConversation(**place) as remote:
        sender = run if has_guards else remote
        run.send_message("go").unwrap()
        if has_guards:
            assert sender.signal("a", "4111").failure().kind == "blocked"
        else:
            sender.signal("a", "4111").unwrap()
            assert "a card" in run.resume().failure().message
        sender.signal("a", {"card": "4111 1"}).unwrap()
        assert run.resume().unwrap().output == {"card": "**** 1"}
        assert not has_guards or "4111" not in repr(run.events())


def test_bad_signals_are_refused():
    with Conversation(collect) as run:
        for name, value, key in [("", 1, None), (7, 1, None), ("a", object(), None), ("a", 1, 7)]:
            with pytest.raises((TypeError, ValueError)):
                run.signal(name, value, key=key)
        assert run.signal("a", "x" * 10_000_001).failure().kind == "invalid_input"
        run.end_conversation().unwrap()
        assert run.signal("a").failure().kind == "ended"
