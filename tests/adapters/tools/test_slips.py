"""Arguments, signatures and results that are unusual, but have one meaning."""

import collections
import dataclasses
import fractions
import functools
import itertools
import json
import sqlite3
import sys
import types
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Optional

import jsonschema
import pydantic
import pytest
from pydantic import Field

from support.tool_calls import answer, definition
from turnfold import ToolCall, execute_tool_calls, tool

if TYPE_CHECKING:
    import turnfold
    from turnfold import ToolContext


@dataclasses.dataclass
class Page:
    tags: list[str]
    size: int = 10
    after: str | None = "start"


class Query(pydantic.BaseModel):
    page: Page
    limit: int = 10


class Point(NamedTuple):
    x: int
    label: str


def taking(annotation, *default):
    def probe(value):
        return repr(value)

    probe.__annotations__, probe.__defaults__ = {"value": annotation}, default
    return probe


@pytest.mark.parametrize(
    ("probe", "sent", "received"),
    [
        (taking(list[str]), '["a"]', ["a"]),
        (taking(list[str] | None), '["a\nb"]', ["a\nb"]),
        (taking(list[str] | str), '["a"]', '["a"]'),
        (taking(Any), '["a"]', '["a"]'),
        (taking(dict[str, int]), '{"a": 1}', {"a": 1}),
        (taking(list[Page]), ['{"tags": "[]"}'], [Page([])]),
        (taking(int, 10), None, 10),
        (taking(int | None, 10), None, None),
        (taking(Page), {"tags": [], "size": None, "after": None}, Page([], 10, None)),
        (taking(Query), {"page": '{"tags": []}', "limit": None}, Query(page=Page([]))),
    ],
)
def test_a_slip_with_one_meaning_is_put_right(probe, sent, received):
    assert answer([probe], "probe", {"value": sent}).content == repr(received)


@pytest.mark.parametrize(
    ("probe", "sent"),
    [
        (taking(list[str]), "a, b"),
        (taking(list[int], ()), '["a"]'),
        (taking(list[int]), [None]),
        (taking(int), None),
        (taking(Page), {"tags": None}),
        (taking(Page), '{"tags": [], "sise": null}'),
    ],
)
def test_any_other_slip_is_sent_back(probe, sent):
    assert "Invalid arguments" in answer([probe], "probe", {"value": sent}).content


def test_slips_beside_a_raw_schema():
    properties = {"tags": {"$ref": "#/$defs/tags"}, "limit": {"type": "integer"}}

    @tool(schema={"properties": properties, "$defs": {"tags": {"type": "array"}}})
    def find(tags, limit=10):
        return [tags, limit]

    assert answer([find], "find", {"tags": '["a"]', "limit": None}).content == '[["a"],10]'


@pytest.mark.parametrize(
    "text", ['{\n"value": "a\n\t\\"b"}', json.dumps(json.dumps({"value": 'a\n\t"b'}))]
)
def test_arguments_with_a_raw_newline_or_quoted_whole(text):
    call = ToolCall("1", "probe", text)
    assert json.loads(call.arguments_json) == {"value": 'a\n\t"b'}
    assert execute_tool_calls([call], [taking(str)])[0].content == repr('a\n\t"b')


@pytest.mark.parametrize("text", ['{"value": "a\n', '"a"', '"a'])
def test_arguments_that_cannot_be_mended_stay_as_written(text):
    assert ToolCall("1", "probe", text).arguments_json == text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "probe",
    [
        taking(str, Field(default="Ely", min_length=2, description="Where.")),
        taking(str, Field(default_factory=lambda: "Ely", min_length=2, description="Where.")),
        taking(Annotated[str, Field(default="Ely", min_length=2), "Where."]),
        taking(Annotated[str, "Where."], Field("Ely", min_length=2)),
    ],
)
def test_a_default_in_a_field(probe):
    schema = definition(probe)["input_schema"]
    assert "required" not in schema
    assert schema["properties"]["value"]["description"] == "Where."
    assert answer([probe], "probe").content == "'Ely'"
    assert answer([probe], "probe", {"value": None}).content == "'Ely'"
    assert answer([probe], "probe", {"value": "x"}).is_error


def test_a_field_inside_a_plain_dataclass():
    @dataclasses.dataclass
    class Place:
        town: str = Field(default="Ely")

    assert answer([taking(Place)], "probe", {"value": {}}).content.endswith("Place(town='Ely')")


