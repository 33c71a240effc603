"""What a client can do, against one worker that stays up."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from support.agents import results, said
from support.polling import wait_until
from support.temporal import Fleet, dead_address
from turnfold import Agent, Conversation, answerers
from turnfold.temporal.task_queue import TaskQueue
from turnfold.temporal.workflow import DRIVE, DRIVES_PER_RUN, ConversationWorkflow
from turnfold.testing import ScriptedModel


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    with Fleet(folder / "store.db", folder) as fleet:
        yield fleet


@pytest.fixture
def chat(office):
    if not office.processes:  # not sooner, as the environment is cleaned for each test
        office.start(agent="office:with_options")
    with office.chat(user_id="ann") as chat:
        yield chat


def state(chat):
    return chat.read().unwrap()


def local(office, chat):
    return Conversation(
        Agent(ScriptedModel([]), name="office"),
        id=chat.id,
        store=office.options["store"],
        user_id="ann",
    )


def runs(office, id):
    """The history of each run of the conversation's workflow, once they have all ended."""

    async def fetch():
        client = await Client.connect(office.options["temporal"])
        name = f"{office.options['task_queue']}/{id}"
        await client.get_workflow_handle(name).result()
        found, run_id = [], None
        while run_id != "":
            found.append(await client.get_workflow_handle(name, run_id=run_id).fetch_history())
            started = found[-1].events[0].workflow_execution_started_event_attributes
            run_id = started.continued_execution_run_id
        return found

    return asyncio.run(fetch())


def raw(histories):
    return b"".join(event.SerializeToString() for each in histories for event in each.events)


def test_a_worker_answers_with_its_own_options(office, chat):
    reply = chat.send_message("whoami").unwrap()
    assert (reply.content, reply.tool_calls[0].name) == ("whoami", "whoami")
    assert results(state(chat).messages)[0].content == "the deps for ann"
    assert state(chat).setup.history_mode.limit == 9
    wait_until(lambda: chat.id in office.noted("replied"))


def test_an_approval_is_spent_once_and_a_denial_runs_nothing(office, chat):
    [call] = chat.send_message("guarded a1").unwrap().pending
    assert state(chat).pending_approvals == (call,)
    runs(office, chat.id)  # no workflow stays open while a person thinks
    assert [chat.approve(call.id).unwrap().status for _ in range(2)] == ["done", "done"]
    assert chat.deny(call.id, None).failure().kind == "conflict"
    [call] = chat.send_message("guarded a2").unwrap().pending
    assert chat.deny(call.id, "too much").unwrap().status == "done"
    assert (office.ledger().count("a1"), office.ledger().count("a2")) == (1, 0)


def test_a_cancel_ends_a_running_tool_and_the_next_message_is_answered(office, chat):
    office.hold("c1")
    chat.submit("refund c1").unwrap()
    wait_until(lambda: office.held("c1"))
    assert chat.cancel(turn=2).unwrap() is False
    assert chat.cancel().unwrap() is True
    assert chat.send_message("hello").unwrap().content == "hello"
    assert "outcome unknown" in results(state(chat).messages)[0].content


def test_a_cancel_that_frees_a_queued_message_wakes_a_worker(office, chat):
    chat.send_message("guarded c2").unwrap()
    assert chat.send_message("hello").unwrap().status == "awaiting_approval"
    runs(office, chat.id)
    chat.cancel().unwrap()
    wait_until(lambda: said(state(chat).messages, "assistant"))


def test_a_timeout_leaves_the_turn_running_and_a_key_finds_its_reply(office, chat):
    office.hold("t1")
    with office.chat(chat.id, user_id="ann", timeout=0.05) as hasty:
        assert hasty.send_message("refund t1", key="k").failure().kind == "timeout"
    office.release("t1")
    assert chat.send_message("refund t1", key="k").unwrap().content == "refund t1"
    assert said(state(chat).messages) == ["refund t1"]


def test_a_worker_neither_reopens_a_failed_turn_nor_unpauses(office, chat):
    (office.folder / "break-model").touch()
    failure = chat.send_message("one").failure()
    (office.folder / "break-model").unlink()
    assert (failure.kind, said(failure.messages)) == ("model_error", ["one"])
    asyncio.run(office.async_chat(chat.id)._answerer.queue.wake(chat.id, 1))
    runs(office, chat.id)
    assert state(chat).last_turn.problem.kind == "model_error"
    assert chat.resume().unwrap().content == "one"

    with local(office, chat) as other:
        other.pause().unwrap()
    assert chat.send_message("two").unwrap().status == "paused"
    asyncio.run(office.async_chat(chat.id)._answerer.queue.wake(chat.id, 1))
    runs(office, chat.id)
    assert said(state(chat).messages) == ["one"]
    assert chat.resume().unwrap().content == "two"


def test_resume_hands_over_work_that_temporal_was_never_told_of(office, chat):
    with local(office, chat) as other:
        other.submit("left behind").unwrap()
    assert chat.resume().unwrap().content == "left behind"


def test_temporal_holds_no_content(office, chat):
    chat.send_message("refund private").unwrap()
    history = raw(runs(office, chat.id))
    assert chat.id.encode() in history
    assert b"private" not in history


