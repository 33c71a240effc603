"""Waits and turns outlive the processes that began them."""

import contextlib
import json
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from support.agents import said
from support.polling import wait_until
from turnfold import Delta

STORY = "Once upon a time there was a log."


def answers(chat):
    return said(chat.read().unwrap().messages, "assistant")


def logged(chat, type):
    chat.read().unwrap()
    return [event for event in chat.events() if event.type == type]


def test_each_kind_of_wait_survives_a_kill_and_a_deploy_and_takes_effect_once(fleet):
    old = fleet.start()
    deferred, approval, timer, expiring = (fleet.chat(id) for id in "date")
    [check] = deferred.send_message("check 1").unwrap().deferred
    [refund] = approval.send_message("guarded 2").unwrap().pending
    [late] = expiring.send_message("brief 4").unwrap().pending
    fleet.kill(old)
    due = datetime.now(UTC) + timedelta(seconds=1)
    timer.submit("refund 3", at=due, key="follow-up").unwrap()

    fleet.start(DESK_RELEASE="2"), fleet.start(DESK_RELEASE="2")
    for _ in range(2):
        assert deferred.resolve(check.id, "710").unwrap().content == "710"
        assert approval.approve(refund.id, by="ann").unwrap().content == "refunded 2"
    assert wait_until(lambda: answers(timer)) == ["refunded 3"]
    assert logged(timer, "turn_started")[0].at >= int(due.timestamp() * 1000)
    assert "nobody decided in time" in wait_until(lambda: answers(expiring))[0]
    assert expiring.approve(late.id).failure().kind == "conflict"
    assert sorted(fleet.ledger()) == ["2:10", "3:10", "check:1"]
    assert approval.get_messages()[0].text == "Release 2."


@pytest.mark.slow
def test_a_timer_outlives_the_worker_that_was_waiting_for_it(fleet):
    old, chat = fleet.start(), fleet.chat()
    chat.send_message("hello").unwrap()
    chat.submit("refund 1", at=datetime.now(UTC) + timedelta(seconds=3)).unwrap()
    chat.submit("refund 2", at=datetime.now(UTC) + timedelta(days=900), key="far").unwrap()
    fleet.kill(old)
    fleet.start(DESK_RELEASE="2")
    wait_until(lambda: answers(chat) == ["hello", "refunded 1"])
    assert (chat.unschedule("far").unwrap(), fleet.ledger()) == (True, ["1:10"])


# It makes each move at the time given, and prints what came of them.
_RACER = """
import json, sys, time
from turnfold import RemoteConversation

options = json.loads(sys.argv[1])
print("ready", flush=True)
for line in sys.stdin:
    at, id, method, *arguments = json.loads(line)
    with RemoteConversation(id=id, **options) as chat:
        time.sleep(max(at - time.time(), 0))
        result = getattr(chat, method)(*arguments)
    print("won" if result.value_or(None) else result.failure().kind, flush=True)
"""


@contextlib.contextmanager
def two_racers(fleet):
    command = [sys.executable, "-c", _RACER, json.dumps(fleet.options)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def race(at, id, *moves):
        for racer, move in zip(racers, moves, strict=True):
            print(json.dumps([at, id, *move]), file=racer.stdin, flush=True)
        return [racer.stdout.readline().strip() for racer in racers]

    with contextlib.ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(2)]
        for racer in racers:
            stack.callback(racer.kill)
            assert racer.stdout.readline() == "ready\n"
        yield race


@pytest.mark.slow
def test_a_race_has_one_winner_and_the_losers_are_told(fleet):
    fleet.start()
    with two_racers(fleet) as race:
        chat = fleet.chat("verdicts")
        [call] = chat.send_message("guarded 1").unwrap().pending
        told = race(time.time() + 0.2, chat.id, ["approve", call.id], ["deny", call.id])
        assert sorted(told) == ["conflict", "won"]
        assert fleet.ledger() == (["1:10"] if told[0] == "won" else [])

        chat = fleet.chat("results")
        [call] = chat.send_message("check 2").unwrap().deferred
        told = race(time.time() + 0.2, chat.id, *(["resolve", call.id, it] for it in "ab"))
        assert sorted(told) == ["conflict", "won"]
        assert answers(chat) == ["ab"[told.index("won")]]

        for early in (0.02, 0):
            chat = fleet.chat()
            chat.submit(f"hurry {time.time() + 0.6}").unwrap()
            [wait] = wait_until(lambda chat=chat: logged(chat, "call_deferred"))
            at = (wait.at + wait.timeout_ms) / 1000 - early
            told = race(at, chat.id, *(["resolve", wait.call_id, it] for it in "ab"))
            [answer] = wait_until(lambda chat=chat: answers(chat))
            expected = {"a": ["won", "conflict"], "b": ["conflict", "won"]}
            assert told == expected.get(answer, ["conflict", "conflict"])
            assert answer in expected or "no result came in time" in answer
            assert len(logged(chat, "tool_finished")) == 1