def test_a_field_without_a_default_is_required():
    assert "required" in answer([taking(str, Field(description="Where."))], "probe").content


@pytest.mark.parametrize(
    "annotation",
    [
        "ToolContext",
        "turnfold.ToolContext[Database]",
        "ToolContext | None",
        "Optional[RunContext[Database]]",
        Optional["ToolContext"],
    ],
)
def test_a_context_that_only_type_checkers_import(annotation):
    assert "deps='db'" in answer([taking(annotation)], "probe", deps="db").content


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are lazy from Python 3.14")
def test_so_with_lazy_annotations():
    @tool
    def stock(n: int, context: ToolContext[int] | None) -> turnfold.Reply:
        return n + context.deps

    assert answer([stock], "stock", {"n": "1"}, deps=2).content == "3"


def test_a_partial_is_described_by_its_function():
    def add(a: int, b: int):
        """Add."""

    assert definition(tool(tool(functools.partial(add, 1))))["description"] == "Add."


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^[\p{L} ]+$", "Zoë 李", "R2"),
        (r"^\p{Script=Greek}\P{N}$", "λx", "λ1"),
        (r"^(?<twice>\u{1F600})\k<twice>[^]\cJ", "😀😀\n\n", "😀"),
    ],
)
def test_a_pattern_in_javascript_s_syntax(pattern, good, bad):
    schema = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"_name": {"pattern": pattern}, "_more": {"$ref": "#"}},
        "patternProperties": {pattern: {"type": "string"}, "^$": {}},
        "additionalProperties": False,
    }
    greet = tool(lambda **given: "ran", name="greet", schema=schema)
    assert answer([greet], "greet", {"_more": {"_name": good}, good: "x"}).content == "ran"
    for arguments in ({"_name": bad}, {good: 1}, {bad: "x"}):
        assert "Invalid arguments" in answer([greet], "greet", arguments).content


@pytest.mark.parametrize(
    ("annotation", "value", "items"),
    [
        (list, [1, "a"], {}),
        (tuple, [1], {}),
        (set[Any], [1], {}),
        (tuple[int, int], [1, 2], {"type": "integer"}),
        (Point, [1, "a"], {"anyOf": [{"type": "integer"}, {"type": "string"}]}),
        (Annotated[tuple[int], Field()], [1], {"type": "integer"}),
    ],
)
def test_every_array_has_items(annotation, value, items):
    schema = definition(taking(dict[str, annotation]))["input_schema"]
    assert schema["properties"]["value"]["additionalProperties"]["items"] == items
    jsonschema.validate({"value": {"key": value}}, schema)


@pytest.mark.parametrize(
    ("columns", "fetch", "content"),
    [
        ("1 AS id, 'tea' AS name", sqlite3.Cursor.fetchall, '[{"id":1,"name":"tea"}]'),
        ("1 AS id, 2 AS id", sqlite3.Cursor.fetchone, '[["id",1],["id",2]]'),
        ("1 AS id", iter, '[{"id":1}]'),
    ],
)
def test_database_rows(columns, fetch, content):
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.row_factory = sqlite3.Row
    give = tool(lambda: fetch(database.execute(f"SELECT {columns}")), name="give")
    assert answer([give], "give").content == content
    database.close()


class Customer:
    def __init__(self):
        self.name, self._key, self.me = "Ann", "hidden", self


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ({"who": Customer()}, '{"who":{"name":"Ann","me":"<Customer>"}}'),
        ({"lock": object(), "n": 1}, '{"lock":"<object>","n":1}'),
        (fractions.Fraction(1, 3), "1/3"),
        ([types.SimpleNamespace(a=1), KeyError("k")], '["namespace(a=1)","KeyError(\'k\')"]'),
        ({(1, 2): collections.deque([3]), None: {"a": 1}.keys()}, '{"(1, 2)":[3],"None":["a"]}'),
        ((lambda loop: loop.append(loop) or loop)([]), "[[...]]"),
    ],
    ids=range(6),
)
def test_a_result_with_no_json_form_is_still_readable(value, content):
    result = answer([tool(lambda: value, name="give")], "give")
    assert (result.content, result.is_error) == (content, False)


def test_an_iterator_that_never_ends_or_breaks():
    endless = tool(lambda: itertools.count(), name="give")
    assert answer([endless], "give").content.endswith('99999,"(and more)"]')
    result = answer([tool(lambda: (1 / n for n in (1, 0)), name="give")], "give")
    assert result.is_error
    assert "give ran, but" in result.content
