from __future__ import annotations

import asyncio
import dataclasses
import datetime
import enum
import functools
import inspect
import json
import socket
import subprocess
import sys
import threading
import uuid
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NotRequired, TypedDict

import attrs
import jsonschema
import msgspec
import pydantic
import pytest
from returns.result import Failure, Success

from support.tool_calls import answer, definition, names
from turnfold import Document, Image, ToolContext, tool

if TYPE_CHECKING:
    from fractions import Fraction

PNG = b"\x89PNG\r\n\x1a\n" + bytes(8)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Address(pydantic.BaseModel):
    city: str
    floor: int = pydantic.Field(0, ge=0)


class Extra(TypedDict):
    gift: bool
    note: NotRequired[str]


@attrs.frozen
class Item:
    sku: Annotated[str, "As printed."]
    count: int = 1


@dataclasses.dataclass
class Order:
    items: list[Item]
    address: Address


@dataclasses.dataclass
class Tree:
    label: str
    children: list[Tree]


@dataclasses.dataclass
class Seats:
    count: Annotated[int, pydantic.Field(gt=0)]


class Pin(msgspec.Struct, rename="camel"):
    pin_id: uuid.UUID


def add(a: int, b: int = 2) -> int:
    """Add two numbers."""
    return a + b


def taking(annotation, seen):
    def probe(value):
        seen.append(value)

    probe.__annotations__ = {"value": annotation}
    return probe


def test_a_plain_function_is_a_tool():
    assert definition(add) == {
        "name": "add",
        "description": "Add two numbers.",
        "input_schema": {
            "type": "object",
            "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 2}},
            "required": ["a"],
            "additionalProperties": False,
        },
    }
    assert answer([add], "add", {"a": "5"}).content == "7"


@pytest.mark.parametrize(
    ("annotation", "sent", "received"),
    [
        (Literal["a", "b"], "b", "b"),
        (Colour, "red", Colour.RED),
        (int | None, None, None),
        (float, 3, 3.0),
        (Decimal, "1.10", Decimal("1.10")),
        (datetime.date, "2026-02-03", datetime.date(2026, 2, 3)),
        (Path, "a/b", Path("a/b")),
        (set[int], [1, 2], {1, 2}),
        (dict[str, list[int]], {"a": [1]}, {"a": [1]}),
        (Annotated[int, msgspec.Meta(gt=0)], 1, 1),
        (Annotated[int, pydantic.Field(gt=0)], 1, 1),
        (Extra, {"gift": True, "note": "x"}, {"gift": True, "note": "x"}),
        (Pin, {"pinId": str(uuid.UUID(int=1))}, Pin(uuid.UUID(int=1))),
        (Item | Seats, {"count": 2}, Seats(2)),
        (Item | Tree | None, {"label": "a", "children": []}, Tree("a", [])),
        (Address | str, {"city": "Oslo"}, Address(city="Oslo")),
        (
            Order,
            {"items": [{"sku": "x"}], "address": {"city": "Oslo"}},
            Order([Item("x")], Address(city="Oslo")),
        ),
        (
            Tree,
            {"label": "a", "children": [{"label": "b", "children": []}]},
            Tree("a", [Tree("b", [])]),
        ),
    ],
)
def test_what_the_schema_admits_arrives_as_the_annotated_type(annotation, sent, received):
    probe = taking(annotation, seen := [])
    jsonschema.validate({"value": sent}, definition(probe)["input_schema"])
    assert not answer([probe], "probe", {"value": sent}).is_error
    assert seen == [received]
    assert type(seen[0]) is type(received)


@pytest.mark.parametrize(
    ("annotation", "sent", "hint"),
    [
        (int, "five", "Expected `int`"),
        (int, True, "Expected `int`"),
        (int, 1.5, "Expected `int`"),
        (float, "nan", "finite"),
        (Decimal, "NaN", "finite"),
        (list[float], ["-inf"], "finite"),
        (Colour, "green", "green"),
        (Seats, {"count": 0}, "greater than 0"),
        (Item | Tree, {"label": "a"}, "`children`"),
        (Annotated[int, msgspec.Meta(gt=0)], 0, ">= 1"),
        (Annotated[int, pydantic.Field(gt=0)], 0, "greater than 0"),
        (list[Item], [{"sku": "x", "cuont": 5}], "$[0].cuont"),
        (Address | None, {"city": "Oslo", "flor": 2}, "$.flor"),
        (Order, {"items": [], "address": {"city": "Oslo", "floor": -1}}, "floor"),
        (Tree, {"label": "a", "children": [{"label": "b", "children": [], "x": 1}]}, "[0].x"),
    ],
)
def test_a_bad_value_is_explained_and_nothing_runs(annotation, sent, hint):
    result = answer([taking(annotation, seen := [])], "probe", {"value": sent})
    assert result.is_error
    assert hint in result.content.partition("The schema is")[0]
    assert seen == []


