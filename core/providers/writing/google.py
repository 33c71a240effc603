"""Writing Gemini's format."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

from ...values.config import ToolSpec
from ...values.exchange import Request
from ...values.jsontext import parse
from ...values.messages import (
    PDF,
    Attachment,
    Document,
    Image,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    in_words,
    is_from_model,
)
from ..protocol import Options, Target, Writer
from ..reading.google import SIGNATURE, SOURCES, is_before_gemini_3
from ..shapes import Json, camel_case, other_fields, restored, word
from . import (
    USER_BRIDGE,
    Side,
    bridged,
    encoded,
    encoded_items,
    in_turns,
    is_blank,
    nested_settings,
    output_of,
    tool_choice,
    user_content,
    wire_id,
    wire_name,
    wire_schema,
)

_ROLES: dict[Side, str] = {"user": "user", "results": "user", "model": "model"}

# Google's stand-in for the signature of a call that another model made.
_UNSIGNED = b64encode(b"skip_thought_signature_validator").decode()
_SHOWN = re.compile(r"image/(png|jpeg|webp|heic|heif)$|application/pdf$|audio/|video/")
_IN_A_RESULT = ("image/png", "image/jpeg", "image/webp", PDF)
_TYPE_BY_SUFFIX = {
    **{name: f"image/{name}" for name in ("png", "jpeg", "webp", "heic", "heif")},
    **{name: f"audio/{name}" for name in ("mp3", "wav", "flac", "ogg", "aac")},
    **{name: f"video/{name}" for name in ("mp4", "webm", "mov", "mpeg")},
    "txt": "text/plain",
    "md": "text/plain",
    "csv": "text/csv",
    "html": "text/html",
}


def _tool_definition(spec: ToolSpec) -> Json:
    """`parameters` takes only a subset of OpenAPI, and this field JSON Schema itself."""
    schema = wire_schema(spec)
    schema.pop("$schema", None)
    return {"name": spec.name, "description": spec.description, "parametersJsonSchema": schema}


def _write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    pieces = (
        piece
        for message, tool in _with_tool_names(messages)
        for piece in _pieces_of(message, tool, target, nests_media=False)
    )
    return [
        {"role": _ROLES[side], "parts": [part for parts in turn for part in parts]}
        for side, turn in in_turns(pieces)
    ]


def _with_tool_names(messages: Sequence[Message]) -> Iterator[tuple[Message, str]]:
    """Each message, and for a result the name of its tool, which Gemini wants repeated."""
    names: dict[str, str] = {}
    for message in messages:
        if message.role == "tool_call":
            names = {call.id: call.name for call in message.tool_calls}
        result = message.tool_result if message.role == "tool_result" else None
        yield message, names.get(result.call_id, "") if result else ""


def _pieces_of(
    message: Message, tool: str, target: Target, *, nests_media: bool
) -> list[tuple[Side, list[Json]]]:
    """The message's parts, by the side that says them. Only newer models take media in a result."""
    if result := message.tool_result:
        return _result(result, tool, target, nests_media)
    if is_from_model(message):
        parts = _reply(message, target)
        return [("model", parts)] if any(map(_says_something, parts)) else []
    return [("user", user_content(message, target, lambda it: {"text": it.text}, _media))]


def _says_something(part: Json) -> bool:
    return not part.get("thought") and part.get("text") != ""


def _reply(message: Message, target: Target) -> list[Json]:
    parts: list[Json] = []
    for part in message.parts:
        match part:
            case Text() if (own := restored(part.extra, target.origin)) or not is_blank(part.text):
                parts.append(own | {"text": part.text})
            case ToolCall():
                parts.append(_call(part, target))
            case Image() | Document():
                is_signed = parts and parts[-1].keys() == {SIGNATURE}
                parts.append((parts.pop() if is_signed else {}) | _media(part))
            case Opaque() if (own := restored(part, target.origin)).keys() - set(SOURCES):
                parts.append(own)
    # The first call of each step must be signed.
    next((part for part in parts if "functionCall" in part), {}).setdefault(SIGNATURE, _UNSIGNED)
    return parts


def _call(call: ToolCall, target: Target) -> Json:
    function = {
        "id": wire_id(call.id, target),
        "name": wire_name(call.name),
        "args": call.arguments,
    }
    return restored(call.extra, target.origin) | {"functionCall": function}


def _result(
    result: ToolResult, tool: str, target: Target, nests_media: bool
) -> list[tuple[Side, list[Json]]]:
    text = output_of(result)
    answer: Json = {
        "id": wire_id(result.call_id, target),
        "name": wire_name(tool),
        "response": {"error" if result.is_error else "output": text},
    }
    after: list[Json] = []
    for media in result.attachments:
        fits = nests_media and media.data and media.media_type in _IN_A_RESULT
        (answer.setdefault("parts", []) if fits else after).append(_media(media))
    pieces: list[tuple[Side, list[Json]]] = [("results", [{"functionResponse": answer}])]
    if after:
        pieces.append(("user", [{"text": f"From the result of {answer['name']}:"}, *after]))
    return pieces


