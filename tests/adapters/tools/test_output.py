import dataclasses
import datetime
import json
from typing import Annotated, Any, Literal, TypedDict

import attrs
import jsonschema
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from returns.result import Failure, Success

from turnfold import Agent, Conversation
from turnfold.adapters.tools.output import OutputType
from turnfold.testing import ScriptedModel


@attrs.frozen
class Attrs:
    total: int


@dataclasses.dataclass
class Data:
    total: int


class Typed(TypedDict):
    total: int


class Model(pydantic.BaseModel):
    total: int


@pytest.mark.parametrize("kind", [Attrs, Data, Typed, Model])
def test_each_kind_of_class(kind):
    output = OutputType(kind)
    assert json.loads(output.schema)["properties"] == {"total": {"type": "integer"}}
    assert output.parse('{"total": "3"}') == Success(kind(total=3))
    assert "total" in output.parse("{}").failure().partition("Answer again")[0]


@pytest.mark.parametrize(
    "text",
    [
        '```json\n{"total": 3}\n```',
        'Here it is:\r\n```\r\n{\r\n "total": 3}\r\n```\r\nAnything {else}? See [1].',
        'I said {"total": 2}, but I meant {"total": 3}.',
        '\ufeff {"total": 3}',
    ],
)
def test_json_is_found_among_prose(text):
    assert OutputType(Data).parse(text) == Success(Data(3))


@pytest.mark.parametrize(
    "text",
    ["", "three", '{"parts": [{"total": 3}], "total": ', "{'total': 3}", "[" * 100_000],
    ids=["empty", "prose", "cut off", "single quotes", "deep"],
)
def test_no_answer_is_made_from_a_broken_one(text):
    assert "Answer again" in OutputType(Data).parse(text).failure()


def test_other_types_are_asked_for_inside_an_object():
    output = OutputType(list[int])
    assert json.loads(output.schema)["required"] == ["value"]
    assert output.parse('{"value": [1]}') == output.parse("[1]") == Success([1])


def test_an_agent_gives_the_value_after_the_model_corrects_itself():
    model = ScriptedModel(['{"total": "many"}', '```json\n{"total": 3}\n```'])
    with Conversation(Agent(model, output_type=Attrs)) as chat:
        assert chat.send_message("How many?").unwrap().output == Attrs(3)


def test_an_unusable_type_raises():
    with pytest.raises(TypeError, match="cannot be an output type"):
        OutputType(complex)


@settings(derandomize=True, deadline=None)
@given(st.text('{}[]":,\\ 1total`\n\ud800'))
def test_any_text_gives_a_result(text):
    assert isinstance(OutputType(Data).parse(text), Success | Failure)


class Flight(pydantic.BaseModel):
    price: float
    day: datetime.date | None = None


class NoFlightFound(pydantic.BaseModel):
    reason: str = ""


class Trip(pydantic.BaseModel):
    legs: dict[int, list[NoFlightFound | Flight]]


@pytest.mark.parametrize("flight", [{"price": "$350"}, {"price": 350, "day": "soon"}])
def test_a_faulty_answer_does_not_pass_as_another_class(flight):
    for kind, answer in [
        (Flight | NoFlightFound, {"value": flight}),
        (Trip, {"legs": {"1": [{"price": 1}, flight]}}),
    ]:
        assert "Flight." in OutputType(kind).parse(json.dumps(answer)).failure()


