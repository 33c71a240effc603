"""JSON Schema as data: tidying a generated schema, and reading a value beside one."""

from collections.abc import Iterator
from typing import Any

Schema = dict[str, Any]

_HOLDS_NAMED_SCHEMAS = ("properties", "patternProperties")
_HOLDS_SCHEMA_LIST = ("anyOf", "oneOf", "allOf", "prefixItems")
_HOLDS_ONE_SCHEMA = ("items", "additionalProperties", "propertyNames", "not")
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def tidy(schema: Schema) -> Schema:
    """Write references out in place and drop titles: models follow a flat schema best.

    Only recursive types stay in `$defs`. Objects admit no unlisted field unless they say so.
    """
    definitions = schema.get("$defs", {})
    recursive: list[str] = []

    def visit(node: Any, inside: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        node = {k: v for k, v in node.items() if k not in ("title", "$defs", "discriminator")}
        if (name := _target(node)) in definitions:
            if name not in inside:
                del node["$ref"]
                return visit(definitions[name] | node, (*inside, name))
            if name not in recursive:
                recursive.append(name)
        for key, value in node.items():
            if key in _HOLDS_NAMED_SCHEMAS:
                node[key] = {field: visit(child, inside) for field, child in value.items()}
            elif key in _HOLDS_SCHEMA_LIST:
                node[key] = [visit(child, inside) for child in value]
            elif key in _HOLDS_ONE_SCHEMA:
                node[key] = visit(value, inside)
        kinds = {JSON_TYPES.get(type(choice)) for choice in node.get("enum", ())}
        if len(kinds) == 1 and None not in kinds:  # some providers refuse an enum with no type
            node.setdefault("type", kinds.pop())
        if "properties" in node:
            node.setdefault("additionalProperties", False)
        if node.get("type") == "array" and not isinstance(node.get("items"), dict):
            node["items"] = _any_of(node.get("prefixItems", []))  # OpenAI refuses one without
        return node

    flat: Schema = visit(schema, ())
    for name in recursive:  # which grows as its definitions are visited
        flat.setdefault("$defs", {})[name] = visit(definitions[name], (name,))
    return flat


def _any_of(options: list[Schema]) -> Schema:
    distinct = [option for n, option in enumerate(options) if option not in options[:n]]
    if not distinct or {} in distinct:
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def has_union_of_objects(node: Any) -> bool:
    if isinstance(node, list):
        return any(map(has_union_of_objects, node))
    if not isinstance(node, dict):
        return False
    options = [option for option in node.get("anyOf", ()) if isinstance(option, dict)]
    scalars = (*JSON_TYPES.values(), "null")
    is_one = sum(option.get("type") not in scalars for option in options) > 1
    return is_one or any(map(has_union_of_objects, node.values()))


def hoist(schema: Schema, definitions: Schema) -> Schema:
    """Prepare `schema` to sit inside another, by moving its `$defs` to the outer `definitions`."""
    for name, definition in schema.get("$defs", {}).items():
        if definitions.setdefault(name, definition) != definition:
            raise TypeError(f"two different recursive types are named {name}")
    return {key: value for key, value in schema.items() if key != "$defs"}


def with_definitions(schema: Schema, definitions: Schema) -> Schema:
    return schema | {"$defs": definitions} if definitions else schema


def unknown_fields(node: Any, value: Any, root: Schema, path: str = "$") -> Iterator[str]:
    """The paths in `value` that a tidied schema has no place for."""
    if not isinstance(node, dict) or not isinstance(value, dict | list):
        return
    node = root.get("$defs", {}).get(_target(node), node)
    if options := node.get("anyOf") or node.get("oneOf"):
        kind = "object" if isinstance(value, dict) else "array"
        fitting = [option for option in options if option.get("type", kind) == kind]
        found = [list(unknown_fields(option, value, root, path)) for option in fitting]
        yield from min(found, key=len, default=[])
    elif isinstance(value, list):
        leading = node.get("prefixItems", ())
        for index, item in enumerate(value):
            child = leading[index] if index < len(leading) else node.get("items")
            yield from unknown_fields(child, item, root, f"{path}[{index}]")
    else:
        for key, item in value.items():
            child = node.get("properties", {}).get(key, node.get("additionalProperties"))
            if child is False:
                yield f"{path}.{key}"
            yield from unknown_fields(child, item, root, f"{path}.{key}")


def _target(node: Schema) -> str:
    return str(node.get("$ref", "")).removeprefix("#/$defs/")
