"""JSON Schema as data: tidying one, making it strict, and mending a value beside it."""

from collections.abc import Iterator, Mapping
from typing import Any

from turnfold.core.values.jsontext import dump, escape_controls, parse

# JSON Schema as data: tidying a generated schema, and reading a value beside one.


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


# A generated schema, in the subset that providers take for their own structured output.
#
# Every object is closed and needs all its fields. What the subset cannot say goes in a description,
# and is still enforced when the answer is read. There `mended` undoes the two spellings made here:
# null for a field that is left out, and JSON inside a string for a value with no fixed fields.


_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_NULL = {"type": "null"}


def strict(schema: Schema) -> Schema:
    """Raises `TypeError` if a part of it may be any value at all."""
    rest = dict(schema)
    definitions = {name: strict(node) for name, node in rest.pop("$defs", {}).items()}
    description = rest.pop("description", "")
    node = _structure(rest)
    if "$ref" not in node and (description or rest):  # nothing may stand beside a reference
        node["description"] = f"{description} {dump(rest) if rest else ''}".strip()
    return node | {"$defs": definitions} if definitions else node


def _structure(rest: Schema) -> Schema:
    """Take from `rest` all that the subset can say."""
    if "$ref" in rest:
        return {"$ref": rest.pop("$ref")}
    if options := rest.pop("anyOf", None) or rest.pop("oneOf", None):
        return {"anyOf": [strict(option) for option in options]}
    if "enum" in rest or "const" in rest:
        rest.pop("type", None)
        return _choice(rest.pop("enum") if "enum" in rest else [rest.pop("const")])
    if _is_any(rest):
        raise TypeError("a part of it may be any value, which a provider's schema cannot say")
    kind = rest.pop("type")
    if kind == "object" and "properties" in rest:
        required = rest.pop("required", ())
        rest.pop("additionalProperties", None)
        fields = {
            key: _strict_field(it, key in required) for key, it in rest.pop("properties").items()
        }
        closed = {"required": list(fields), "additionalProperties": False}
        return {"type": kind, "properties": fields} | closed
    if kind == "array" and not _is_any(rest["items"]):
        return {"type": kind, "items": strict(rest.pop("items"))}
    if kind in ("object", "array"):
        rest["contentSchema"] = {"type": kind} | {key: rest.pop(key) for key in list(rest)}
        rest["contentMediaType"] = "application/json"
        return {"type": "string"}
    return {"type": kind} | (
        {"format": rest.pop("format")} if rest.get("format") in _FORMATS else {}
    )


def _strict_field(node: Schema, is_required: bool) -> Schema:
    field = strict(node)
    options = field.get("anyOf", [field])
    # Providers limit how many unions a schema has, so a default that is shown is simply repeated.
    if is_required or node.get("default") is not None or _NULL in options:
        return field
    return field | {"anyOf": [*options, _NULL]} if "anyOf" in field else {"anyOf": [field, _NULL]}


def _choice(choices: list[Any]) -> Schema:
    by_type: dict[str, list[Any]] = {}
    for choice in choices:
        by_type.setdefault(JSON_TYPES.get(type(choice), "null"), []).append(choice)
    options = [{"type": k} | ({} if k == "null" else {"enum": it}) for k, it in by_type.items()]
    return options[0] if len(options) == 1 else {"anyOf": options}


def _is_any(node: Schema) -> bool:
    return node.keys().isdisjoint(("type", "$ref", "anyOf", "oneOf", "enum", "const"))


# Slips of a model that have only one meaning, put right by reading a value beside its schema.


_KINDS: dict[type, set[str]] = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}


def mended(schema: Schema, value: Any, *, trust_defaults: bool = False) -> Any:
    """Read JSON that was sent as text where text will not do, and drop a null that means "unset".

    With `trust_defaults`, a field that only repeats the schema's default is dropped too.
    """

    def mend(nodes: list[Any], value: Any) -> Any:
        distinct = {id(node): node for node in nodes}.values()  # or recursive unions multiply
        options = [option for node in distinct for option in options_of(node, schema)]
        if isinstance(value, str) and not any(admits(option, value) for option in options):
            value = _unquoted(options, value)
        fitting = [option for option in options if admits(option, value)]
        if fitting and isinstance(value, list):
            return [mend([_item(it, n) for it in fitting], item) for n, item in enumerate(value)]
        if fitting and isinstance(value, dict):
            fitting = [it for it in fitting if _has_room(it, value)] or fitting
            return {
                key: mend([_field(it, key) for it in fitting], item)
                for key, item in value.items()
                if not all(is_unset(it, key, item) for it in fitting)
            }
        return value

    def is_unset(parent: Schema, key: str, value: Any) -> bool:
        node = parent.get("properties", {}).get(key)
        if node is None or key in parent.get("required", ()):
            return False
        if value is None:
            return not any(admits(option, None) for option in options_of(node, schema))
        return trust_defaults and means_default(node, value)

    return mend([schema], value)


def means_default(node: Any, value: Any) -> bool:
    """Whether a value that an optional property cannot take only asks for its default."""
    if not isinstance(node, Mapping):
        return False
    return value is None or (type(value) is type(node.get("default")) and value == node["default"])


def options_of(node: Any, root: Schema, followed: tuple[str, ...] = ()) -> Iterator[Schema]:
    """The alternatives that a schema allows, with references followed."""
    if not isinstance(node, dict):
        yield from [] if node is False else [{}]
        return
    rest = {key: it for key, it in node.items() if key not in ("$ref", "anyOf", "oneOf", "allOf")}
    reference = node.get("$ref")
    if isinstance(reference, str) and reference not in followed:
        branches, followed = [_lookup(root, reference)], (*followed, reference)
    else:
        branches = node.get("anyOf") or node.get("oneOf") or node.get("allOf", [])[:1]
    if not branches:
        yield rest
    for branch in branches:
        for option in options_of(branch, root, followed):
            properties = rest.get("properties", {}) | option.get("properties", {})
            required = [*rest.get("required", ()), *option.get("required", ())]
            yield rest | option | {"properties": properties, "required": required}


def _lookup(root: Any, reference: str) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return True
    for step in reference.split("/")[1:]:
        root = root.get(step, True) if isinstance(root, dict) else True
    return root


def admits(option: Schema, value: Any) -> bool:
    """Whether it takes values of this JSON type. One that does not say takes any."""
    if "type" in option:
        kinds = option["type"]
        return not _KINDS[type(value)].isdisjoint([kinds] if isinstance(kinds, str) else kinds)
    choices = [option["const"]] if "const" in option else option.get("enum", [value])
    return any(type(choice) is type(value) for choice in choices)


def _unquoted(options: list[Schema], text: str) -> Any:
    try:
        spelled = parse(escape_controls(text))
    except ValueError:
        return text
    return spelled if any(admits(option, spelled) for option in options) else text


def _has_room(option: Schema, value: dict[str, Any]) -> bool:
    return all(_field(option, key) is not False for key in value)


def _field(option: Schema, key: str) -> Any:
    others = True if "patternProperties" in option else option.get("additionalProperties", True)
    return option.get("properties", {}).get(key, others)


def _item(option: Schema, index: int) -> Any:
    leading = option.get("prefixItems", ())
    return leading[index] if index < len(leading) else option.get("items", True)
