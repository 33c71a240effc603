"""Reading Anthropic's Messages format."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from ...values.exchange import Delta, Fault, Response
from ...values.jsontext import dump, parse
from ...values.messages import (
    Attachment,
    Document,
    Image,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    from_model,
    from_tool,
)
from ..protocol import Reader
from ..shapes import (
    Json,
    as_list,
    as_object,
    as_objects,
    as_text,
    count,
    items,
    kept,
    other_fields,
    refuse_hidden_content,
    tool_call,
    tool_result,
    word,
)
from ..usage import read_usage
from . import accounted, content_of, ended, role_of
from .streams import Fold, Pieces, Read, SentCall, extend, in_place, joined

THINKING = ("thinking", "redacted_thinking")


@accounted
def _read_response(body: Json, origin: str) -> Response | Fault:
    if "content" not in body:
        raise ValueError("it has no content")
    reason, parts = word(body, "stop_reason"), _parts(body["content"], origin)
    if reason == "refusal" and (why := word(body, "stop_details", "explanation")):
        parts += (Text(why),)
    if container := word(body, "container", "id"):
        parts += (Opaque(origin, dump({"container": container})),)
    outcome = ended(reason, from_model(parts))
    if isinstance(outcome, Response) and (iterations := items(body, "usage", "iterations")):
        return evolve(outcome, context_tokens=read_usage(iterations[-1]).input_tokens)
    return outcome


def _read_message(entry: Json, origin: str) -> list[Message]:
    role: Role = role_of(entry, "user", "assistant", "system")
    if role != "system":
        refuse_hidden_content(entry)
    if role == "assistant":
        return [from_model(_parts(entry.get("content"), origin))]
    messages: list[Message] = []
    for block in _blocks(content_of(entry)):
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


def _media(block: Json) -> Attachment | None:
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


# Folding Anthropic's stream of content blocks.


class _Fold(Fold):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        self._message: Json = {}
        self.counts = {}
        self._blocks: list[tuple[int | None, Json]] = []
        self._open: dict[int, Json] = {}

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        match kind:
            case "message_start":
                self._message = as_object(event.get("message"), "the message")
                given = as_objects(self._message.get("content"), "content")
                self._blocks = [(None, block) for block in given]
                self._count(self._message)
            case "content_block_start":
                block = as_object(event.get("content_block"), "a content block")
                self._blocks.append((count(event, "index"), block))
                self._open[count(event, "index")] = block
                self.is_thinking = block.get("type") in THINKING
                return _shown(block)
            case "content_block_stop":
                self.is_thinking = False
            case "content_block_delta":
                block = as_object(self._open.get(count(event, "index")), "a delta's block")
                delta = as_object(event.get("delta"), "a delta")
                _apply(delta, block)
                return _shown(delta)
            case "message_delta":
                self._message |= other_fields(as_object(event.get("delta"), "a delta"), ())
                self._count(event)
            case "message_stop":
                self.finished = True
        return ()

    def _count(self, holder: Json) -> None:
        if isinstance(usage := holder.get("usage"), dict):
            self.counts |= other_fields(usage, ())  # the counts are cumulative

    def body(self) -> Json | None:
        if not self.finished:
            return None
        blocks: list[Json | SentCall] = [
            _sent(index, block) if block.get("type") == "tool_use" else _closed(joined(block))
            for index, block in self._blocks
        ]
        content = in_place(blocks, lambda call: {"input": call.arguments})
        return self._message | {"content": content, "usage": self.counts}


def _sent(index: int | None, block: Json) -> SentCall:
    """Its arguments stay text, so that an error result can quote them."""
    fields = joined(other_fields(block, ("input", "partial_json")))
    call = SentCall(word(fields, "id"), word(fields, "name"), index, fields=fields)
    pieces = block.get("partial_json")
    if isinstance(pieces, Pieces) and any(map(str.strip, pieces)):
        call.pieces = ["", *pieces]  # the block's start was a piece too
    else:
        call.add(joined(block.get("input")))
    return call


def _shown(fields: Json) -> list[Delta]:
    return [Delta("reasoning", word(fields, "thinking")), Delta("text", word(fields, "text"))]


def _apply(delta: Json, block: Json) -> None:
    for key, value in other_fields(delta, ("type",)).items():
        if key == "citation":
            block["citations"] = as_list(block.get("citations"), "citations")
            block["citations"].append(value)
        elif isinstance(value, str):
            extend(block, key, value)
        else:
            block[key] = value


def _closed(block: Json) -> Json:
    arguments = block.pop("partial_json", None)
    if not isinstance(arguments, str) or not arguments.strip():
        return block
    try:
        return block | {"input": parse(arguments)}
    except ValueError:
        return block


READER = Reader(
    body=_read_response,
    fold=_Fold,
    entry=_read_message,
    is_one_reply=lambda messages: any(message.tool_calls for message in messages[:-1]),
)
