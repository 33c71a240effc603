"""Writing OpenAI's Chat Completions format."""

from collections.abc import Sequence

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    is_from_model,
)
from turnfold.core.values.results import NO_OUTPUT

from .. import portable
from ..portable import encoded, encoded_items, is_blank, wire_id
from ..quirks import Target
from ..shapes import Json, peek, restored
from ..turns import Piece, arrange, user_message, user_piece

_ASSISTANT_BRIDGE = encoded({"role": "assistant", "content": portable.ASSISTANT_BRIDGE})


def tool_definition(spec: ToolSpec) -> Json:
    schema = portable.wire_schema(spec)
    function = {"name": spec.name, "description": spec.description, "parameters": schema}
    return {"type": "function", "function": function}


def write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    written: list[Json] = []
    attachments: list[Json] = []
    for message in messages:
        if result := message.tool_result:
            written.append(_result(result, target))
            attachments += _attachments(result, target)
            continue
        if attachments:
            written.append({"role": "user", "content": attachments})
            attachments = []
        if is_from_model(message):
            written += _reply(message, target)
        elif target.system_anywhere and portable.is_instruction(message):
            written += _system(message.text)
        else:
            written.append(user_message(_user_parts(message, target)))
    return [*written, {"role": "user", "content": attachments}] if attachments else written


def encode_history(
    system: str | list[Json], messages: Sequence[Message], target: Target
) -> list[bytes]:
    key = f"openai {target.origin}"

    def encode(message: Message) -> Piece:
        if result := message.tool_result:
            attachments = encoded_items(_attachments(result, target))
            return Piece("tool", encoded(_result(result, target)), attachments)
        if is_from_model(message):
            return Piece("assistant", encoded_items(_reply(message, target)))
        if target.system_anywhere and portable.is_instruction(message):
            return Piece("system", encoded_items(_system(message.text)))
        return user_piece(_user_parts(message, target))

    turns = arrange(
        [message.derive(key, encode) for message in messages], target, _ASSISTANT_BRIDGE
    )
    head = encoded({"role": "system", "content": system}) + b"," if system else b""
    return [b'"messages":[', head, b",".join(turns), b"]"]


def _system(text: str) -> list[Json]:
    return [] if is_blank(text) else [{"role": "system", "content": text}]


def _reply(message: Message, target: Target) -> list[Json]:
    """The assistant's message, unless it has neither text nor calls."""
    fields: Json = {}
    content: list[Json] = []
    calls: list[Json] = []
    for part in message.parts:
        match part:
            case Text() if not is_blank(part.text):
                content.append(_text(part, target))
            case ToolCall():
                calls.append(_call(part, target))
            case Opaque() if "type" not in (own := restored(part, target.origin)):
                fields |= _echoed(own, target)
            case Opaque() if _is_part(own):
                content.append(own)
    if not calls and not any(peek(part, "type") == "text" for part in content):
        return []
    reply = {"role": "assistant", "content": _content(content)}
    if not calls:
        return [reply | fields]
    _rename_signed_calls(fields.get("reasoning_details"), message, target)
    calls[0] |= {k: v for k, v in target.first_call_defaults.items() if k not in calls[0]}
    return [{**reply, **target.caller_defaults, **fields, "tool_calls": calls}]


def _rename_signed_calls(details: object, message: Message, target: Target) -> None:
    """OpenRouter ties Gemini's signature to a call by its id, which may have been mapped."""
    for detail in details if isinstance(details, list) else ():
        if any(call.id == peek(detail, "id") for call in message.tool_calls):
            detail["id"] = wire_id(detail["id"], target)


def _is_part(own: Json) -> bool:
    """Not so the thinking that the same server wrote in another format."""
    return own["type"] not in ("reasoning", "redacted_thinking") and "signature" not in own


def _content(parts: list[Json]) -> str | list[Json] | None:
    if all(peek(part, "type") == "text" and len(part) == 2 for part in parts):
        return "\n".join([part["text"] for part in parts]) or None
    return parts


def _echoed(fields: Json, target: Target) -> Json:
    if target.echoes is None:
        return fields
    return {key: value for key, value in fields.items() if key in target.echoes}


def _call(call: ToolCall, target: Target) -> Json:
    extra = _echoed(restored(call.extra, target.origin), target)
    function = {"name": portable.wire_name(call.name), "arguments": portable.wire_arguments(call)}
    if isinstance(more := extra.get("function"), dict):
        function |= more
    written = {"id": wire_id(call.id, target), "type": "function", "function": function}
    return written | extra | written


def _result(result: ToolResult, target: Target) -> Json:
    text = portable.result_text(result)
    if result.attachments and text == NO_OUTPUT:
        text = "(see the attachments below)"
    return {"role": "tool", "tool_call_id": wire_id(result.call_id, target), "content": text}


def _attachments(result: ToolResult, target: Target) -> list[Json]:
    """A tool message holds only text, so these follow the step's results as user content."""
    if not result.attachments:
        return []
    label = f"Attached to the result of call {wire_id(result.call_id, target)}:"
    return [{"type": "text", "text": label}, *(_media(item, target) for item in result.attachments)]


def _user_parts(message: Message, target: Target) -> list[Json]:
    return portable.user_content(
        message, target, lambda part: _text(part, target), lambda part: _media(part, target)
    )


def _text(part: Text, target: Target) -> Json:
    extra = _echoed(restored(part.extra, target.origin), target)
    return {"type": "text", "text": part.text} | extra


def _media(media: Image | Document, target: Target) -> Json:
    url = portable.data_url(media)
    if portable.is_picture(media):
        if target.images:
            return {"type": "image_url", "image_url": {"url": url}}
    elif portable.is_pdf(media):
        if target.documents == "document_url":
            return {"type": "document_url", "document_url": url}
        if target.documents == "file_or_link" or (target.documents == "file" and media.data):
            return {
                "type": "file",
                "file": {"filename": portable.pdf_name(media), "file_data": url},
            }
    return {"type": "text", "text": portable.as_words(media)}
