"""A schema as a model follows it best, and in the subsets that providers take.

What a subset cannot say moves into a description. Values are still checked against the original.
"""

from typing import Any

from ..values.jsontext import dump, parse
from . import JSON_TYPES, Schema, Trail, followed, inlined, nodes, reference_in, rewritten, without

NAME = "answer"  # of an answer's schema, where a provider wants one

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_NULL = {"type": "null"}


# A schema that was generated from a Python type


def tidy(schema: Schema) -> Schema:
    """Write references out in place and drop titles: models follow a flat schema best.

    Only recursive types stay in `$defs`. Objects admit no unlisted field unless they say so.
    """
    recursive: list[str] = []

    def keep(node: Schema) -> Schema:
        if node["$ref"] not in recursive:
            recursive.append(node["$ref"])
        return node

    flat = rewritten(inlined(schema, keep), _tidied)
    for reference in recursive:  # which grows as their definitions are written out
        definition = inlined({"$ref": reference, "$defs": schema["$defs"]}, keep)
        name = reference.removeprefix("#/$defs/")
        flat.setdefault("$defs", {})[name] = rewritten(definition, _tidied)
    return flat


def _tidied(node: Schema) -> Schema:
    node = without(node, "title", "discriminator")
    kinds = {JSON_TYPES.get(type(choice)) for choice in node.get("enum", ())}
    if len(kinds) == 1 and None not in kinds:  # some providers refuse an enum with no type
        node.setdefault("type", kinds.pop())
    if "properties" in node:
        node.setdefault("additionalProperties", False)
    return _with_items(node)


def has_union_of_objects(schema: Schema) -> bool:
    scalars = (*JSON_TYPES.values(), "null")
    unions = (node.get("anyOf", ()) for node in nodes(schema))
    return any(sum(it.get("type") not in scalars for it in union) > 1 for union in unions)


def hoist(schema: Schema, definitions: Schema) -> Schema:
    """Prepare `schema` to sit inside another, by moving its `$defs` to the outer `definitions`."""
    for name, definition in schema.get("$defs", {}).items():
        if definitions.setdefault(name, definition) != definition:
            raise TypeError(f"two different recursive types are named {name}")
    return without(schema, "$defs")


def with_definitions(schema: Schema, definitions: Schema) -> Schema:
    return schema | {"$defs": definitions} if definitions else schema


def strict(schema: Schema) -> Schema:
    """For a provider's own structured output: every object is closed and needs all its fields.

    `mended` undoes the two spellings made here: null for a field that is left out, and JSON inside
    a string for a value with no fixed fields. Raises `TypeError` if a part may be any value at all.
    """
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


# A tool's schema, which anyone may have written


def with_items(schema: Schema) -> Schema:
    """OpenAI and Gemini refuse a whole request if one array in it has no schema as its `items`."""
    return rewritten(schema, _with_items)


def _with_items(node: Schema) -> Schema:
    kind, items = node.get("type"), node.get("items")
    if "array" not in (kind if isinstance(kind, list) else [kind]) or isinstance(items, dict):
        return node
    if isinstance(items, list) and items:  # a tuple, as drafts before 2020 write it
        node = node | {"prefixItems": items}
    places = node.get("prefixItems")
    if not isinstance(places, list) or not places or {} in places:
        return node | {"items": {}}
    # A provider that ignores `prefixItems` still learns what the tuple may hold.
    options = [place for at, place in enumerate(places) if place not in places[:at]]
    return node | {"items": options[0] if len(options) == 1 else {"anyOf": options}}


def as_one_object(schema: Schema) -> Schema:
    """Providers refuse alternatives at the top level. The result may allow more than `schema`."""
    flat = _flattened(schema, schema, ())
    return flat | {"type": "object", "properties": flat.get("properties", {})}


def _flattened(schema: Any, root: Schema, trail: Trail) -> Schema:
    if not isinstance(schema, dict):
        return {}
    flat = without(schema, *_COMBINATORS, "$ref")
    groups = [(key, schema[key]) for key in _COMBINATORS if isinstance(schema.get(key), list)]
    if (reference := reference_in(schema)) and (step := followed(reference, root, trail)):
        target, trail = step
        groups.append(("allOf", [target]))
    for combinator, options in groups:
        branches = [_flattened(option, root, trail) for option in options]
        properties = dict(flat.get("properties", {}))
        for branch in branches:
            for name, shape in branch.get("properties", {}).items():
                known = properties.setdefault(name, shape)
                if known != shape:
                    properties[name] = {"anyOf": [known, shape]}
        wanted = [branch.get("required", []) for branch in branches]
        needed = [
            name
            for names in wanted
            for name in names
            if combinator == "allOf" or all(name in others for others in wanted)
        ]
        flat["properties"] = properties
        flat["required"] = list(dict.fromkeys([*flat.get("required", []), *needed]))
    return flat


# An answer's schema, as each provider can enforce it


_EVERYWHERE = frozenset(
    {"type", "title", "description", "enum", "const", "required", "$ref", "items", "anyOf"}
    | {"additionalProperties", "properties", "$defs", "definitions"}
)
_OPENAI_BOUNDS = frozenset(
    {"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minItems", "maxItems"}
)


def for_claude(schema: str) -> Schema:
    return rewritten(parse(schema), lambda node: _closed(node, _EVERYWHERE | {"allOf"}))


def for_openai(schema: str) -> Schema:
    """Its name, the schema, and `strict`, unless strictness would forbid a right answer."""
    original = parse(schema)
    if original.get("type") != "object" or not all(map(_can_be_strict, nodes(original))):
        return {"name": NAME, "schema": original, "strict": False}
    return {"name": NAME, "schema": rewritten(original, _for_openai), "strict": True}


def _can_be_strict(node: Schema) -> bool:
    has_a_shape = not _is_any(node)
    is_loose_array = node.get("type") == "array" and not isinstance(node.get("items"), dict)
    is_composed = node.keys() & {"allOf", "prefixItems"}
    return has_a_shape and not (_is_mapping(node) or is_loose_array or is_composed)


def _is_mapping(node: Schema) -> bool:
    """An object whose keys are the model's to choose."""
    is_open = node.get("additionalProperties", "properties" not in node) is not False
    return node.get("type") == "object" and is_open


def _for_openai(node: Schema) -> Schema:
    if "$ref" in node:  # it may have nothing beside it
        return {"$ref": node["$ref"]}
    node = _closed(node, _EVERYWHERE | _OPENAI_BOUNDS)
    return node | {"required": list(node["properties"])} if "properties" in node else node


def _closed(node: Schema, known: frozenset[str]) -> Schema:
    node = {"anyOf" if key == "oneOf" else key: value for key, value in node.items()}
    known |= {"format"} if node.get("format") in _FORMATS else set()
    kept = {key: value for key, value in node.items() if key in known}
    if rest := {key: value for key, value in node.items() if key not in known}:
        kept["description"] = f"{node.get('description', '')} {dump(rest)}".strip()
    if "properties" in node and not _is_mapping(node):
        kept["additionalProperties"] = False
    return kept
