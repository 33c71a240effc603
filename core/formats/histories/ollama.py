"""Ollama's own messages, which are Chat Completions' with no call ids and with `images` apart."""

from collections.abc import Mapping
from typing import Any

from turnfold.core.values.messages import Image

from ..dialects.portable import data_url
from ..dialects.shapes import peek, word

_ID_FIELDS = ("tool_call_id", "toolCallId", "call_id", "id")


def as_chat(rows: list[Any]) -> list[Any]:
    """The rows in Chat Completions' form. Those that need no change are the same objects."""
    changed: list[Any] = []
    unanswered: list[Any] = []
    asked_at = 0
    for index, row in enumerate(rows):
        if peek(row, "role") != "tool":
            calls = peek(row, "tool_calls")
            unanswered = list(enumerate(calls)) if isinstance(calls, list) else []
            asked_at = index
        elif not any(row.get(field) is not None for field in _ID_FIELDS):
            row = _answer(row, unanswered, changed, asked_at)
        changed.append(_with_images(row, index) if word(row, "role") == "user" else row)
    return changed


def _answer(result: Any, unanswered: list[Any], rows: list[Any], asked_at: int) -> Any:
    """A result belongs to the first open call of the tool that it names, or else of any."""
    name = word(result, "tool_name") or word(result, "name")
    for place, (number, call) in enumerate(unanswered):
        if isinstance(call, Mapping) and name in ("", word(call, "function", "name")):
            del unanswered[place]
            call_id = call.get("id") or f"call_{asked_at}_{number}"
            calls = list(rows[asked_at]["tool_calls"])
            calls[number] = {**call, "id": call_id}
            rows[asked_at] = {**rows[asked_at], "tool_calls": calls}
            return {**result, "tool_call_id": call_id}
    return result


def _with_images(row: Any, index: int) -> Any:
    images = row.get("images")
    if not images:
        return row
    try:
        urls = [data_url(Image(peek(image, "value") or image)) for image in images]
    except (ValueError, TypeError):
        raise ValueError(f"message {index}: its images must be base64 data, not paths") from None
    text = [{"type": "text", "text": row["content"]}] if row.get("content") else []
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [*text, *pictures]}
