"""Live text, within a process and between processes."""

import asyncio
from contextlib import closing
from pathlib import Path

import pytest

from support.stores import execute, opened, until
from turnfold.adapters import open_store
from turnfold.core.values.exchange import Delta

run = asyncio.run

PUBLISHER = """
from turnfold.core.values.exchange import Delta
for line in sys.stdin:
    store.publish("a", 1, Delta("text", line.strip()))
"""


class Watcher:
    def __init__(self, store, id="a"):
        self.heard = []
        self.stop = store.watch_live(id, lambda basis, delta: self.heard.append((basis, delta)))

    def text(self, basis=1, type="text"):
        return "".join(it.text for at, it in self.heard if (at, it.type) == (basis, type))


@pytest.fixture
def pair(store_location):
    with closing(open_store(store_location)) as one, closing(open_store(store_location)) as other:
        run(one.append("a", [opened("ann")]))
        yield one, other


def traces(location):
    if location.startswith("postgres"):
        return execute(location, "SELECT name FROM turnfold_live")
    return list(Path(location).parent.glob("*-live/*"))


def test_a_watcher_gets_the_text_so_far_and_then_each_piece(any_store):
    any_store.watch_live("a", lambda basis, delta: 1 / 0)
    for delta in (Delta("text", "no"), Delta("reset"), Delta("text", "a"), Delta("text", "b")):
        any_store.publish("a", 1, delta)
    watcher = Watcher(any_store)
    any_store.publish("a", 1, Delta("reasoning", "c"))
    any_store.publish("b", 1, Delta("text", "another log's"))
    watcher.stop()
    any_store.publish("a", 2, Delta("text", "d"))
    assert watcher.heard == [(1, Delta("text", "ab")), (1, Delta("reasoning", "c"))]
    assert Watcher(any_store).heard == [(2, Delta("text", "d"))]
    any_store.publish("a", 2, None)
    any_store.publish("bad\0id", 2, Delta("text", "never raises"))
    assert Watcher(any_store).heard == []


def test_another_store_gets_every_piece_once_whenever_it_joins(pair, store_location):
    async def scenario():
        publisher, other = pair
        pieces, watchers = [f"{n}\0\n\ud800é " for n in range(100)], []
        for n, piece in enumerate(pieces):
            if n % 20 == 0:
                watchers += [Watcher(other), Watcher(publisher)]
            publisher.publish("a", 1, Delta("text", piece))
            await asyncio.sleep(0.003)
        await until(lambda: all(each.text() == "".join(pieces) for each in watchers))
        publisher.publish("a", 5, Delta("reasoning", "again"))
        await until(lambda: watchers[0].text(5, "reasoning") == "again")
        assert Watcher(other).heard == [(5, Delta("reasoning", "again"))]
        assert len(traces(store_location)) == 1
        publisher.publish("a", 5, None)
        await until(lambda: not traces(store_location))
        assert await other.read("a") == [opened("ann")]

    run(scenario())


@pytest.mark.parametrize("by_user", [False, True])
def test_a_deletion_takes_the_text_though_its_publisher_goes_on(pair, store_location, by_user):
    async def scenario():
        publisher, other = pair
        publisher.publish("a", 1, Delta("text", "secret"))
        await until(lambda: traces(store_location))
        await (other.delete_user("ann") if by_user else other.delete("a"))
        assert not traces(store_location)
        publisher.publish("a", 1, Delta("text", "more"))
        publisher.publish("b", 1, Delta("text", "later"))
        watcher = Watcher(other, "b")
        await until(watcher.text)
        assert len(traces(store_location)) == 1

    run(scenario())


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_publisher_that_is_gone_leaves_no_text(pair, store_location, store_process, is_killed):
    async def scenario():
        early = Watcher(pair[0])
        publisher = store_process(store_location, PUBLISHER)
        print("Hel", file=publisher.stdin, flush=True)
        await until(lambda: early.text() == "Hel")
        publisher.kill() if is_killed else publisher.stdin.close()
        publisher.wait()
        assert bool(traces(store_location)) == is_killed
        await asyncio.sleep(0.1)  # for a server to notice
        late = Watcher(pair[1])
        await until(lambda: not traces(store_location))
        assert late.heard == []
        pair[0].publish("a", 2, Delta("text", "Hello"))
        await until(lambda: late.text(2) == "Hello")
        assert early.heard == [(1, Delta("text", "Hel")), (2, Delta("text", "Hello"))]

    run(scenario())


def test_idle_watchers_are_not_asked_about_while_another_log_streams(pair, monkeypatch):
    async def scenario():
        publisher, other = pair
        for n in range(50):
            Watcher(other, str(n))
        watcher = Watcher(other)
        publisher.publish("a", 1, Delta("text", "Hel"))
        await until(watcher.text)
        await asyncio.sleep(0.1)
        board, asked = other._live._board, set()
        fetch = board.fetch
        monkeypatch.setattr(board, "fetch", lambda known: asked.update(known) or fetch(known))
        publisher.publish("a", 1, Delta("text", "lo"))
        await until(lambda: watcher.text() == "Hello")
        assert asked == {"a"}

    run(scenario())
