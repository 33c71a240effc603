"""Reading Anthropic's Messages format."""

from typing import Any

from turnfold.core.values.exchange import Fault, Response, StopReason, Usage
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Part,
    Text,
    from_model,
    from_tool,
)

from ..shapes import (
    Json,
    as_objects,
    as_text,
    count,
    kept,
    other_fields,
    peek,
    tool_call,
    tool_result,
    word,
)
from .write import THINKING

_STOPS: dict[str, StopReason] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
    "pause_turn": "paused",
    "compaction": "paused",
}


def read_response(body: Json, origin: str) -> Response | Fault:
    if "content" not in body:
        raise ValueError("it has no content")
    stop = _STOPS.get(word(body, "stop_reason"), "complete")
    parts = _parts(body["content"], origin)
    if stop == "refused" and (why := word(body, "stop_details", "explanation")):
        parts += (Text(why),)
    usage = body.get("usage")
    iterations = peek(usage, "iterations")
    last_prompt = _usage(iterations[-1]) if isinstance(iterations, list) and iterations else None
    context_tokens = last_prompt.input_tokens if last_prompt else None
    return Response(from_model(parts), stop, _usage(usage), context_tokens)


def read_message(entry: Json, origin: str) -> list[Message]:
    role = entry.get("role")
    if role == "assistant":
        return [from_model(_parts(entry.get("content"), origin))]
    if role not in ("user", "system"):
        raise ValueError(f"the role {role!r} is not user, assistant or system")
    if entry.get("content") is None:
        raise ValueError("it has no content")
    messages: list[Message] = []
    for block in _blocks(entry["content"]):
        if block.get("type") == "tool_use":
            raise ValueError("only the assistant may call a tool")
        if block.get("type") == "tool_result":
            content = _parts(block.get("content"), origin)
            is_error = bool(block.get("is_error"))
            messages.append(from_tool(tool_result(block.get("tool_use_id"), content, is_error)))
        else:
            earlier = messages.pop().parts if messages and messages[-1].role == role else ()
            messages.append(Message(role, (*earlier, _part(block, origin))))
    return messages or [Message(role, ())]


def _usage(usage: Any) -> Usage:
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    fresh = count(usage, "input_tokens")
    return Usage(fresh + read + written, count(usage, "output_tokens"), read, written)


def _blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return as_objects(content, "content")


def _parts(content: Any, origin: str) -> tuple[Part, ...]:
    return tuple([_part(block, origin) for block in _blocks(content)])


def _part(block: Json, origin: str) -> Part:
    kind = word(block, "type")
    if not kind:
        raise ValueError("a content block has no type")
    if kind == "text":
        extra = kept(other_fields(block, ("type", "text")), origin)
        return Text(as_text(block.get("text"), "a block's text"), extra)
    if kind == "tool_use":
        extra = kept(other_fields(block, ("type", "id", "name", "input")), origin)
        return tool_call(block.get("id"), block.get("name"), block.get("input"), extra)
    if kind in ("image", "document") and (media := _media(block)):
        return media
    return Opaque(origin, dump(block), bound=kind in THINKING)


def _media(block: Json) -> Image | Document | None:
    source = block.get("source")
    data, url = word(source, "data"), word(source, "url")
    media_type, title = word(source, "media_type"), word(block, "title")
    if word(source, "type") == "text" and data:
        return Document(data.encode(), media_type or "text/plain", name=title)
    if not (data or url):
        return None  # a file that only the provider can open
    if block["type"] == "image":
        return Image(data, media_type, url=url)
    return Document(data, media_type, url=url, name=title)