def test_each_class_of_a_union_can_be_the_answer():
    assert OutputType(Trip).parse('{"legs": {"1": [{"price": "350"}, {}]}}') == Success(
        Trip(legs={1: [Flight(price=350), NoFlightFound()]})
    )


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (list[int], '{"value": [4, 5]} See source [1].', [4, 5]),
        (list[int], "[1] says so. " * 60 + '{"value": [4, 5]}\n[2]', [4, 5]),
        (list[int], "As in [1]:\n```json\n[4]\n```\nSee [2, 3].", [4]),
        (list[int], "Here they are: [4, 5]. See [1].", [4, 5]),
        (list[int], "[4, 5] See source [1].", [4, 5]),
        (list[int], "They are [4, 5]. The sources are [1, 2].", [4, 5]),
        (list[str], 'They are ["a"], from row["tags"].', ["a"]),
        (dict[str, int], 'It is {"a": 1}, and not {} [1].', {"a": 1}),
        (NoFlightFound, '{"reason": "a\nb"} I did not use {} or {"page": 2}.', {"reason": "a\nb"}),
        (Flight | NoFlightFound, 'Found {"price": 3}, so not {}.', Flight(price=3)),
    ],
    ids=range(10),
)
def test_stray_json_does_not_displace_the_answer(kind, text, value):
    expected = kind(**value) if kind is NoFlightFound else value
    assert OutputType(kind).parse(text) == Success(expected)


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (list[int], "I cannot tell; see [1]."),
        (list[int], "I cannot tell. Sources: [1, 2]"),
        (list[int], '{"value": [4, "five"]} See [1].'),
        (list[int], 'See [1]. {"value": [4, '),
        (list[str], "- [ ] find the tags"),
        (NoFlightFound, '{"reason": 5} An empty one is {}.'),
        (Data, 'Like {"total": 0}? Then {"total": "many"}.'),
        (Data, '```\n{"total": 3}\n```\nAn empty cart would be {"total": 0}.'),
    ],
)
def test_stray_json_does_not_stand_in_for_an_answer(kind, text):
    assert "Answer again" in OutputType(kind).parse(text).failure()


@dataclasses.dataclass
class Report:
    score: Annotated[int, pydantic.Field(ge=1)]
    span: tuple[int, str]
    kind: Literal["a", 1] = "a"
    counts: dict[str, int] = dataclasses.field(default_factory=dict)
    parts: list["Report"] = dataclasses.field(default_factory=list)


def assert_is_strict(node):
    known = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
    assert set(node) <= known | {"description", "format", "$defs"} or list(node) == ["$ref"]
    assert {"type", "anyOf", "$ref"} & set(node)
    if node.get("type") == "object":
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    children = [*node.get("properties", {}).values(), *node.get("$defs", {}).values()]
    items = [node["items"]] if node.get("type") == "array" else []
    for child in [*children, *node.get("anyOf", []), *items]:
        assert_is_strict(child)


LEAF = {"score": 1, "span": [1, "a"], "kind": 1, "counts": None, "parts": None}


@pytest.mark.parametrize(
    ("kind", "answer", "value"),
    [
        (Data, {"total": 3}, Data(3)),
        (list[int], {"value": [1]}, [1]),
        (list, {"value": '[1, "a"]'}, [1, "a"]),
        (dict[str, Any], {"value": '{"a": [1]}'}, {"a": [1]}),
        (Flight | NoFlightFound, {"value": {"price": 3, "day": None}}, Flight(price=3)),
        (
            Report,
            LEAF | {"counts": '{"a": 2}', "parts": [LEAF]},
            Report(1, (1, "a"), 1, {"a": 2}, [Report(1, (1, "a"), 1)]),
        ),
    ],
)
def test_a_native_schema_is_strict_and_its_answers_are_read(kind, answer, value):
    output = OutputType(kind, native=True)
    schema = json.loads(output.schema)
    assert schema["type"] == "object"
    assert_is_strict(schema)
    jsonschema.validate(answer, schema)
    assert output.parse(json.dumps(answer)) == Success(value)


def test_a_limit_that_a_native_schema_only_describes_is_still_enforced():
    output = OutputType(Report, native=True)
    assert "minimum" in json.loads(output.schema)["properties"]["score"]["description"]
    assert "greater than" in output.parse(json.dumps(LEAF | {"score": 0})).failure()


def test_any_value_cannot_be_a_native_answer():
    with pytest.raises(TypeError, match="cannot be a native output type"):
        OutputType(Any, native=True)
