"""What screening shows of a call is what its function gets."""

import asyncio
import dataclasses
import datetime
import enum
import json
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import attrs
import msgspec
import pydantic
import pytest

from turnfold import ToolCall, ToolContext, tool
from turnfold.adapters.tools import Deferred, RunContext
from turnfold.adapters.tools.functions import as_tool

ID = "0a1b2c3d-0000-4000-8000-00000000000f"


class Speed(enum.Enum):
    SLOW = "slow"


@dataclasses.dataclass
class Line:
    sku: str
    count: int = 1
    tags: list[str] = dataclasses.field(default_factory=list)
    id: uuid.UUID = dataclasses.field(default_factory=uuid.uuid4)


@attrs.define(eq=False)
class Parcel:
    sku: str
    id: uuid.UUID = attrs.Factory(uuid.uuid4)


class Pin(msgspec.Struct, rename="camel", tag=True, omit_defaults=True):
    sku: str
    pin_count: int = 3
    id: uuid.UUID = msgspec.field(default_factory=uuid.uuid4)


class Payment(pydantic.BaseModel):
    sku: str = pydantic.Field(serialization_alias="code")
    cents: Annotated[int, pydantic.AfterValidator(lambda dollars: dollars * 100)] = 0
    fee: Annotated[int, pydantic.AfterValidator(lambda dollars: dollars * 100)] = 50
    token: pydantic.SecretStr = pydantic.SecretStr("hidden")
    id: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4, exclude=True)

    @pydantic.computed_field
    def label(self) -> str:
        return self.sku.upper()


def probe(annotation, *default):
    def function(value):
        seen.append(value)

    seen = []
    function.__annotations__ = {"value": annotation}
    function.__defaults__ = default
    return as_tool(function), seen


def call(**arguments):
    return ToolCall("1", "function", arguments)


def screen_and_run(checked_tool, request):
    shown = checked_tool.check(request)
    assert checked_tool.check(ToolCall("2", "function", shown)) == shown
    screened = ToolCall("1", "function", request.arguments_json, checked_json=shown)
    assert not asyncio.run(checked_tool.run(screened, ToolContext())).is_error
    return json.loads(shown)


@pytest.mark.parametrize(
    ("annotation", "sent", "shown", "received"),
    [
        (int, "5", 5, 5),
        (Decimal, "1.100000000000000000010", "1.100000000000000000010", None),
        (uuid.UUID, ID.upper(), ID, uuid.UUID(ID)),
        (set[str], ["b", "c", "a"], ["a", "b", "c"], {"a", "b", "c"}),
        (dict[int, Speed], {"2": "slow"}, {"2": "slow"}, {2: Speed.SLOW}),
        (bytes, "aGk=", "aGk=", b"hi"),
        (datetime.date, "2026-02-03", "2026-02-03", datetime.date(2026, 2, 3)),
        (Path, "a//b", "a/b", Path("a/b")),
        (list[str], '["a"]', ["a"], ["a"]),
        (Annotated[int, pydantic.AfterValidator(lambda n: n * 100)], 5, 5, 500),
        (pydantic.SecretStr, "key", "key", pydantic.SecretStr("key")),
    ],
)
def test_a_value_survives_screening(annotation, sent, shown, received):
    checked_tool, seen = probe(annotation)
    assert screen_and_run(checked_tool, call(value=sent)) == {"value": shown}
    assert repr(seen) == repr([Decimal(sent)]) if annotation is Decimal else seen == [received]


@pytest.mark.parametrize("kind", [Line, Parcel, Pin, Payment])
def test_a_generated_default_is_fixed_but_does_not_make_a_call_new(kind):
    checked_tool, seen = probe(list[kind])
    first = call(value=[{"sku": "a"}])
    assert screen_and_run(checked_tool, first)["value"][0]["id"] == str(seen[0][0].id)
    screened = attrs.evolve(first, checked_json=checked_tool.check(first))
    assert checked_tool.is_same(screened, call(value='[{"sku": "a"}]'))
    assert not checked_tool.is_same(screened, call(value=[{"sku": "b"}]))


def test_a_validator_is_applied_once_and_a_secret_default_is_not_shown():
    checked_tool, seen = probe(Payment)
    shown = screen_and_run(checked_tool, call(value={"sku": "a", "cents": 5}))["value"]
    assert shown == {"sku": "a", "cents": 5, "id": str(seen[0].id)}
    assert (seen[0].cents, seen[0].fee, seen[0].token.get_secret_value()) == (500, 50, "hidden")


