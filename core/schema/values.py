"""Reading a value beside its schema: a model's slips, defaults, and fields that have no place."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..values.jsontext import escape_controls, parse
from . import Schema, options_of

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
    """Put right the slips that have only one meaning.

    JSON that was sent as text is read where text will not do, and a null for "unset" is dropped.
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


def with_defaults(schema: Schema, value: Any) -> Any:
    """With the defaults that the schema states, at any depth. No alternative is guessed."""

    def fill(node: Any, value: Any) -> Any:
        if not (isinstance(node, dict) and isinstance(value, dict | list)):
            return value
        fitting = [option for option in options_of(node, schema) if admits(option, value)]
        option = fitting[0] if len(fitting) == 1 else node
        if isinstance(value, list):
            return [fill(_item(option, index), item) for index, item in enumerate(value)]
        filled = {key: fill(_field(option, key), item) for key, item in value.items()}
        for key, field in option.get("properties", {}).items():
            if isinstance(field, dict) and "default" in field:
                filled.setdefault(key, field["default"])
        return filled

    return fill(schema, value)


def unknown_fields(schema: Schema, value: Any) -> list[str]:
    """The paths in `value` that a tidied schema has no place for, by its best alternative."""

    def find(node: Any, value: Any, path: str) -> list[str]:
        if not isinstance(value, dict | list):
            return []
        fitting = (option for option in options_of(node, schema) if admits(option, value))
        return min((list(find_in(it, value, path)) for it in fitting), key=len, default=[])

    def find_in(option: Schema, value: Any, path: str) -> Iterator[str]:
        if isinstance(value, list):
            for index, item in enumerate(value):
                yield from find(_item(option, index), item, f"{path}[{index}]")
            return
        for key, item in value.items():
            field = _field(option, key)
            yield from [f"{path}.{key}"] if field is False else find(field, item, f"{path}.{key}")

    return find(schema, value, "$")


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
