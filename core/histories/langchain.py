"""LangChain's messages: from `messages_to_dict`, `dumpd` or `model_dump`, or as pairs."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any

from ..providers.shapes import (
    Json,
    as_list,
    as_object,
    as_objects,
    as_text,
    media_at,
    peek,
    refuse_hidden_content,
    tool_call,
    tool_result,
    word,
)
from ..values.jsontext import dump
from ..values.messages import Message, Part, Role, Text, ToolCall, from_model, from_tool

_ROLES: dict[str, Role] = {
    "human": "user",
    "user": "user",
    "ai": "assistant",
    "assistant": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool_result",
    "function": "tool_result",
}
_KINDS = ("human", "ai", "system", "tool", "function", "chat", "generic")
_CALL_BLOCKS = ("tool_call", "tool_use", "function_call", "tool_call_chunk", "invalid_tool_call")
# What only the provider that wrote it could take back.
_PRIVATE_BLOCKS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")


def wrote(row: Any) -> bool:
    if isinstance(row, list):
        return len(row) == 2 and isinstance(row[0], str) and row[0] in _ROLES
    if not isinstance(row, Mapping):
        return False
    if "lc" in row:
        return row.get("type") == "constructor"
    kind = _kind(row)
    is_labelled = kind in _KINDS and ("role" not in row or kind in ("chat", "generic"))
    return is_labelled or row.get("role") in ("human", "ai")


def _kind(row: Mapping[str, Any]) -> str:
    """`human` for `human`, `HumanMessage` and `HumanMessageChunk` alike."""
    path = row.get("id") if "lc" in row else None
    name = str(path[-1]) if isinstance(path, list) and path else word(row, "type")
    return name.lower().removesuffix("chunk").removesuffix("message")


def read(row: Any) -> list[Message]:
    row = {"role": row[0], "content": row[1]} if isinstance(row, list) else row
    fields = as_object(row.get("kwargs", row.get("data", row)), "its data")
    kind = _kind(row)
    role = _ROLES.get(kind) or _ROLES.get(word(fields, "role"))
    if role is None:
        raise ValueError(f"LangChain's {word(fields, 'role') or kind!r} is no role that we know")
    content = fields.get("content")
    if role == "tool_result":
        call_id = fields.get("tool_call_id") or ""
        parts = [Text(dump(content))] if isinstance(content, dict) else _parts(content, dump)
        return [from_tool(tool_result(call_id, parts, fields.get("status") == "error"))]
    if role != "assistant":
        refuse_hidden_content(fields)
        return [Message(role, tuple(_parts(content, _refuse)))]
    blocks: list[Any] = content if isinstance(content, list) else [content or ""]
    calls = _calls(fields, [block for block in blocks if word(block, "type") in _CALL_BLOCKS])
    if not calls:
        refuse_hidden_content(fields)
    shown = [block for block in blocks if not _is_unshown(word(block, "type"))]
    return [from_model((*_parts(shown, _refuse), *calls))]


def _is_unshown(kind: str) -> bool:
    is_server_tool = kind.startswith("server_tool_") or kind.endswith(("_tool_result", "_call"))
    return is_server_tool or kind in (*_CALL_BLOCKS, *_PRIVATE_BLOCKS)


def _calls(fields: Json, blocks: list[Json]) -> list[ToolCall]:
    """A call is kept in up to three places, of which the first is the surest."""
    own = as_objects(fields.get("tool_calls"), "tool_calls")
    own += as_objects(fields.get("invalid_tool_calls"), "invalid_tool_calls")
    raw = as_objects(peek(fields, "additional_kwargs", "tool_calls"), "tool_calls")
    legacy = peek(fields, "additional_kwargs", "function_call")
    return [_call(call) for call in own or raw or blocks or ([legacy] if legacy else [])]


def _call(call: Any) -> ToolCall:
    named = as_object(peek(call, "function") or call, "a call")
    arguments = next((named[key] for key in ("args", "arguments", "input") if key in named), None)
    return tool_call(call.get("call_id", call.get("id")), named.get("name"), arguments, None)


def _parts(content: Any, describe: Callable[[Any], str]) -> list[Part]:
    """`describe` gives the text for a block that we do not know."""
    blocks = [content] if isinstance(content, str) else as_list(content, "content")
    return [_part(block) or Text(describe(block)) for block in blocks if block != ""]


def _part(block: Any) -> Part | None:
    if isinstance(block, str):
        return Text(block)
    kind = word(block, "type")
    if kind in ("text", "text-plain", "input_text", "output_text") and "text" in block:
        return Text(as_text(block["text"], "a block's text"))
    if url := word(block, "image_url", "url") or word(block, "image_url"):
        return media_at(url)
    if kind not in ("image", "file", "document", "audio", "video", "media"):
        return None
    source = block.get("source") or block.get("file") or block
    data = word(source, "base64") or word(source, "data")
    if "text" in (word(source, "source_type"), word(source, "type")):
        data = b64encode((word(source, "text") or data).encode()).decode()
    media_type = word(source, "mime_type") or word(source, "media_type")
    url = f"data:{media_type};base64,{data}" if data else word(source, "url")
    is_image = kind == "image" or media_type.startswith("image/")
    url = url or word(source, "file_data")
    return media_at(url, name=None if is_image else word(source, "filename")) if url else None


def _refuse(block: Any) -> str:
    raise ValueError(f"a block of type {word(block, 'type')!r} cannot be read")