@pytest.mark.slow
def test_a_grandchilds_approval_from_another_process_goes_on_inside_it(fleet):
    first, chat = fleet.start(), fleet.chat("deep")
    [call] = chat.send_message("clerk see to it").unwrap().pending
    fleet.kill(first)
    command = [sys.executable, "-m", "turnfold", "approve", "deep", call.id, *fleet.flags]
    printed = subprocess.check_output(command, text=True)
    assert printed == 'Approved guarded {"order": "deep", "amount": 10}\n'
    fleet.start()
    assert wait_until(lambda: answers(chat)) == ["clerk: cashier: refunded deep"]
    assert fleet.noted("asked") == ["clerk", "cashier", "cashier", "clerk"]
    assert fleet.ledger() == ["deep:10"]


def test_with_two_workers_and_no_sender_all_work_is_done_and_no_more(fleet):
    for number in range(4):  # the oldest work, and more of it than there is room for
        fleet.chat(f"broken-{number}").submit("hello").unwrap()
    workers = {it.pid: it for it in (fleet.start("--concurrency=1") for _ in range(2))}
    failed, paused, killed = (fleet.chat(id) for id in ("failed", "paused", "killed"))
    assert failed.send_message("fail").failure().kind == "model_error"
    paused.pause().unwrap()
    paused.submit("now").unwrap()
    paused.submit("due", at=datetime.now(UTC)).unwrap()
    lengths = [it.read().unwrap().seq for it in (failed, paused)]

    fleet.hold("7")
    killed.submit("refund 7").unwrap()
    [pid] = wait_until(lambda: fleet.held("7"))
    fleet.kill(workers[int(pid)])
    assert "outcome unknown" in wait_until(lambda: answers(killed))[0]
    assert fleet.ledger() == ["7:10"]

    assert "no such tenant" in fleet.output()
    (fleet.folder / "mended").touch()
    wait_until(lambda: answers(fleet.chat("broken-0")) == ["hello"])
    assert [it.read().unwrap().seq for it in (failed, paused)] == lengths


@pytest.mark.slow
def test_sigterm_cancels_nothing(fleet):
    worker, quick, slow = fleet.start("--grace=2"), fleet.chat(), fleet.chat()
    for order, chat in (("1", quick), ("2", slow)):
        fleet.hold(order)
        chat.submit(f"refund {order}").unwrap()
        wait_until(lambda order=order: fleet.held(order))
    quick.submit("next").unwrap()
    worker.send_signal(signal.SIGTERM)
    wait_until(lambda: "stopping" in fleet.output())
    fleet.release("1")
    assert worker.wait(60) == 0
    assert (answers(quick), logged(slow, "turn_ended")) == (["refunded 1"], [])

    fleet.start()
    wait_until(lambda: answers(quick) == ["refunded 1", "next"] and logged(slow, "turn_ended"))
    assert logged(slow, "turn_ended")[0].problem is None
    assert fleet.ledger() == ["1:10", "2:10"]
    assert "Traceback" not in fleet.output()


def watch_until(chat, after, is_enough, then=lambda: None):
    """The events, and the text. `then` is called once the story has got to its pause."""
    events, text = [], ""
    with contextlib.closing(chat.watch(after)) as items:
        for item in items:
            if isinstance(item, Delta):
                text = "" if item.type == "reset" else text + item.text
                if text == "Once upon a time":
                    then()
            else:
                events.append(item)
            if is_enough(events, text):
                break
    return events, text


def has_ended(events, text):
    return events and events[-1].type == "turn_ended"


@pytest.mark.slow
def test_a_watcher_leaves_in_mid_reply_and_comes_back_and_can_cancel(fleet):
    worker, chat = fleet.start(), fleet.chat("tale")
    fleet.hold("story")
    chat.submit("story").unwrap()
    first, _ = watch_until(fleet.chat("tale"), 0, lambda _, text: text)
    back = fleet.chat("tale")
    rest, text = watch_until(back, first[-1].seq, has_ended, lambda: fleet.release("story"))
    chat.refresh().unwrap()
    assert (first + rest, text) == (chat.events(), STORY)

    fleet.hold("story")
    chat.submit("story").unwrap()
    events, text = watch_until(back, rest[-1].seq, has_ended, back.cancel)
    assert (events[-1].problem.kind, text) == ("cancelled", "")

    def kill_and_replace():
        if worker.poll() is None:
            fleet.kill(worker)
            fleet.release("story")
            fleet.start()

    chat.submit("story").unwrap()
    assert watch_until(back, events[-1].seq, has_ended, kill_and_replace)[1] == STORY
