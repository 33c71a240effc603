"""From a server's answer to what the model reads."""

import base64
import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from turnfold.core.formats.dialects.portable import IMAGE_TYPES
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import Document, Image, ToolCall, ToolResult
from turnfold.core.values.results import NO_OUTPUT

from ..saved_text import decode

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_TEXT_TYPE = re.compile(r"^text/|[/+-](?:json|ndjson|xml|yaml|csv|toml|sql|javascript)\b")
_CHARSET = re.compile(r'charset="?([\w-]+)')
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


def result_from(call: ToolCall, answer: "CallToolResult") -> ToolResult:
    parts = [_part(block) for block in answer.content]
    prose = [part for part in parts if isinstance(part, str)]
    media = tuple(part for part in parts if not isinstance(part, str))
    if answer.structured_content is not None and not _repeats(answer.structured_content, prose):
        prose.append(dump(answer.structured_content))
    text = "\n".join(prose) or ("" if media else NO_OUTPUT)
    return ToolResult(call.id, text, answer.is_error, attachments=media)


def _repeats(structured: Any, prose: list[str]) -> bool:
    """Most servers send their data twice. SDKs wrap a plain value, and give a list item by item."""
    values = [structured]
    if isinstance(structured, dict) and structured.keys() in ({"result"}, {"content"}):
        values += structured.values()
    if any(_spells(text, value) for text in prose for value in values):
        return True
    items = values[-1]
    is_itemised = isinstance(items, list) and 0 < len(items) == len(prose)
    return is_itemised and all(map(_spells, prose, items))


def _spells(text: str, value: Any) -> bool:
    with suppress(ValueError):
        return bool(text == value or parse(text) == value)
    return False


def _part(block: Any) -> str | Image | Document:
    if block.type == "resource_link":
        return f"[resource {block.name}: {block.uri}]"
    content = block.resource if block.type == "resource" else block
    if hasattr(content, "text"):
        return str(content.text)
    data = "".join((getattr(content, "data", None) or getattr(content, "blob", "")).split())
    media_type = getattr(content, "mime_type", None) or ""
    with suppress(ValueError):
        # Providers refuse data that is not of its stated type, so go by the data.
        picture = Image(data)
        if picture.media_type in IMAGE_TYPES:
            return picture
        return Document(picture.data, name="resource.pdf")
    with suppress(ValueError):
        text = _text(base64.b64decode(data + "==", altchars=b"-_"), media_type.lower())
        if text and not _CONTROL.search(text):
            return text
    return f"[{media_type or block.type} content, which cannot be shown]"


def _text(data: bytes, media_type: str) -> str:
    """Raises `ValueError`. What is not said to be text must be UTF-8 to count as text."""
    if charset := _CHARSET.search(media_type):
        with suppress(LookupError, ValueError):
            return decode(data.decode(charset[1]).encode())
    if not _TEXT_TYPE.search(media_type):
        data.decode()
    return decode(data)
