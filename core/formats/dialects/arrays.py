"""OpenAI and Gemini refuse a whole request if one array in a tool's schema has no `items`."""

from typing import Any

# The keywords that hold schemas. Others, such as `default`, hold data and are left alone.
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NESTED = (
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
        if key in _NESTED:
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
