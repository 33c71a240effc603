"""pydantic-ai's requests and responses, as `all_messages_json` saves them."""

from typing import Any

from ..providers.shapes import (
    Json,
    as_objects,
    as_text,
    peek,
    tool_call,
    tool_result,
    usual_base64,
    word,
)
from ..values.jsontext import dump
from ..values.messages import Document, Image, Message, Part, Text, from_model, from_tool, said

# An agent's own bookkeeping, and what only the provider that wrote it could take back.
_NOT_CONVERSATION = ("thinking", "builtin-tool-", "instruction", "capability")
_MEDIA = ("binary", "image-url", "document-url", "audio-url", "video-url")


def wrote(row: Any) -> bool:
    return peek(row, "kind") in ("request", "response") and peek(row, "parts") is not None


def read(row: Json) -> list[Message]:
    parts = [part for part in as_objects(row["parts"], "parts") if _is_conversation(part)]
    if row["kind"] == "response":
        return [from_model(tuple(map(_reply_part, parts)))]
    # A result must follow its call, wherever the request lists it.
    return sorted(map(_request_part, parts), key=lambda message: message.role != "tool_result")


def _is_conversation(part: Json) -> bool:
    kind = word(part, "part_kind")
    return not (kind.startswith(_NOT_CONVERSATION) or kind.endswith("-delta"))


def _reply_part(part: Json) -> Part:
    match part.get("part_kind"):
        case "text":
            return Text(as_text(part.get("content"), "a part's content"))
        case "compaction" if word(part, "content"):
            return Text(part["content"])
        case "tool-call":
            return tool_call(
                part.get("tool_call_id"), part.get("tool_name"), part.get("args"), None
            )
        case "file":
            return _content(part.get("content"))
    raise _unknown(part.get("part_kind"))


def _request_part(part: Json) -> Message:
    kind, content = part.get("part_kind"), part.get("content")
    items = content if isinstance(content, list) else [content]
    if kind == "system-prompt":
        return said("system", as_text(content, "a part's content"))
    if kind == "user-prompt":
        kept = [item for item in items if peek(item, "kind") != "cache-point"]
        return Message("user", tuple(map(_content, kept)))
    if kind not in ("tool-return", "retry-prompt", "retry-feedback"):
        raise _unknown(kind)
    has_media = any(peek(item, "kind") in _MEDIA for item in items)
    parts = tuple(map(_returned, items if has_media else [content]))
    if not part.get("tool_name"):
        return Message("user", parts, source="loop")
    is_error = kind != "tool-return" or part.get("outcome", "success") != "success"
    return from_tool(tool_result(part.get("tool_call_id") or "", parts, is_error))


def _returned(value: Any) -> Part:
    is_content = isinstance(value, str) or peek(value, "kind") in _MEDIA
    return _content(value) if is_content else Text(dump(value))


def _content(item: Any) -> Part:
    kind, media_type = peek(item, "kind"), word(item, "media_type")
    if isinstance(item, str) or kind == "text-content":
        return Text(word(item, "content") or word(item))
    if kind not in _MEDIA:
        raise _unknown(kind)
    data = usual_base64(word(item, "data"))
    media = Image if kind == "image-url" or media_type.startswith("image/") else Document
    return media(data, media_type, url=word(item, "url"))


def _unknown(kind: object) -> ValueError:
    return ValueError(f"pydantic-ai's part of kind {kind!r} cannot be read")
