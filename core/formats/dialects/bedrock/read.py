"""Reading Bedrock's Converse format."""

from typing import Any

from turnfold.core.values.exchange import Fault, Response
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Message, Opaque, Part, Text, from_model, from_tool

from ..endings import accounted, ended
from ..shapes import (
    Json,
    as_object,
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
from .media import read_media


def token_counts(usage: Any) -> Json:
    """In Chat Completions' terms, where the prompt includes the cache."""
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    return {
        "prompt_tokens": count(usage, "inputTokens") + read + written,
        "completion_tokens": count(usage, "outputTokens"),
        "total_tokens": count(usage, "totalTokens"),
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }


def read_response(body: Json, origin: str) -> Response | Fault:
    """The id is in a header, and only a prompt router names the model."""
    about = {
        "id": peek(body, "ResponseMetadata", "RequestId"),
        "model": peek(body, "trace", "promptRouter", "invokedModelId"),
        "usage": token_counts(body.get("usage")),
    }
    return _read(body | about, origin)


@accounted
def _read(body: Json, origin: str) -> Response | Fault:
    message = as_object(peek(body, "output", "message"), "the output's message")
    reason = as_text(body.get("stopReason"), "stopReason")
    return ended(reason, from_model(_parts(message.get("content"), origin)))


def read_message(entry: Json, origin: str) -> list[Message]:
    role = entry.get("role")
    if role not in ("user", "assistant", "system"):
        raise ValueError(f"the role {role!r} is not user, assistant or system")
    if entry.get("content") is None:
        raise ValueError("it has no content")
    if role == "assistant":
        return [from_model(_parts(entry["content"], origin))]
    blocks = _blocks(entry["content"])
    if any("toolUse" in block for block in blocks):
        raise ValueError("only the assistant may call a tool")
    results = [_result(block["toolResult"], origin) for block in blocks if "toolResult" in block]
    content = _parts([block for block in blocks if "toolResult" not in block], origin)
    return [*results, Message(role, content)] if content or not results else results


def _result(fields: Any, origin: str) -> Message:
    blocks = _blocks(as_object(fields, "a result").get("content"))
    content = _parts([{"text": dump(it["json"])} if "json" in it else it for it in blocks], origin)
    return from_tool(tool_result(fields.get("toolUseId"), content, fields.get("status") == "error"))


def _blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"text": content}]
    return [other_fields(block, ("cachePoint",)) for block in as_objects(content, "content")]


def _parts(content: Any, origin: str) -> tuple[Part, ...]:
    return tuple([_part(it, origin) for it in _blocks(content) if it not in ({}, {"text": ""})])


def _part(block: Json, origin: str) -> Part:
    if "text" in block:
        return Text(as_text(block["text"], "a block's text"))
    if guarded := word(block, "guardContent", "text", "text"):
        return Text(guarded)
    if "toolUse" in block and word(block, "toolUse", "type") != "server_tool_use":
        call = as_object(block["toolUse"], "a call")
        return tool_call(call.get("toolUseId"), call.get("name"), call.get("input"), None)
    if "citationsContent" in block:
        cited = as_object(block["citationsContent"], "cited content")
        text = "".join([word(each, "text") for each in as_objects(cited.get("content"), "content")])
        return Text(text, kept(other_fields(cited, ("content",)), origin))
    is_signed = reasoning_kind(block) in ("signed", "redacted")
    return read_media(block) or Opaque(origin, dump(block), bound=is_signed)


def reasoning_kind(block: Json) -> str:
    if "reasoningContent" not in block:
        return ""
    if word(block, "reasoningContent", "redactedContent"):
        return "redacted"
    return "signed" if word(block, "reasoningContent", "reasoningText", "signature") else "unsigned"
