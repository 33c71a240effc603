"""Reading Anthropic's Messages format."""

from typing import Any

from attrs import evolve

from turnfold.core.values.exchange import Fault, Response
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

from ..endings import accounted, ended
from ..shapes import (
    Json,
    as_objects,
    as_text,
    kept,
    other_fields,
    peek,
    refuse_hidden_content,
    tool_call,
    tool_result,
    word,
)
from ..usage import read_usage
from .write import THINKING


@accounted
def read_response(body: Json, origin: str) -> Response | Fault:
    if "content" not in body:
        raise ValueError("it has no content")
    reason, parts = word(body, "stop_reason"), _parts(body["content"], origin)
    if reason == "refusal" and (why := word(body, "stop_details", "explanation")):
        parts += (Text(why),)
    if container := word(body, "container", "id"):
        parts += (Opaque(origin, dump({"container": container})),)
    outcome = ended(reason, from_model(parts))
    iterations = peek(body, "usage", "iterations")
    if isinstance(outcome, Response) and isinstance(iterations, list) and iterations:
        return evolve(outcome, context_tokens=read_usage(iterations[-1]).input_tokens)
    return outcome


def read_message(entry: Json, origin: str) -> list[Message]:
    role = entry.get("role")
    if role in ("user", "assistant"):
        refuse_hidden_content(entry)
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