def test_a_busy_workflow_starts_afresh_and_drops_no_signal(office):
    queue, driven = (
        TaskQueue(office.options["temporal"], f"{office.options['task_queue']}-bare"),
        [],
    )

    @activity.defn(name=DRIVE)
    async def drive(id: str, announced: list[int]) -> None:
        driven.extend(announced)
        if len(driven) <= DRIVES_PER_RUN:
            await queue.wake(id, len(driven) + 1)

    async def main():
        client = await queue.client()
        parts = {"workflows": [ConversationWorkflow], "activities": [drive]}
        async with Worker(client, task_queue=queue.name, **parts):
            await queue.wake("busy", 1)
            workflow = client.get_workflow_handle(queue.workflow_id("busy"))
            await workflow.result()
            return await workflow.fetch_history()

    last_run = asyncio.run(main()).events
    assert driven == list(range(1, DRIVES_PER_RUN + 2))
    assert sum(each.HasField("activity_task_scheduled_event_attributes") for each in last_run) == 1


def test_a_conversation_that_cannot_be_opened_is_tried_again(office, chat):
    with office.chat("unopenable") as stuck:
        stuck.submit("hello").unwrap()
        wait_until(lambda: "a secret cause" in office.output())
        (office.folder / "mended").touch()
        wait_until(lambda: said(state(stuck).messages, "assistant"))
    assert b"worker_error" in raw(runs(office, "unopenable"))
    assert b"secret" not in raw(runs(office, "unopenable"))


def test_the_longest_id_and_nul_in_text_get_through(office, chat):
    with office.chat("\N{GRINNING FACE}" * 512) as long:
        assert long.send_message("a\0b").unwrap().content == "a\0b"


def test_another_user_learns_nothing_and_bad_input_is_refused(office, chat):
    chat.send_message("hello").unwrap()
    stranger = office.chat(chat.id, user_id="bob")
    for result in (stranger.send_message("hi"), stranger.read(), stranger.cancel()):
        assert (result.failure().kind, result.failure().messages) == ("invalid_input", [])
    assert chat.send_message(" ").failure().kind == "invalid_input"
    assert chat.approve("nothing").failure().kind == "invalid_input"
    assert said(state(chat).messages) == ["hello"]
    chat.close()
    with pytest.raises(RuntimeError, match="closed"):
        chat.submit("again")


def test_a_client_on_another_store_is_told_so(office, chat, tmp_path, monkeypatch):
    monkeypatch.setattr(answerers, "_QUIET", 0.1)
    with office.chat(store=tmp_path / "other.db") as lost:
        failure = lost.send_message("hello").failure()
    assert failure.kind == "engine_error"
    assert "use this store" in failure.message


def test_without_temporal_no_message_is_accepted(office):
    with dead_address() as address, office.chat(temporal=address) as chat:
        failure = chat.submit("hello").failure()
        assert not state(chat).inbox
    assert failure.kind == "engine_error"
    assert failure.message.startswith(f"cannot use Temporal at {address}: Connection refused")


# A client that signals itself at a chosen point of its append.
_CLIENT = """
import asyncio, json, os, signal, sys
from turnfold.adapters import open_store
from turnfold.temporal import AsyncRemoteConversation

id, options, point, name = json.loads(sys.argv[1])
store = open_store(options.pop("store"))
real, points = store.append, [point]

def reach(here, events):
    if events[-1].type == "input_queued" and points == [here]:
        points.clear()
        os.kill(os.getpid(), signal.Signals[name])

async def append(id, events):
    reach("before", events)
    await asyncio.sleep(0.5)  # so that the worker, as a rule, comes first and finds nothing
    is_stored = await real(id, events)
    reach("after", events)
    return is_stored

store.append = append
asyncio.run(AsyncRemoteConversation(id=id, store=store, **options).submit("last words")).unwrap()
"""


def client(office, id, point, signal_name):
    plan = json.dumps([id, office.options | {"user_id": "ann"}, point, signal_name])
    return subprocess.Popen([sys.executable, "-c", _CLIENT, plan])


def test_a_client_killed_as_its_append_lands_strands_nothing(office, chat):
    chat.send_message("hello").unwrap()
    assert client(office, chat.id, "after", "SIGKILL").wait(90) == -9
    wait_until(lambda: said(state(chat).messages, "assistant") == ["hello", "last words"])


def test_a_client_that_dies_or_sleeps_before_its_append_strands_nothing(office, chat):
    with office.chat(user_id="ann") as other:
        for each in (chat, other):
            each.send_message("hello").unwrap()
        length = state(chat).seq
        dead = client(office, other.id, "before", "SIGKILL")
        sleeper = client(office, chat.id, "before", "SIGSTOP")
        try:
            assert dead.wait(90) == -9
            for each in (chat, other):  # the worker gives up on both, and leaves
                wait_until(lambda each=each: state(each).seq > length)
                runs(office, each.id)
                assert said(state(each).messages) == ["hello"]
            sleeper.send_signal(signal.SIGCONT)
            assert sleeper.wait(90) == 0
        finally:
            sleeper.kill()
    wait_until(lambda: said(state(chat).messages, "assistant") == ["hello", "last words"])
