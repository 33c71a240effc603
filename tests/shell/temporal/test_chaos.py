"""Three workers serve conversations while they are killed and frozen, and PostgreSQL crashes.

TURNFOLD_TEST_CHAOS=full has 200 conversations and three kills; otherwise there are 12 and one.
"""

import asyncio
import itertools
import os
import signal
from collections import Counter
from contextlib import closing

import pytest
from returns.result import Failure

from support.agents import results, said
from support.stores import until
from support.temporal import Fleet, OwnPostgres, temporal_address
from turnfold.adapters import open_store
from turnfold.core import replay
from turnfold.core.machine.decider import has_work
from turnfold.testing import assert_replays

CONVERSATIONS, KILLS = (200, 3) if os.environ.get("TURNFOLD_TEST_CHAOS") == "full" else (12, 1)
PATIENCE = 60 + CONVERSATIONS  # seconds


async def customer(chat, number, faults):
    """Ask for refunds until the faults are over. Give the messages that were accepted."""
    accepted = []
    for round in itertools.count():
        is_last = faults.done()
        texts = [f"refund {number}-{round}-{each}" for each in range(1 + number % 2)]
        if len(texts) == 1:
            assert (await chat.send_message(texts[0])).unwrap().content == texts[0]
        else:  # a burst, after which this client only reads, and so can mend nothing
            for text in texts:
                (await chat.submit(text)).unwrap()
            while isinstance(read := await chat.read(), Failure) or has_work(read.unwrap()):
                await asyncio.sleep(CONVERSATIONS / 100)
        accepted += texts
        if is_last:
            break
    return accepted


async def caught_refunding(fleet, worker):
    fleet.hold(worker.pid)
    await until(lambda: fleet.held(worker.pid), PATIENCE)
    return worker


async def wreak_havoc(fleet, postgres, store):
    frozen, steady, doomed = (fleet.start() for _ in range(3))
    for _ in range(KILLS):
        fleet.kill(await caught_refunding(fleet, doomed))
        doomed = fleet.start()

    (await caught_refunding(fleet, frozen)).send_signal(signal.SIGSTOP)
    stuck = fleet.held(frozen.pid)[0]

    async def has_been_taken_over():
        state = replay(await store.read(stuck.partition("-")[0])).unwrap()
        await asyncio.sleep(0.2)
        return any(f"refund {stuck}" in text for text in said(state.messages, "assistant"))

    await until(has_been_taken_over, PATIENCE)
    fleet.release(frozen.pid)
    frozen.send_signal(signal.SIGCONT)

    await caught_refunding(fleet, steady)
    await asyncio.to_thread(postgres.crash_and_restart)
    fleet.release(steady.pid)
    return frozen, steady, doomed


async def serve(fleet, postgres, store):
    chats = [fleet.async_chat(str(number)) for number in range(CONVERSATIONS)]
    faults = asyncio.create_task(wreak_havoc(fleet, postgres, store))
    customers = [customer(chat, number, faults) for number, chat in enumerate(chats)]
    survivors, *accepted = await asyncio.gather(faults, *customers)
    assert [worker.poll() for worker in survivors] == [None] * 3
    for chat in chats:
        await chat.close()
    return accepted, [await store.read(chat.id) for chat in chats]


@pytest.mark.timeout(4 * PATIENCE)
def test_every_message_is_answered_once_and_no_refund_is_repeated(tmp_path, monkeypatch):
    temporal_address()
    with (
        OwnPostgres() as postgres,
        closing(open_store(postgres.url)) as store,
        Fleet(f"{postgres.url}?lock_lease=3", tmp_path) as fleet,
    ):
        accepted, logs = asyncio.run(serve(fleet, postgres, store))

    monkeypatch.setenv("OFFICE_FOLDER", str(tmp_path))
    monkeypatch.syspath_prepend(os.path.dirname(__file__))
    from office import agent

    ledger, outcomes = Counter(fleet.ledger()), Counter()
    assert max(ledger.values()) == 1
    for texts, log in zip(accepted, logs, strict=True):
        assert_replays(log, agent)
        state = replay(log).unwrap()
        answers = "+".join(said(state.messages, "assistant")).split("+")
        assert said(state.messages) == answers == texts
        problems = [event.problem for event in log if event.type == "turn_ended"]
        assert problems == [None] * state.turns_ended
        made = [each.content.split()[1] for each in results(state.messages) if not each.is_error]
        assert all(ledger[order] == 1 for order in made)
        outcomes.update(event.outcome for event in log if event.type == "tool_finished")
    messages = sum(map(len, accepted))
    assert outcomes["ran"] + outcomes["unknown"] == messages
    assert outcomes["unknown"] > KILLS  # each kill, and the freeze, did interrupt a refund
    print(f"{messages} messages, {ledger.total()} refunds, outcomes {dict(outcomes)}")
