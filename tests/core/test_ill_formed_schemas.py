"""A server's tool may have a schema in which a keyword holds the wrong type."""

import json

import pytest

from turnfold.core import ToolSpec
from turnfold.core.providers.writing import wire_schema

ORDER = {"order": {"type": "integer"}}


@pytest.mark.parametrize(
    "odd",
    [
        {"required": None, "allOf": [{"type": "object"}]},
        {"required": [["order"], 1], "anyOf": [{"required": True}]},
        {"allOf": [{"properties": None}], "$defs": [], "description": 3},
        {"oneOf": {"type": "object"}, "enum": None},
    ],
)
def test_such_a_keyword_is_left_out_and_the_rest_is_offered(odd):
    offered = wire_schema(ToolSpec("find", schema=json.dumps({"properties": ORDER} | odd)))
    assert offered.pop("required", []) == []
    assert offered == {"type": "object", "properties": ORDER}
