"""Slips of a model that have only one meaning, put right by reading a value beside its schema."""

from collections.abc import Iterator, Mapping
from typing import Any

from turnfold.core.values.jsontext import escape_controls, parse

from .schemas import Schema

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
