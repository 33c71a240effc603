import dataclasses
import json
from typing import TypedDict

import attrs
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
