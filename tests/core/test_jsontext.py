"""Text and JSON on their way into the log."""

from types import MappingProxyType

import pydantic
import pytest

from turnfold.core.values.frozen import JsonObject
from turnfold.core.values.jsontext import MAX_DEPTH, clean, dump, is_object, parse


def lists(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("nul\x00 \u2028 🙂", "nul\x00 \u2028 🙂"),
        ("a\ud83db", "a\ufffdb"),
        ("\ud83d\ude42", "🙂"),  # two halves that arrived apart
    ],
)
def test_only_lone_surrogates_are_replaced(text, cleaned):
    assert clean(text) == cleaned


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (b'\xef\xbb\xbf{"a":1}\r\n', {"a": 1}),
        (b'"\xff"', "\ufffd"),
        ('{"\\ud800":["\\udfff",1.5]}', {"\ufffd": ["\ufffd", 1.5]}),
        ('"\ud800"', "\ufffd"),
        (str(2**70), 2**70),
        ("[" + "[]," * 200 + "[]]", [[]] * 201),  # wide is not deep
    ],
)
def test_parse_reads(text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a":', "line 1 column 6"),
        ("NaN", "NaN is not a JSON number"),
        ("[1e999]", "1e999 is not a JSON number"),
        (lists(MAX_DEPTH + 1), "nested more than 100"),
        (lists(100_000), "nested more than 100"),
    ],
    ids=lambda value: value[:12],
)
def test_parse_refuses(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse(text)
    assert not is_object(text)


def test_the_deepest_nesting_allowed_round_trips():
    assert dump(parse(lists(MAX_DEPTH))) == lists(MAX_DEPTH)


def test_dump_is_compact_keeps_order_and_takes_mappings_and_models():
    class Order(pydantic.BaseModel):
        id: int

    value = {"z": MappingProxyType({"é": (1, "\ud800")}), "a": Order(id=7)}
    assert dump(value) == '{"z":{"é":[1,"\ufffd"]},"a":{"id":7}}'


def test_dump_refuses_what_json_cannot_hold():
    with pytest.raises(TypeError, match="object cannot be written as JSON"):
        dump([object()])
    circle = []
    circle.append(circle)
    with pytest.raises(ValueError, match="nested more than"):
        dump(circle)


def set_path(document, path, value):
    return JsonObject.of(parse(document)).set(path, value).text


def test_set_path_nests_and_keeps_the_rest():
    assert set_path('{"u":{"a":1},"z":2}', "u.b.c", "[3]") == '{"u":{"a":1,"b":{"c":[3]}},"z":2}'
    with pytest.raises(ValueError, match="nested more than"):
        set_path("{}", ".".join("a" * (MAX_DEPTH + 1)), "1")
