"""A timeline keeps its items in blocks. Its `items` must not show the seams."""

import gc

import pytest

from turnfold import Timeline

EDGES = (None, 0, 1, 127, 128, 129, 256, 999, -1, -128, -129, -999)


def numbered(count):
    return [{"role": "user", "content": str(number)} for number in range(count)]


@pytest.mark.parametrize("count", [0, 1, 127, 128, 129, 256, 300])
def test_items_behave_like_a_list(count):
    items = Timeline().load_items(numbered(count)).items
    plain = list(items)
    assert [item.content for item in plain] == [str(number) for number in range(count)]
    assert items == plain and len(items) == count and items != [*plain, None]
    assert [items[at] for at in range(-count, count)] == plain * 2
    for start in EDGES:
        for stop in EDGES:
            assert items[start:stop] == plain[start:stop]
    assert items[::-3] == plain[::-3]
    for outside in (count, -count - 1):
        with pytest.raises(IndexError):
            items[outside]


def test_items_compare_and_print_like_a_list_and_can_be_hashed():
    items, same = (Timeline().load_items(numbered(130)).items for _ in range(2))
    assert items != tuple(items)
    assert repr(items) == repr(list(items))
    assert len({items, same, items[1:]}) == 2


def test_reservations_are_sealed_in_place_however_far_back():
    timeline, ids = Timeline(), []
    for _ in range(300):
        timeline, id = timeline.reserve_user_message("?")
        ids.append(id)
    before = timeline
    for number, id in reversed(list(enumerate(ids))):
        timeline, _ = timeline.seal_user_message(id, str(number))
    assert timeline.items == Timeline().load_items(numbered(300)).items
    assert {item.content for item in before.items} == {"?"}


def test_an_append_gives_the_garbage_collector_no_long_walk():
    long = Timeline().load_items(numbered(5000))
    assert len(gc.get_referents(long.add_user_message("more").items)) < 10
