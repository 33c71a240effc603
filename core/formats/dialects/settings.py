"""Merging a model's settings into the body of a request."""

from collections.abc import Callable, Mapping
from typing import Any

from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.jsontext import parse

from .protocol import Options
from .quirks import Target
from .shapes import Json, camel_case, other_fields, peek, word


def flat_fields(options: Options, target: Target, define: Callable[[ToolSpec], Json]) -> Json:
    """The fields of a format that keeps the model, its settings and its tools side by side."""
    renamed = {"max_tokens": target.max_tokens_field}
    given = parse(options.model.settings)
    settings = {renamed.get(key, key): value for key, value in given.items()}
    tools = [*map(define, options.tools), *(settings.pop("tools", None) or ())]
    fields = {"model": options.model.name, **target.defaults, **settings, "tools": tools or None}
    if not tools:  # these are refused in a request without tools, such as a summary's
        fields |= {"tool_choice": None, "parallel_tool_calls": None}
    return fields | ({"stream": True} if options.stream else {"stream_options": None})


def nested_settings(model: ModelSpec, group: str, moved: Mapping[str, str]) -> Json:
    """The settings in camel case, with those that are `moved` put under `group` and renamed."""
    settings = camel_case(parse(model.settings))
    inner = {name: settings.pop(key) for key, name in moved.items() if key in settings}
    return settings | {group: other_fields(inner | camel_case(settings.get(group)), ()) or None}


def forced_tool(choice: Any) -> str:
    """The tool that a `tool_choice` of Anthropic's or OpenAI's names, if it names one."""
    return word(choice, "name") or word(choice, "function", "name")


def extended(known: Any, more: Json) -> Json:
    """An object that a setting may have begun, with more fields."""
    return known | more if isinstance(known, dict) else more


def unforced_openai_choice(choice: Any) -> Any:
    """A `tool_choice` of either of OpenAI's formats that leaves the model free to answer."""
    if word(choice, "type") != "allowed_tools":
        return choice if choice in (None, "none") else "auto"
    if nested := peek(choice, "allowed_tools"):
        return choice | {"allowed_tools": extended(nested, {"mode": "auto"})}
    return choice | {"mode": "auto"}
