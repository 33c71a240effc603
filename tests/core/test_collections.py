"""The state's own collections are values: equal contents are equal, however they came about."""

from turnfold.core.values.frozen import NO_ENTRIES, JsonObject


def test_a_map_agrees_with_a_dict_through_many_updates():
    ours, plain = NO_ENTRIES, {}
    for number in range(1000):
        entry = {f"key {number % 700}": number}
        ours, plain = ours.update(entry), plain | entry
    assert (list(ours.items()), len(ours)) == (list(plain.items()), 700)
    assert {ours} == {NO_ENTRIES.update(plain)}


def test_equal_objects_are_one_member_of_a_set():
    objects = {JsonObject.of({"a": number}) for number in (1, 1, 2)}
    assert sorted(each.text for each in objects) == ['{"a":1}', '{"a":2}']