def test_every_fault_is_named_at_once():
    content = answer([add], "add", {"b": "x", "c": 1}).content
    assert "`a`: required" in content
    assert "`b`: Expected `int`" in content
    assert "`c`: unknown argument" in content


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nSlowly.\n\nArgs:\n    query: What to\n        look for.\n",
        "Find it.\n\nSlowly.\n\nParameters\n----------\nquery : str\n    What to look for.\n",
        "Find it.\n\nSlowly.\n\n:param query: What to look for.\n",
    ],
)
def test_docstrings_describe_parameters(docstring):
    def find(query: str, limit: Annotated[int, "How many."]): ...

    find.__doc__ = docstring
    found = definition(find)
    assert found["description"] == "Find it.\n\nSlowly."
    notes = [each["description"] for each in found["input_schema"]["properties"].values()]
    assert notes == ["What to look for.", "How many."]


def test_annotated_text_describes_optional_values_and_fields():
    def buy(item: Item, note: Annotated[str, "For the courier."] | None = None): ...

    properties = definition(buy)["input_schema"]["properties"]
    assert properties["item"]["properties"]["sku"]["description"] == "As printed."
    assert properties["note"]["description"] == "For the courier."


def test_a_note_after_the_parameters_is_kept():
    def refund(amount: int):
        """Refund.

        Args:
            amount: In cents.

        Note:
            Never twice.
        """

    assert definition(refund)["description"] == "Refund.\n\nNote:\n    Never twice."


def test_local_types_and_a_return_type_for_checkers_only():
    @dataclasses.dataclass
    class Point:
        x: int

    @tool
    def locate(point: Point, /) -> Fraction:
        return point.x

    assert answer([locate], "locate", {"point": {"x": 4}}).content == "4"


def test_a_decorated_function_is_still_that_function():
    @tool(name="twice")
    async def double(n: int) -> int:
        return 2 * n

    assert inspect.iscoroutinefunction(double)
    assert asyncio.run(double(2)) == 4
    assert answer([double], "twice", {"n": 3}).content == "6"
    assert names([add, tool(add, name="plus")]) == ["add", "plus"]


def test_methods_partials_and_callable_objects():
    @dataclasses.dataclass
    class PriceList:
        rate: int

        @tool(name="price")
        def cost(self, n: int):
            return n * self.rate

        @tool
        @classmethod
        def kind(cls):
            return cls.__name__

        async def __call__(self, n: int):
            """The rate, plus n."""
            return self.rate + n

    assert PriceList(3).cost(2) == 6
    assert [answer([PriceList(r).cost], "price", {"n": 2}).content for r in (3, 4)] == ["6", "8"]
    assert answer([PriceList.kind], "kind").content == "PriceList"
    assert answer([PriceList(3)], "price_list", {"n": 2}).content == "5"
    assert definition(tool(PriceList(3)))["description"] == "The rate, plus n."
    assert answer([functools.partial(add, 10)], "add", {"b": 1}).content == "11"
    assert definition(tool(functools.partial(add, 10)))["description"] == "Add two numbers."
    with pytest.raises(TypeError, match="take it from an instance"):
        definition(PriceList.cost)


def test_a_model_cannot_set_what_a_partial_fixed_or_the_context():
    def orders(user: str, context: ToolContext, **filters: int):
        return [user, context.deps, filters]

    mine = functools.partial(orders, user="ada")
    assert definition(mine)["input_schema"]["properties"] == {}
    assert answer([mine], "orders", {"year": "5"}, deps="db").content == '["ada","db",{"year":5}]'
    assert answer([mine], "orders", {"user": 1}).is_error
    assert answer([mine], "orders", {"context": 1}).is_error


SCHEMA = {
    "properties": {"n": {"type": "integer", "minimum": 1}, "tag": {"$ref": "#/$defs/tag"}},
    "required": ["n"],
    "$defs": {"tag": {"type": "string"}},
}


def test_a_raw_schema():
    @tool(schema=SCHEMA)
    def repeat(n, context: ToolContext, tag="x"):
        return tag * n + context.deps

    assert definition(repeat)["input_schema"] == {"type": "object", **SCHEMA}
    assert answer([repeat], "repeat", {"n": "2", "tag": "7"}, deps="!").content == "77!"
    assert "minimum of 1 - at `$.n`" in answer([repeat], "repeat", {"n": 0}).content
    assert "`z`: unknown" in answer([repeat], "repeat", {"n": 1, "z": 1}).content


def test_a_remote_reference_is_refused_and_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        reference = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/n.json"}
        with pytest.raises(TypeError, match="does not point into the schema"):
            tool(add, schema={"properties": {"a": reference}})
        with pytest.raises(BlockingIOError):
            server.accept()


