"""Plain `{"role", "content"}` rows, as a history store keeps them, to and from messages."""

import re
from collections.abc import Mapping
from typing import Any, get_args

from ..values.jsontext import dump, parse
from ..values.messages import Message, Part, Role, Text, ToolCall, ToolResult, Transfer

_ARROW = re.compile(r"(?:Transfer: )?(.{1,200}?) (?:→|->) (.{1,200})")


def read_row(row: Mapping[str, Any]) -> Message:
    """A row as a message. A malformed tool row keeps its text and gets no call or result."""
    if not isinstance(row, Mapping):
        raise TypeError(f"a row is a mapping of role and content, not {type(row).__name__}")
    role: Any = row.get("role")
    content = row.get("content")
    if role not in get_args(Role):
        raise ValueError(f"a row's role must be one of {', '.join(get_args(Role))}, not {role!r}")
    if role in ("system", "user", "assistant"):
        if not isinstance(content, str):
            raise ValueError(f"the content of a {role} row must be text")
        return Message(role, (Text(content),))
    text = content if isinstance(content, str) else dump(content)
    if role == "transfer" and not text.startswith("{") and (arrow := _ARROW.fullmatch(text)):
        return Message(role, (Transfer(*arrow.groups()),))
    try:
        data = parse(text)
        entries = data if role == "tool_call" and isinstance(data, list) else [data]
        return Message(role, tuple(_part(role, entry) for entry in entries))
    except ValueError:
        return Message(role, (Text(text),))


def _part(role: str, data: object) -> Part:
    if not isinstance(data, dict):
        raise ValueError("not an object")
    if role == "transfer":
        return Transfer(_name(data, "from_agent", "fromAgent"), _name(data, "to_agent", "toAgent"))
    if role == "tool_result":
        if "toolCallId" in data:  # rows of this form always name their tool
            _name(data, "toolName")
        return read_result(data)
    return Text(_name(data, "text")) if list(data) == ["text"] else read_call(data)


def read_call(data: Mapping[str, Any]) -> ToolCall:
    call_id = _name(data, "id", "call_id", "tool_call_id", "toolCallId")
    name = _name(data, "name", "tool_name", "toolName")
    return ToolCall(call_id, name, _first(data, "arguments", "args", "input"))


def read_result(data: Mapping[str, Any]) -> ToolResult:
    call_id = _name(data, "call_id", "tool_call_id", "toolCallId", "id")
    error = data.get("error")
    content = error if error and error is not True else _first(data, "content", "result")
    text = content if isinstance(content, str) else "" if content is None else dump(content)
    return ToolResult(call_id, text, bool(error or data.get("is_error")))


def _first(data: Mapping[str, Any], *keys: str) -> Any:
    return next((data[key] for key in keys if key in data), None)


def _name(data: Mapping[str, Any], *keys: str) -> str:
    value = _first(data, *keys)
    if not isinstance(value, str) or not value:
        raise ValueError(f"{keys[0]} is missing")
    return value


def replay_item(role: Role, part: Part, tool_names: Mapping[str, str]) -> dict[str, Any] | None:
    """One part as `Timeline.to_replay_content` gives it."""
    if isinstance(part, Text):
        speaker = "assistant" if role == "tool_call" else role
        return {"type": "text", "role": speaker, "text": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        return {
            "type": "tool_result",
            "id": part.call_id,
            "name": tool_names.get(part.call_id),
            "result": part.content,
            "error": part.content if part.is_error else None,
        }
    if isinstance(part, Transfer):
        return {"type": "transfer", "from_agent": part.from_agent, "to_agent": part.to_agent}
    return None


def is_malformed(message: Message) -> bool:
    """Whether this is a tool or transfer row that could not be read."""
    structured = message.role in ("tool_call", "tool_result", "transfer")
    return structured and all(isinstance(part, Text) for part in message.parts)