def _media(media: Attachment) -> Json:
    if media.url:
        return {"fileData": {"fileUri": media.url, "mimeType": media.media_type or _guess(media)}}
    if _SHOWN.match(media.media_type):
        return {"inlineData": {"mimeType": media.media_type, "data": media.data}}
    return {"text": in_words(media)}


def _guess(link: Attachment) -> str:
    """Vertex must be told a link's type."""
    if re.match(r"https://(www\.)?(youtube\.com|youtu\.be)/", link.url):
        return "video/mp4"
    suffix = link.url.partition("?")[0].rpartition(".")[2].lower()
    return _TYPE_BY_SUFFIX.get(suffix, "image/jpeg" if isinstance(link, Image) else PDF)


# The whole body


# Settings that may be given at the top level, with their names in `generationConfig`.
_GENERATION = {
    "maxTokens": "maxOutputTokens",
    "stop": "stopSequences",
    **{name: name for name in ("maxOutputTokens", "stopSequences", "temperature", "topP", "topK")},
    **{name: name for name in ("seed", "presencePenalty", "frequencyPenalty", "thinkingConfig")},
}
_BRIDGE = encoded({"text": USER_BRIDGE})
_TAKES_MEDIA_IN_RESULTS = re.compile(r"gemini-([3-9]|\d\d)")


def _fields(options: Options, target: Target) -> Json:
    body = nested_settings(options.model, "generationConfig", _GENERATION)
    if options.output_schema:
        schema = parse(options.output_schema)
        body["generationConfig"] = other_fields(body["generationConfig"] or {}, ("responseSchema",))
        body["generationConfig"] |= {
            "responseMimeType": "application/json",
            "responseJsonSchema": schema,
        }
    functions = [{"functionDeclarations": [*map(_tool_definition, options.tools)]}]
    tools = [*(functions if options.tools else ()), *(body.pop("tools", None) or ())]
    config = camel_case(body.pop("toolConfig", None))
    calling = camel_case(config.pop("functionCallingConfig", None))
    calling = calling or _calling(body.get("toolChoice"))
    if options.has_called and word(calling, "mode").upper() == "ANY":
        calling = other_fields(calling, ("allowedFunctionNames",)) | {"mode": "AUTO"}
    # It is refused in a request without functions, such as a summary's.
    if calling and any("functionDeclarations" in camel_case(tool) for tool in tools):
        config["functionCallingConfig"] = calling
    return body | {"toolChoice": None, "tools": tools or None, "toolConfig": config or None}


def _calling(choice: Any) -> Json:
    """The `tool_choice` of the other formats, in Gemini's terms."""
    mode, name = tool_choice(choice)
    only = {"allowedFunctionNames": [name]} if name else {}
    return {"mode": mode.upper()} | only if mode else {}


def _history(request: Request, system: str, messages: list[Message], target: Target) -> list[bytes]:
    """Gemini caches any prefix that it has seen, so there is no breakpoint to set."""
    nests_media = bool(_TAKES_MEDIA_IN_RESULTS.search(request.model.name))
    key = f"google {target.origin} {nests_media}"

    def encode(tool: str, message: Message) -> list[tuple[Side, bytes]]:
        pieces = _pieces_of(message, tool, target, nests_media=nests_media)
        return [(side, encoded_items(parts)) for side, parts in pieces]

    pieces = (
        piece
        for message, tool in _with_tool_names(messages)
        for piece in message.derive((key, tool), partial(encode, tool))
    )
    contents = [
        b'{"role":"%b","parts":[%b]}' % (_ROLES[side].encode(), b",".join(parts))
        for side, parts in bridged(in_turns(pieces), _BRIDGE)
    ]
    head = b'"systemInstruction":{"parts":[{"text":%b}]},' % encoded(system) if system else b""
    return [head, b'"contents":[', b",".join(contents), b"]"]


def _path(base: str, model: str, stream: bool) -> str:
    """A name with a slash is a whole resource, such as `tunedModels/mine`."""
    resource = quote(model if "/" in model else f"models/{model}", safe="/@")
    action = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"{base.removesuffix('/models') or '/v1beta'}/{resource}:{action}"


WRITER = Writer(
    path=_path,
    headers=lambda api_key: {"x-goog-api-key": api_key} if api_key else {},
    tool_definition=_tool_definition,
    fields=_fields,
    history=_history,
    transcript=_write_messages,
    has_native_output=lambda model, has_tools: not (has_tools and is_before_gemini_3(model.name)),
)
