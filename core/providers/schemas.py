"""JSON Schemas, in the subsets that providers take."""

from collections.abc import Callable, Iterator
from typing import Any

from ..values.jsontext import dump, parse
from .shapes import Json, word

# An answer's JSON Schema, in the subsets that providers can enforce.
#
# What a subset lacks moves into a description. The answer is still checked against the original.


NAME = "answer"

_NAMED = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")
_EVERYWHERE = frozenset(
    {"type", "title", "description", "enum", "const", "required", "$ref", "items", "anyOf"}
    | {"additionalProperties", *_NAMED}
)
_OPENAI_BOUNDS = frozenset(
    {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minItems", "maxItems"}
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")


def for_claude(schema: str) -> Any:
    return _rewritten(parse(schema), lambda node: _closed(node, _EVERYWHERE | {"allOf"}))


def for_openai(schema: str) -> Json:
    """Its name, the schema, and `strict`, unless strictness would forbid a right answer."""
    original = parse(schema)
    if word(original, "type") != "object" or not all(map(_can_be_strict, _nodes(original))):
        return {"name": NAME, "schema": original, "strict": False}
    return {"name": NAME, "schema": _rewritten(original, _strict), "strict": True}


def _can_be_strict(node: Json) -> bool:
    has_a_shape = node.keys() & {"type", "$ref", "anyOf", "oneOf", "enum", "const"}
    is_loose_array = node.get("type") == "array" and not isinstance(node.get("items"), dict)
    is_composed = node.keys() & {"allOf", "prefixItems"}
    return bool(has_a_shape) and not (_is_mapping(node) or is_loose_array or is_composed)


def _is_mapping(node: Json) -> bool:
    """An object whose keys are the model's to choose."""
    is_open = node.get("additionalProperties", "properties" not in node) is not False
    return node.get("type") == "object" and is_open


def _strict(node: Json) -> Json:
    if "$ref" in node:  # it may have nothing beside it
        return {"$ref": node["$ref"]}
    node = _closed(node, _EVERYWHERE | _OPENAI_BOUNDS)
    return node | {"required": list(node["properties"])} if "properties" in node else node


def _closed(node: Json, known: frozenset[str]) -> Json:
    node = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
    known |= {"format"} if node.get("format") in _FORMATS else set()
    kept = {key: value for key, value in node.items() if key in known}
    if rest := {key: value for key, value in node.items() if key not in known}:
        kept["description"] = f"{word(node, 'description')} {dump(rest)}".strip()
    if "properties" in node and not _is_mapping(node):
        kept["additionalProperties"] = False
    return kept


def _rewritten(node: Any, change: Callable[[Json], Json]) -> Any:
    """A copy in which each schema, from the innermost out, has been through `change`."""
    if isinstance(node, list):
        return [_rewritten(item, change) for item in node]
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for key, value in node.items():
        if key in _NAMED and isinstance(value, dict):
            copy[key] = {name: _rewritten(item, change) for name, item in value.items()}
        elif key in _NESTED:
            copy[key] = _rewritten(value, change)
    return change(copy)


def _nodes(schema: Any) -> Iterator[Json]:
    found: list[Json] = []

    def note(node: Json) -> Json:
        found.append(node)
        return node

    _rewritten(schema, note)
    return iter(found)


# OpenAI and Gemini refuse a whole request if one array in a tool's schema has no `items`.


# The keywords that hold schemas. Others, such as `default`, hold data and are left alone.
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_SUBSCHEMAS = (
    *("items", "prefixItems", "contains", "additionalItems", "additionalProperties"),
    *("unevaluatedItems", "unevaluatedProperties", "allOf", "anyOf", "oneOf"),
    *("not", "if", "then", "else"),
)


def with_items(schema: Any) -> Any:
    """A copy in which every array has one schema as its `items`."""
    if isinstance(schema, list):
        return [with_items(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key, value in schema.items():
        if key in _SUBSCHEMAS:
            copy[key] = with_items(value)
        elif key in _BY_NAME and isinstance(value, dict):
            copy[key] = {name: with_items(each) for name, each in value.items()}
    kind, items = copy.get("type"), copy.get("items")
    if "array" not in (kind if isinstance(kind, list) else [kind]) or isinstance(items, dict):
        return copy
    if isinstance(items, list) and items:  # a tuple, as drafts before 2020 write it
        copy["prefixItems"] = items
    places = copy.get("prefixItems")
    if not isinstance(places, list) or not places:
        return copy | {"items": {}}
    # A provider that ignores `prefixItems` still learns what the tuple may hold.
    options = [place for at, place in enumerate(places) if place not in places[:at]]
    return copy | {"items": options[0] if len(options) == 1 else {"anyOf": options}}
