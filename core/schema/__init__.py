"""Walking a JSON Schema: where schemas nest, and how a reference is followed.

`subsets.py` rewrites a schema for a model or a provider, and `values.py` reads a value beside one.
Only this file knows the keywords that hold schemas, and only `followed` guards against cycles.
"""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
Trail = tuple[str, ...]  # the references that were followed on the way to a schema

JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
DEFINITIONS = ("$defs", "definitions")

# Other keywords, such as `default` and `enum`, hold data.
_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", *DEFINITIONS}
)
_HOLD_SCHEMAS = frozenset(
    {"items", "prefixItems", "contains", "additionalItems", "unevaluatedItems"}
    | {"additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)
_TYPE_OF = {
    **dict.fromkeys(_HOLD_NAMED_SCHEMAS, dict),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems", "enum", "required"), list),
    "description": str,
}


def mapped(schema: Schema, change: Callable[[Schema], Any]) -> Schema:
    """A copy in which each schema directly inside has been through `change`."""

    def changed(held: Any) -> Any:
        if isinstance(held, list):
            return [changed(each) for each in held]
        return change(held) if isinstance(held, dict) else held  # true and false are schemas too

    copy = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = changed(held)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(held, dict):
            copy[keyword] = {name: changed(each) for name, each in held.items()}
    return copy


def rewritten(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy in which every schema, from the innermost out, has been through `change`."""
    return change(mapped(schema, lambda inner: rewritten(inner, change)))


def well_formed(schema: Schema) -> Schema:
    """Without the keywords that hold the wrong type, such as the null that Go writes for none."""

    def kept(node: Schema) -> Schema:
        node = {key: it for key, it in node.items() if isinstance(it, _TYPE_OF.get(key, object))}
        if "required" in node:
            node["required"] = [name for name in node["required"] if isinstance(name, str)]
        return node

    return rewritten(schema, kept)


def inside(schema: Schema) -> list[Schema]:
    found: list[Schema] = []
    mapped(schema, found.append)
    return found


def nodes(schema: Schema) -> Iterator[Schema]:
    """It and every schema in it. References are not followed."""
    yield schema
    for inner in inside(schema):
        yield from nodes(inner)


def reference_in(schema: Schema) -> str | None:
    reference = schema.get("$ref")
    return reference if isinstance(reference, str) else None


def followed(
    reference: str, root: Schema, trail: Trail, times: int = 1
) -> tuple[Any, Trail] | None:
    """The schema referred to, and the trail to it. None if the trail has it `times` times already.

    A reference that does not lead into `root` allows anything.
    """
    if trail.count(reference) >= times:
        return None
    start, *steps = reference.split("/")
    target: Any = root if start == "#" else True
    for step in steps:
        if isinstance(target, list):
            target = {str(index): each for index, each in enumerate(target)}
        name = unquote(step).replace("~1", "/").replace("~0", "~")
        target = target.get(name, True) if isinstance(target, dict) else True
    return target, (*trail, reference)


def without(schema: Schema, *keywords: str) -> Schema:
    return {keyword: held for keyword, held in schema.items() if keyword not in keywords}


def inlined(root: Schema, at_a_cycle: Callable[[Schema], Any], times: int = 1) -> Any:
    """With each reference written out in place, and a type within itself at most `times` deep.

    `at_a_cycle` is given the schema whose reference would go deeper, and says what stands there.
    """

    def visit(schema: Schema, trail: Trail) -> Any:
        schema = without(schema, *DEFINITIONS)
        if (reference := reference_in(schema)) is None:
            return mapped(schema, lambda inner: visit(inner, trail))
        if (step := followed(reference, root, trail, times)) is None:
            return at_a_cycle(schema)
        target, further = step
        if not isinstance(target, dict):
            return without(schema, "$ref") if target else False
        return visit(target | without(schema, "$ref"), further)

    return visit(root, ())


def is_recursive(root: Schema) -> bool:
    finite: set[str] = set()  # so that a type which many others use is looked at once

    def recurs(schema: Schema, trail: Trail) -> bool:
        reference = reference_in(schema)
        if reference is not None and reference not in finite:
            step = followed(reference, root, trail)
            if step is None or (isinstance(step[0], dict) and recurs(*step)):
                return True
            finite.add(reference)
        return any(recurs(inner, trail) for inner in inside(without(schema, *DEFINITIONS)))

    return recurs(root, ())


def options_of(schema: Any, root: Schema, trail: Trail = ()) -> Iterator[Schema]:
    """The alternatives that a schema allows, with references followed."""
    if not isinstance(schema, dict):
        yield from [] if schema is False else [{}]
        return
    rest = without(schema, "$ref", "anyOf", "oneOf", "allOf")
    if (reference := reference_in(schema)) and (step := followed(reference, root, trail)):
        branches, trail = [step[0]], step[1]
    else:
        branches = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf", [])[:1]
    if not branches:
        yield rest
    for branch in branches:
        for option in options_of(branch, root, trail):
            properties = rest.get("properties", {}) | option.get("properties", {})
            required = [*rest.get("required", ()), *option.get("required", ())]
            yield rest | option | {"properties": properties, "required": required}