@pytest.mark.parametrize(
    ("annotation", "default", "shown"),
    [
        (float, 5, {"value": 5.0}),
        (int, None, {"value": None}),
        (Annotated[int, msgspec.Meta(gt=0)], -1, {"value": -1}),
        (list[str], [], {"value": []}),
        (Speed, Speed.SLOW, {"value": "slow"}),
        (float, float("inf"), {}),
        (str, object(), {}),
        (Any, print, {}),
    ],
)
def test_a_default_is_shown_if_it_can_be_and_passed_as_itself(annotation, default, shown):
    checked_tool, seen = probe(annotation, default)
    assert screen_and_run(checked_tool, call()) == shown
    assert seen[0] is default


def test_a_default_that_a_deploy_changed_does_not_replace_the_one_shown():
    (before, _), (after, seen) = probe(int, 10), probe(int, 900)
    screened = ToolCall("1", "function", {}, checked_json=before.check(call()))
    asyncio.run(after.run(screened, ToolContext()))
    assert seen == [10]


def test_a_parameter_s_own_generated_default_is_fixed():
    checked_tool, seen = probe(uuid.UUID, pydantic.Field(default_factory=uuid.uuid4))
    assert screen_and_run(checked_tool, call()) == {"value": str(seen[0])}
    assert checked_tool.is_same(call(), call(value=None))


def test_beside_a_raw_schema_only_its_properties_are_shown():
    @tool(schema={"properties": {"n": {"type": "integer"}, "tag": {"type": "string"}}})
    def function(n=3, tag=None, api_key="hidden"): ...

    assert screen_and_run(as_tool(function), call()) == {"n": 3, "tag": None}


@pytest.mark.parametrize(
    ("annotation", "one", "other", "is_same"),
    [
        (Line, {"sku": "a"}, {"count": 1, "sku": "a", "tags": []}, True),
        (Line, {"sku": "a"}, {"sku": "a", "id": ID}, True),
        (Line, {"sku": "a"}, {"sku": "a", "tags": ["x"]}, False),
        (Line, {"sku": "a", "id": str(uuid.UUID(int=1))}, {"sku": "a", "id": ID}, False),
        (uuid.UUID, ID, ID.upper(), True),
        (Any, 5, 5.0, True),
        (Any, 1, True, False),
        (Decimal, "5.00", 5, True),
        (set[int], [1, 2], [2, 1], True),
        (list[int], [1, 2], [2, 1], False),
        (int, 1, "one", False),
    ],
)
def test_calls_are_compared_by_what_the_function_would_get(annotation, one, other, is_same):
    assert probe(annotation)[0].is_same(call(value=one), call(value=other)) is is_same


def test_arguments_that_cannot_run_give_an_error_result():
    assert "`value`: required" in probe(int)[0].check(call()).content


def required(call, context):
    return context.deps


async def annotated(call, *, context: RunContext[bool] | None = None):
    return context.deps


@pytest.mark.parametrize("rule", [required, annotated, lambda call, own=1: own == 1])
def test_a_rule_gets_the_context_only_if_it_asks(rule):
    guarded = as_tool(tool(lambda: 1, name="function", needs_approval=rule))
    assert asyncio.run(guarded.needs_approval(call(), RunContext(deps=True))) is True


def test_a_rule_that_raises_says_why():
    guarded = as_tool(tool(lambda: 1, name="function", needs_approval=lambda call: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        asyncio.run(guarded.needs_approval(call(), RunContext()))


@pytest.mark.parametrize("kind", [ToolContext[str], RunContext, RunContext[str] | None])
def test_each_kind_of_context_is_passed(kind):
    checked_tool, seen = probe(kind)
    asyncio.run(checked_tool.run(call(), context := ToolContext(deps="db")))
    assert seen == [context]


def test_deferred_comes_back_unchanged():
    later = Deferred(timeout=5)
    waiting = as_tool(tool(lambda: later, name="function"))
    assert asyncio.run(waiting.run(call(), ToolContext())) is later


def test_options_reach_the_spec_as_real_bools():
    options = {"repeatable": 1, "exclusive": 1, "searchable": 1, "final": 1, "background": 0}
    marked = tool(lambda: 1, name="f", needs_approval=True, approval_timeout=9, **options)
    made = as_tool(tool(marked, enabled=bool))
    assert all(getattr(made.spec, name) is bool(value) for name, value in options.items())
    assert (made.spec.approval_timeout, made.enabled) == (9, bool)


def test_a_value_with_no_single_truth_is_not_taken_for_the_default():
    class Weights:
        def __init__(self, items):
            self.items = items

        def __eq__(self, other):
            return self

        def __bool__(self):
            raise ValueError("the truth value of an array is ambiguous")

    annotation = Annotated[list[int], pydantic.AfterValidator(Weights)]
    checked_tool, seen = probe(annotation, Weights([0]))
    screen_and_run(checked_tool, call(value=[1, 2]))
    assert [each.items for each in seen] == [[1, 2]]
