"""How long a user waits for a reply while another floods the same worker.

python benchmarks/flood.py [--store URL] [--quick]

The model is scripted, and takes two seconds. The flooder has 600 conversations with a message each.
"""

import argparse
import asyncio
import contextlib
import statistics
import tempfile
import time
import uuid

from report import heading, line, machine, number
from work import ANSWER, expect

from turnfold import Agent, AsyncRemoteConversation, Worker
from turnfold.adapters import Store, open_store
from turnfold.testing import ScriptedModel

NAME = "benchmark"


async def seconds_for_a_reply(store: Store, user_id: str) -> float:
    start = time.perf_counter()
    async with AsyncRemoteConversation(store=store, user_id=user_id, agent=NAME) as chat:
        expect("answer", (await chat.send_message("Hello.")).unwrap().content, ANSWER)
    return time.perf_counter() - start


async def flood(store: Store, user_id: str, count: int) -> None:
    async def submit() -> None:
        async with AsyncRemoteConversation(store=store, user_id=user_id, agent=NAME) as chat:
            (await chat.submit("Me first.")).unwrap()

    await asyncio.gather(*[submit() for _ in range(count)])


async def main(store: Store, is_quick: bool) -> None:
    count, seconds = (150, 0.2) if is_quick else (600, 2.0)
    patient, greedy = (f"benchmark-{uuid.uuid4().hex}" for _ in range(2))

    async def think(_: object) -> str:
        await asyncio.sleep(seconds)
        return ANSWER

    async def median_wait() -> float:
        return statistics.median([await seconds_for_a_reply(store, patient) for _ in range(3)])

    try:
        async with Worker(Agent(ScriptedModel(think), name=NAME), store=store, grace=0):
            alone = await median_wait()
            await flood(store, greedy, count)
            flooded = await median_wait()
    finally:
        await store.delete_user(patient)
        await store.delete_user(greedy)
    print(f"{machine()}\n\n{heading('A reply', 'Seconds')}")
    print(line(["alone", number(alone)]))
    print(line([f"during a flood of {count}", f"{number(flooded)}: {flooded / alone:.2f} times"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--store", help="a postgresql:// URL; by default, a new SQLite file")
    parser.add_argument("--quick", action="store_true", help="smaller sizes, to see that it runs")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(open_store(arguments.store or f"{folder}/flood.db")) as opened,
    ):
        asyncio.run(main(opened, arguments.quick))
