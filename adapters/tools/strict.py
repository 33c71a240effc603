"""A generated schema, in the subset that providers take for their own structured output.

Every object is closed and needs all its fields. What the subset cannot say goes in a description,
and is still enforced when the answer is read. There `mended` undoes the two spellings made here:
null for a field that is left out, and JSON inside a string for a value with no fixed fields.
"""

from typing import Any

from turnfold.core.values.jsontext import dump

from .schemas import JSON_TYPES, Schema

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
        fields = {key: _field(it, key in required) for key, it in rest.pop("properties").items()}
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


def _field(node: Schema, is_required: bool) -> Schema:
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
