"""Repairs that every writer needs, so that whatever is in a history can be sent anywhere."""

import re
from base64 import b64decode
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    Transfer,
)
from turnfold.core.values.results import NO_OUTPUT

from .arrays import with_items
from .quirks import Target
from .shapes import Json, peek, restored, word

# What stands in where a provider wants a message or some content, and the history has none.
USER_BRIDGE = "Continue."
ASSISTANT_BRIDGE = "OK."
NO_TEXT = "(empty message)"

IMAGE_TYPES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_TEXT_TYPE = re.compile(r"text/|application/(.*\+)?(x-)?(json|xml|yaml|toml|javascript)\b")
_COMBINATORS = ("allOf", "anyOf", "oneOf")


def encoded(value: Any) -> bytes:
    return dump(value).encode()


def encoded_items(values: list[Json]) -> bytes:
    """The inside of a JSON array, ready to be joined to others."""
    return encoded(values)[1:-1]


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def wire_id(call_id: str, target: Target) -> str:
    """The id itself if the target takes it, else nine alphanumerics that depend on it alone."""
    if target.valid_id(call_id):
        return call_id
    number = int.from_bytes(blake2b(call_id.encode(), digest_size=16).digest())
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "".join(digits[number // 62**place % 62] for place in range(9))


def wire_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name[:64]) or "unnamed"


def wire_arguments(call: ToolCall) -> str:
    if call.arguments_error:
        return "{}"
    may_hide_a_surrogate = "\\ud" in call.arguments_json or "\\uD" in call.arguments_json
    return dump(call.arguments) if may_hide_a_surrogate else call.arguments_json


def result_text(result: ToolResult) -> str:
    """A result for a format with no error flag."""
    text = NO_OUTPUT if is_blank(result.content) else result.content
    return f"Error: {text}" if result.is_error and not text.startswith("Error") else text


def user_content(
    message: Message,
    target: Target,
    text: Callable[[Text], Json],
    media: Callable[[Image | Document], Json],
) -> list[Json]:
    """A user's message, a system note or a transfer as content on the user's side. Never empty."""
    content = []
    for part in message.parts:
        match part:
            case Text() if not is_blank(part.text):
                is_note = message.role == "system"
                content.append(text(Text(f"<system>{part.text}</system>") if is_note else part))
            case Image() | Document():
                content.append(media(part))
            case Transfer(giver, taker):
                content.append(text(Text(f"[{giver} handed this conversation to {taker}.]")))
            case Opaque() if word(own := restored(part, target.origin), "type"):
                content.append(own)
    return content or [text(Text(NO_TEXT))]


def is_instruction(message: Message) -> bool:
    return message.role == "system" and all(isinstance(part, Text) for part in message.parts)


def data_url(media: Image | Document) -> str:
    return media.url or f"data:{media.media_type};base64,{media.data}"


def is_picture(media: Image | Document) -> bool:
    return media.media_type in IMAGE_TYPES or (isinstance(media, Image) and bool(media.url))


def is_pdf(media: Image | Document) -> bool:
    """A link of no stated type is taken for one: that is what providers fetch."""
    return media.media_type == PDF or not media.media_type


def pdf_name(media: Image | Document) -> str:
    """OpenAI tells a file's type from its name."""
    name = (media.name if isinstance(media, Document) else "") or "document"
    return name if name.lower().endswith(".pdf") else f"{name}.pdf"


def as_words(media: Image | Document) -> str:
    """A text file's content, or else a note of an attachment that the provider cannot take."""
    name = media.name if isinstance(media, Document) else ""
    label = " ".join(filter(None, (name, media.media_type, media.url)))
    if media.data and _TEXT_TYPE.match(media.media_type):
        try:
            return f"[File: {label}]\n{b64decode(media.data).decode('utf-8-sig', 'replace')}"
        except ValueError:
            return f"[An attachment that is not valid base64: {label}]"
    return f"[An attachment that this model cannot be shown: {label}]"


def wire_schema(spec: ToolSpec) -> Json:
    """The tool's schema as one object, for providers refuse alternatives at the top level.

    The result may allow more than the original, against which the arguments are still checked.
    """
    schema = with_items(parse(spec.schema))
    schema = schema if isinstance(schema, dict) else {}
    flat = _flattened(schema, schema, depth=0)
    return flat | {"type": "object", "properties": flat.get("properties", {})}


def _flattened(schema: Any, root: Json, depth: int) -> Json:
    if not isinstance(schema, dict) or depth > 8:  # references may go round in a circle
        return {}
    flat = {key: value for key, value in schema.items() if key not in (*_COMBINATORS, "$ref")}
    groups = [(key, schema[key]) for key in _COMBINATORS if isinstance(schema.get(key), list)]
    if isinstance(reference := schema.get("$ref"), str):
        groups.append(("allOf", [peek(root, *reference.split("/")[1:])]))
    for combinator, options in groups:
        branches = [_flattened(option, root, depth + 1) for option in options]
        properties = dict(flat.get("properties", {}))
        for branch in branches:
            for name, shape in branch.get("properties", {}).items():
                known = properties.setdefault(name, shape)
                if known != shape:
                    properties[name] = {"anyOf": [known, shape]}
        wanted = [branch.get("required", []) for branch in branches]
        needed = [
            name
            for names in wanted
            for name in names
            if combinator == "allOf" or all(name in others for others in wanted)
        ]
        flat["properties"] = properties
        flat["required"] = list(dict.fromkeys([*flat.get("required", []), *needed]))
    return flat
