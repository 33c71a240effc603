"""Values that fit a JSON Schema, for the arguments and answers of a generated model."""

from functools import lru_cache
from typing import Any

from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from turnfold.core.values.jsontext import parse

_DEFINITIONS = ("$defs", "definitions")
_PLAIN = {"type", "properties", "required", "additionalProperties", "title", "description"}
_MAX_RECURSION = 2  # how deep a type may be nested within itself


@lru_cache(maxsize=256)
def valid_under(schema_json: str) -> st.SearchStrategy[Any]:
    root = parse(schema_json)
    schema = _inlined({k: v for k, v in root.items() if k not in _DEFINITIONS}, root, ())
    if schema.get("type") != "object" or not schema.keys() <= _PLAIN:
        return from_schema(schema)
    # `from_schema` analyses an object's properties again at every draw, which is slow.
    optional = {name: from_schema(it) for name, it in schema.get("properties", {}).items()}
    required = {name: optional.pop(name, st.none()) for name in schema.get("required", ())}
    return st.fixed_dictionaries(required, optional=optional)


def _inlined(schema: Any, root: dict[str, Any], within: tuple[str, ...]) -> Any:
    """The schema without references, as `from_schema` refuses those that are recursive."""
    if isinstance(schema, list):
        return [_inlined(item, root, within) for item in schema]
    if not isinstance(schema, dict):
        return schema
    reference = schema.get("$ref")
    if not isinstance(reference, str) or not reference.startswith("#"):
        return {key: _inlined(value, root, within) for key, value in schema.items()}
    if within.count(reference) == _MAX_RECURSION:
        return False  # which nothing fits, so a list stays empty and an option stays null
    target: Any = {key: value for key, value in root.items() if key not in _DEFINITIONS}
    if reference != "#":
        target = root
        for name in reference.split("/")[1:]:
            target = target[name]
    return _inlined(target, root, (*within, reference))