def variadic(*numbers: int): ...
def undefined(value: Fraction): ...
def generator():
    yield 1


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda: 1, {}, "'<lambda>' cannot name a tool"),
        (add, {"name": "two words"}, "cannot name a tool"),
        (add, {"name": "add\n"}, "cannot name a tool"),
        (add, {"name": "a" * 65}, "cannot name a tool"),
        (add, {"timeout": 0}, "positive"),
        (add, {"timeout": "5"}, "timeout must be"),
        (add, {"needs_approval": "yes"}, "needs_approval"),
        (add, {"description": 5}, "description must be text"),
        (add, {"repeatable": "no"}, "repeatable must be True or False"),
        (add, {"enabled": False}, "enabled must be a function"),
        (add, {"approval_timeout": 5}, "needs needs_approval"),
        (add, {"needs_approval": True, "approval_timeout": -1}, "approval_timeout must be"),
        (add, {"background": True, "final": True}, "cannot be final"),
        (tool(add, background=True), {"exclusive": True}, "cannot be exclusive"),
        (add, {"schema": {"properties": {"a": {"pattern": "("}}}}, "schema is invalid"),
        (add, {"schema": {"type": "string"}}, '"type": "object"'),
        (add, {"schema": {"properties": {"a": {"type": "whole"}}}}, "schema is invalid"),
        (add, {"schema": {"properties": {"z": {}}}}, "cannot take it"),
        (taking(socket.socket, []), {}, "'value' is unusable: socket has no JSON form"),
        (undefined, {}, "'Fraction' is not defined"),
        (variadic, {}, r"\*args"),
        (generator, {}, "generator"),
        ("add", {}, "options go by keyword"),
    ],
)
def test_mistakes_raise_at_once(function, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tool(function, **options)


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([add, [add]], "two tools are named 'add'"),
        ([Success([add])], "unwrap"),
        ([{"name": "add"}], "schema="),
        (["add"], "str is not a tool"),
        ([Item], "class Item"),
    ],
)
def test_a_list_with_something_wrong_in_it(tools, message):
    with pytest.raises((TypeError, ValueError), match=message):
        names(tools)


@pytest.mark.parametrize(
    ("value", "content", "is_error", "attachments"),
    [
        ("text", "text", False, ()),
        (None, "(no output)", False, ()),
        (["a", 1], '["a",1]', False, ()),
        (Tree("é", []), '{"label":"é","children":[]}', False, ()),
        (attrs.make_class("One", ["n"])(1), '{"n":1}', False, ()),
        ({"at": Address(city="x")}, '{"at":{"city":"x","floor":0}}', False, ()),
        ([Path("a")], '["a"]', False, ()),
        (Image(PNG), "", False, (Image(PNG),)),
        (["a", Document(b"%PDF-1"), {"b": 1}], 'a\n{"b":1}', False, (Document(b"%PDF-1"),)),
        (Success(1), "1", False, ()),
        (Failure("no stock"), "no stock", True, ()),
        (Failure(KeyError("k")), "KeyError: 'k'", True, ()),
        (
            object(),
            "give ran, but its result was lost: object cannot be written as JSON",
            True,
            (),
        ),
    ],
)
def test_results(value, content, is_error, attachments):
    result = answer([tool(lambda: value, name="give")], "give")
    assert (result.content, result.is_error, result.attachments) == (content, is_error, attachments)


@pytest.mark.parametrize("error", [RuntimeError("boom"), SystemExit("boom"), StopIteration("boom")])
def test_a_tool_that_raises_gives_an_error_result(error):
    def fail():
        raise error

    result = answer([fail], "fail")
    assert result.is_error
    assert "boom" in result.content


def test_a_tool_that_hangs_is_given_up_on():
    release = threading.Event()

    @tool(timeout=0.05)
    def block():
        release.wait()

    @tool(timeout=0.05)
    async def sleep():
        await asyncio.Event().wait()

    results = [answer([block], "block"), answer([sleep], "sleep")]
    release.set()
    assert all(each.is_error and "unknown" in each.content.lower() for each in results)


def test_schemas_do_not_depend_on_the_hash_seed_and_need_nothing_heavy():
    program = """
import enum, json, sys, typing
from turnfold import tool_definitions
Size = enum.Enum("Size", {name: name for name in "abcdef"})
def f(a: Size, b: typing.Literal["x", "y", "z", 1], c: set[str] = {"p", "q", "r"}): ...
print(json.dumps(tool_definitions([f])))
assert not {"yaml", "mcp", "jsonschema", "pydantic", "docstring_parser"} & set(sys.modules)
"""
    first, second = (
        subprocess.check_output([sys.executable, "-c", program], env={"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert first == second
    assert json.loads(first)[0]["name"] == "f"
