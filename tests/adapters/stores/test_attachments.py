"""Attachments are stored once, and loaded when they are used."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.stores import execute, opened
from turnfold import Agent, Conversation, Image
from turnfold.adapters import StoreError, open_store
from turnfold.adapters.stores.copying import copy_store
from turnfold.core import encode_event
from turnfold.core.values.events import InputQueued
from turnfold.core.values.messages import user_message
from turnfold.testing import ScriptedModel

run = asyncio.run


def photo(seed=0):
    return Image(b"\x89PNG\r\n" + random.Random(seed).randbytes(50_000))


def sent(*images):
    return [opened("ann"), InputQueued(user_message(["Look", *images]), seq=2, id="e2")]


def image_in(store, id):
    return run(store.read(id))[1].message.parts[1]


def copies(location):
    [(count,)] = execute(location, "SELECT count(*) FROM {prefix}attachments")
    return count


@pytest.fixture
def store(store_location):
    with closing(open_store(store_location)) as store:
        yield store


def test_one_copy_goes_with_the_last_log_that_holds_it(store, store_location):
    run(store.append("a", sent(photo(), photo(), photo(1))))
    run(store.append("b", run(store.read("a"))))
    run(store.append("c", sent(photo())))
    assert copies(store_location) == 2
    assert execute(store_location, "SELECT max(length(data)) < 500 FROM {events}") == [(True,)]
    run(store.delete("a"))
    assert image_in(store, "b").data == photo().data
    run(store.delete("b"))
    assert copies(store_location) == 1
    unread = image_in(store, "c")
    run(store.delete_user("ann"))
    assert copies(store_location) == 0
    for attempt in (lambda: unread.data, lambda: run(store.append("d", sent(unread)))):
        with pytest.raises(StoreError, match="has been deleted"):
            attempt()
    assert run(store.read("d")) == []


def test_nothing_is_loaded_until_it_is_used_even_once_the_store_is_closed(store):
    run(store.append("a", sent(photo())))
    events = run(store.read("a"))
    image = events[1].message.parts[1]
    assert events == sent(photo()) and (image.size, image.media_type) == (50_006, "image/png")
    assert run(store.append("fork", events))
    assert not image.blob.is_loaded
    store.close()
    assert encode_event(events[1]) == encode_event(sent(photo())[1])


def test_a_refused_append_leaves_none_behind(store, store_location):
    run(store.append("a", [opened()]))
    assert not run(store.append("a", sent(photo())))
    assert copies(store_location) == 0


def test_damage_is_found(store, store_location):
    run(store.append("a", sent(photo())))
    execute(store_location, "UPDATE {prefix}attachments SET data = replace(data, 'A', 'B')")
    with pytest.raises(StoreError, match="damaged") as raised:
        assert image_in(store, "a").data
    assert raised.value.kind == "corrupt_log"


@pytest.mark.parametrize("target", [None, "copy.db"])
def test_a_copy_has_its_own(store, tmp_path, target):
    run(store.append("a", sent(photo())))
    with closing(open_store(target and tmp_path / target)) as copy:
        run(copy_store(store, copy))
        run(store.delete("a"))
        assert image_in(copy, "a").data == photo().data


def test_adding_and_deleting_side_by_side_never_loses_one(store, store_location):
    def churn(name):
        with closing(open_store(store_location)) as own:
            for _ in range(8):
                assert run(own.append(name, sent(photo(), photo(1))))
                assert image_in(own, name).data == photo().data
                assert run(own.delete(name))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, "abc"))
    assert copies(store_location) == 0


def test_a_snapshot_names_them_and_opens_without_loading_them(store, store_location):
    agent = Agent(ScriptedModel(lambda request: "Nice."), name="shop")
    with Conversation(agent, id="a", store=store, lazy=True) as chat:
        chat.send_message(["Look", photo()]).unwrap()
        for n in range(100):
            chat.update_state("n", n).unwrap()
    snapshot = run(store.load_snapshot("a"))
    assert len(snapshot.data) < 10_000 and list(snapshot.blobs) == [photo().digest]
    execute(store_location, "UPDATE {events} SET data = 'unread' WHERE seq = 3")
    with Conversation(agent, id="a", store=store, lazy=True) as chat:
        chat.send_message("And now?").unwrap()
    image = agent.model.requests[-1].messages[0].parts[1]
    assert not image.blob.is_loaded and image.data == photo().data
