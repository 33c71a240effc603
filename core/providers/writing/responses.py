"""Writing OpenAI's Responses format."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ...schema.subsets import for_openai
from ...values.config import ToolSpec
from ...values.exchange import Request
from ...values.messages import (
    Attachment,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    derive_all,
    in_words,
    is_from_model,
    is_picture,
)
from ...values.results import NO_OUTPUT
from ..protocol import Options, Target, Writer
from ..shapes import Json, restored, word
from . import (
    ASSISTANT_BRIDGE,
    Piece,
    arrange,
    data_url,
    encoded,
    encoded_items,
    extended,
    flat_fields,
    is_blank,
    is_pdf,
    pdf_name,
    result_text,
    system_note,
    unforced_openai_choice,
    user_content,
    user_message,
    user_piece,
    wire_arguments,
    wire_id,
    wire_name,
    wire_schema,
)


@lru_cache(maxsize=256)
def _target(origin: str) -> Target:
    """A server other than OpenAI's may run any chat template, so a strict one is assumed."""
    is_openais = origin in ("openai-responses", "azure-responses")
    return Target(
        origin,
        re.compile(r"[!-~]{1,64}").fullmatch,
        defaults={"store": False},
        max_tokens_field="max_output_tokens",
        system_anywhere=is_openais,
        user_first=not is_openais,
        alternates=not is_openais,
    )


def _tool_definition(spec: ToolSpec) -> Json:
    return {
        "type": "function",
        "name": spec.name,
        "description": spec.description,
        "parameters": wire_schema(spec),
        "strict": False,  # the default would make every optional argument required
    }


def _write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    return [item for message in messages for item in _items(message, target)]


def _history(request: Request, system: str, messages: list[Message], target: Target) -> list[bytes]:
    key = f"openai-responses {target.origin}"

    def encode(message: Message) -> Piece:
        if message.role == "tool_result":
            return Piece("tool", encoded_items(_items(message, target)))
        if is_from_model(message):
            items = [_as_input(item, target) for item in _items(message, target)]
            return Piece("assistant", encoded_items(items))
        if (note := system_note(message, target)) is not None:
            return Piece("system", encoded_items(note))
        return user_piece(_user_parts(message, target))

    turns = arrange(derive_all(messages, key, encode), target, _ASSISTANT_BRIDGE)
    head = b""
    if system and target.system_anywhere:  # where it is cached, as `instructions` are not
        turns.insert(0, encoded({"role": "system", "content": system}))
    elif system:
        head = b'"instructions":%b,' % encoded(system)
    return [head, b'"input":[', b",".join(turns), b"]"]


def _as_input(item: Json, target: Target) -> Json:
    """By OpenAI's types, a reply that has no id of theirs is given as plain text."""
    text = _first_text(item)
    is_bare = target.system_anywhere and item == _said(text)
    return item | {"content": text} if is_bare else item


def _first_text(item: Json) -> str:
    parts = item.get("content")
    return word(parts[0], "text") if isinstance(parts, list) and parts else ""


def _items(message: Message, target: Target) -> list[Json]:
    if result := message.tool_result:
        return [_result(result, target)]
    if is_from_model(message):
        return _reply(message, target)
    note = system_note(message, target)
    return [user_message(_user_parts(message, target))] if note is None else note


def _reply(message: Message, target: Target) -> list[Json]:
    items: list[Json] = []
    for part in message.parts:
        match part:
            case Text():
                _add_text(items, part, target)
            case ToolCall():
                items.append(_call(part, target))
            case Opaque() if _is_item(item := restored(part, target.origin)):
                items.append(item)
    # Reasoning may not go without the item that followed it, which a truncated reply has lost.
    while items and (items[-1]["type"] == "reasoning" or _says_nothing(items[-1])):
        items.pop()
    if not any(item["type"] == "reasoning" for item in items):
        # Some servers take a message after a call to mean that the call went unanswered.
        items.sort(key=lambda item: item["type"] == "function_call")
    return items


def _is_item(item: Json) -> bool:
    """Not so a part that the same server wrote in another format."""
    return word(item, "type") not in ("", "thinking", "redacted_thinking")


def _says_nothing(item: Json) -> bool:
    parts = item.get("content")
    return (
        item["type"] == "message"
        and isinstance(parts, list)
        and all(is_blank(word(part, "text")) for part in parts)
    )


def _add_text(items: list[Json], text: Text, target: Target) -> None:
    """`extra` holds the fields of the part, and under `item` those of the message around it."""
    extra = restored(text.extra, target.origin)
    around = extra.pop("item", None)
    item = _said(text.text) | (around if isinstance(around, dict) else {})
    item["content"][0] |= extra
    previous = items[-1] if items else {}
    if "id" in item and previous.get("type") == "message" and previous.get("id") == item["id"]:
        previous["content"] += item["content"]
    elif not is_blank(text.text) or (previous.get("type") == "reasoning" and "id" in item):
        items.append(item)


def _said(text: str) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content}


def _call(call: ToolCall, target: Target) -> Json:
    item = {
        "type": "function_call",
        "call_id": wire_id(call.id, target),
        "name": wire_name(call.name),
        "arguments": wire_arguments(call),
    }
    return item | restored(call.extra, target.origin) | item


def _result(result: ToolResult, target: Target) -> Json:
    text = result_text(result)
    output: str | list[Json] = text
    if result.attachments:
        words = [] if text == NO_OUTPUT else [_input_text(text)]
        output = [*words, *map(_media, result.attachments)]
    call_id = wire_id(result.call_id, target)
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def _user_parts(message: Message, target: Target) -> list[Json]:
    return user_content(message, target, lambda part: _input_text(part.text), _media)


def _input_text(text: str) -> Json:
    return {"type": "input_text", "text": text}


def _media(media: Attachment) -> Json:
    url = data_url(media)
    if is_picture(media):
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    if not is_pdf(media):
        return _input_text(in_words(media))
    if media.url:
        return {"type": "input_file", "file_url": url}
    return {"type": "input_file", "filename": pdf_name(media), "file_data": url}


_ASSISTANT_BRIDGE = encoded(_said(ASSISTANT_BRIDGE))


def _fields(options: Options, target: Target) -> Json:
    body = flat_fields(options, target, _tool_definition)
    if options.has_called:
        body["tool_choice"] = unforced_openai_choice(body.get("tool_choice"))
    if options.output_schema:
        form = {"type": "json_schema", **for_openai(options.output_schema)}
        body["text"] = extended(body.get("text"), {"format": form})
    return body


WRITER = Writer(
    path=lambda base, model, stream: base.removesuffix("/responses") + "/responses",
    target=_target,
    tool_definition=_tool_definition,
    fields=_fields,
    history=_history,
    transcript=_write_messages,
)
