"""A call is not repeated while the same one is under way, or has its outcome unknown."""

from collections.abc import Callable
from typing import Any

from turnfold.core.values import results
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import is_object, parse
from turnfold.core.values.messages import ToolCall, ToolResult

from .inherited import Inherited


def refusal_to_repeat(
    call: ToolCall, inherited: Inherited, are_same: Callable[[ToolCall, ToolCall], bool]
) -> ToolResult | None:
    if any(call.name == it.name and are_same(call, it) for it in inherited.uncertain):
        return results.not_repeated(call)
    if any(call.name == it.name and are_same(call, it) for it in inherited.under_way):
        return results.already_under_way(call)
    return None


def is_same(call: ToolCall, other: ToolCall, tool: ToolSpec) -> bool:
    """Whether the tool could receive the same arguments from both, as far as its schema tells."""
    defaults = default_arguments(tool)
    return bool(_loosely(defaults | call.arguments) == _loosely(defaults | other.arguments))


def default_arguments(tool: ToolSpec) -> dict[str, Any]:
    """What the tool's schema says that omitted arguments stand for."""
    schema = parse(tool.schema) if is_object(tool.schema) else {}
    properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    return {
        name: rule["default"]
        for name, rule in properties.items()
        if isinstance(rule, dict) and "default" in rule
    }


def _loosely(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _loosely(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_loosely(item) for item in value]
    try:  # validation takes "5" for 5
        scalar = parse(value.lower()) if isinstance(value, str) else value
    except ValueError:
        return value
    return scalar if isinstance(scalar, int | float) else value
