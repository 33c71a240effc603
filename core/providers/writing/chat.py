"""Writing OpenAI's Chat Completions format."""

import re
from collections.abc import Sequence
from functools import lru_cache

from ...context.request import SCHEMA_IN_WORDS
from ...schema.subsets import NAME, for_openai
from ...values.config import ModelSpec, ToolSpec
from ...values.exchange import Request
from ...values.jsontext import parse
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
from ..shapes import Json, peek, restored
from . import (
    ASSISTANT_BRIDGE,
    Piece,
    arrange,
    claude,
    data_url,
    encoded,
    encoded_items,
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
from .claude import within_image_limit

_USUAL = Target(valid_id=re.compile(r"[!-~]{1,40}").fullmatch, schemas="strict")
_OPENAI = _USUAL._replace(
    max_tokens_field="max_completion_tokens", system_anywhere=True, documents="file"
)
# A stranger may run any chat template, so a strict one is assumed.
_TEMPLATE = _USUAL._replace(user_first=True, alternates=True, schemas="any")
_TARGETS = {
    "openai": _OPENAI,
    "azure": _OPENAI._replace(documents=None),
    "openrouter": _USUAL._replace(user_first=True, documents="file_or_link"),
    "groq": _USUAL._replace(
        system_anywhere=True, most_attached=3_000_000, echoes=frozenset({"reasoning"})
    ),
    "deepseek": _USUAL._replace(
        user_first=True, schemas="any", caller_defaults={"reasoning_content": ""}
    ),
    "mistral": _TEMPLATE._replace(
        valid_id=re.compile(r"[A-Za-z0-9]{9}").fullmatch,
        reports_usage_unasked=True,
        documents="document_url",
        schemas="strict",
        echoes=frozenset(),
    ),
    "gemini": _TEMPLATE._replace(
        # Google's stand-in for the signature of a call that another model made.
        first_call_defaults={
            "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
        },
    ),
    **dict.fromkeys(("local", "llamacpp", "ollama", "vllm"), _TEMPLATE._replace(schemas="grammar")),
}
_ASSISTANT_BRIDGE = encoded({"role": "assistant", "content": ASSISTANT_BRIDGE})


@lru_cache(maxsize=256)
def _target(origin: str) -> Target:
    return _TARGETS.get(origin, _TEMPLATE)._replace(origin=origin)


def _tool_definition(spec: ToolSpec) -> Json:
    schema = wire_schema(spec)
    function = {"name": spec.name, "description": spec.description, "parameters": schema}
    return {"type": "function", "function": function}


def _write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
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
        elif (note := system_note(message, target)) is not None:
            written += note
        else:
            written.append(user_message(_user_parts(message, target)))
    return [*written, {"role": "user", "content": attachments}] if attachments else written


def _encode_history(
    system: str | list[Json], messages: Sequence[Message], target: Target
) -> list[bytes]:
    key = f"openai {target.origin}"

    def encode(message: Message) -> Piece:
        if result := message.tool_result:
            attachments = encoded_items(_attachments(result, target))
            return Piece("tool", encoded(_result(result, target)), attachments)
        if is_from_model(message):
            return Piece("assistant", encoded_items(_reply(message, target)))
        if (note := system_note(message, target)) is not None:
            return Piece("system", encoded_items(note))
        return user_piece(_user_parts(message, target))

    turns = arrange(derive_all(messages, key, encode), target, _ASSISTANT_BRIDGE)
    head = encoded({"role": "system", "content": system}) + b"," if system else b""
    return [b'"messages":[', head, b",".join(turns), b"]"]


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
    function = {"name": wire_name(call.name), "arguments": wire_arguments(call)}
    if isinstance(more := extra.get("function"), dict):
        function |= more
    written = {"id": wire_id(call.id, target), "type": "function", "function": function}
    return written | extra | written


def _result(result: ToolResult, target: Target) -> Json:
    text = result_text(result)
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
    return user_content(
        message, target, lambda part: _text(part, target), lambda part: _media(part, target)
    )


def _text(part: Text, target: Target) -> Json:
    extra = _echoed(restored(part.extra, target.origin), target)
    return {"type": "text", "text": part.text} | extra


def _media(media: Attachment, target: Target) -> Json:
    url = data_url(media)
    if is_picture(media):
        return {"type": "image_url", "image_url": {"url": url}}
    if is_pdf(media):
        if target.documents == "document_url":
            return {"type": "document_url", "document_url": url}
        if target.documents == "file_or_link" or (target.documents == "file" and media.data):
            return {
                "type": "file",
                "file": {"filename": pdf_name(media), "file_data": url},
            }
    return {"type": "text", "text": in_words(media)}


# The rest of the body


def _fields(options: Options, target: Target) -> Json:
    body = flat_fields(options, target, _tool_definition)
    if target.origin == "openrouter" and claude.is_claude(options.model):
        body["cache_control"] = claude.cache_mark(options.model)  # which follows the history
    if not target.reports_usage_unasked:
        body.setdefault("stream_options", {"include_usage": True})
    body["stream_options"] = body.get("stream_options") or None
    if options.has_called:
        body["tool_choice"] = unforced_openai_choice(body.get("tool_choice"))
    if schema := options.output_schema:  # a grammar goes with the history, on which it depends
        is_grammar = target.schemas == "grammar"
        body["response_format"] = None if is_grammar else _response_format(schema, target)
    return body


def _response_format(schema: str, target: Target) -> Json:
    form = {"name": NAME, "schema": parse(schema)}
    if target.schemas == "strict":
        form = for_openai(schema)
    return {"type": "json_schema", "json_schema": form}


def _is_answering_again(messages: Sequence[Message]) -> bool:
    """Whether the model took its work for done, and the loop has sent its answer back."""
    match messages[-2:]:
        case [Message(role="assistant") as answer, Message(source="loop")]:
            return "tool_call" not in answer.text
    return False


def _history(request: Request, system: str, messages: list[Message], target: Target) -> list[bytes]:
    if (schema := request.output_schema) and target.schemas == "grammar":
        system = f"{system}\n\n{SCHEMA_IN_WORDS}{schema}".lstrip("\n")
        written = _encode_history(system, messages, target)
        if request.tools and not _is_answering_again(messages):
            return written
        return [*written, b',"response_format":', encoded(_response_format(schema, target))]
    if not claude.is_claude(request.model):
        return _encode_history(system, messages, target)
    mark = claude.cache_mark(request.model) if target.origin == "openrouter" else None
    prompt = claude.system_blocks(system, request.volatile_system, mark) if mark else system
    return _encode_history(prompt, within_image_limit(messages), target)


def _has_native_output(model: ModelSpec, has_tools: bool) -> bool:
    is_either_or = re.match(r"groq:|gemini:gemini-[12]\b", str(model))
    return model.provider != "deepseek" and not (has_tools and is_either_or)


WRITER = Writer(
    path=lambda base, model, stream: base.removesuffix("/chat/completions") + "/chat/completions",
    target=_target,
    tool_definition=_tool_definition,
    fields=_fields,
    history=_history,
    transcript=_write_messages,
    has_native_output=_has_native_output,
)
