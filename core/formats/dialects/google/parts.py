"""Gemini's parts, as the neutral ones."""

from collections.abc import Iterator
from typing import Any

from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Document, Image, Opaque, Part, Text

from ..shapes import (
    Json,
    as_object,
    as_objects,
    as_text,
    camel_case,
    kept,
    other_fields,
    tool_call,
    word,
)
from ..streams import extend, joined

SIGNATURE = "thoughtSignature"


def parts_in(holder: Json) -> list[Json]:
    """Google takes its fields' names in snake case too, and its SDK writes unset ones as null."""
    return [other_fields(camel_case(part), ()) for part in as_objects(holder.get("parts"), "parts")]


def read_parts(parts: list[Json], origin: str) -> tuple[Part, ...]:
    return tuple([read for part in _with_text_joined(parts) for read in _read(part, origin)])


def _with_text_joined(parts: list[Json]) -> list[Json]:
    """Gemini cuts text anywhere, and may sign it in an empty part. Two signatures stay apart."""
    whole: list[Json] = []
    for part in parts:
        last = whole[-1] if whole else {}
        is_more = "text" in part and "text" in last and part.get("thought") == last.get("thought")
        if is_more and not (SIGNATURE in part and SIGNATURE in last):
            extend(last, "text", as_text(part["text"], "a part's text"))
            last |= other_fields(part, ("text",))
        else:
            whole.append(dict(part))
    return [joined(part) if "text" in part else part for part in whole]


def _read(part: Json, origin: str) -> Iterator[Part]:
    if "functionCall" in part:
        call = as_object(part["functionCall"], "a call")
        if not word(call, "name"):
            raise ValueError("a call has no name")
        extra = kept(other_fields(part, ("functionCall",)), origin)
        yield tool_call(call.get("id"), call["name"], call.get("args"), extra)
    elif part.get("thought"):
        yield Opaque(origin, dump(part))
    elif text := as_text(part.get("text"), "a part's text"):
        yield Text(text, kept(other_fields(part, ("text", "thought")), origin))
    elif media := read_media(part):
        if SIGNATURE in part:  # media has no place for it, so it goes just before
            yield Opaque(origin, dump({SIGNATURE: part[SIGNATURE]}))
        yield media
    elif part.keys() - {"text", "thought"}:
        yield Opaque(origin, dump({"text": ""} | part if part.keys() == {SIGNATURE} else part))


def read_media(part: Json) -> Image | Document | None:
    source: Any = part.get("inlineData") or part.get("fileData") or {}
    source = camel_case(as_object(source, "a part's media"))
    # The SDK writes base64 in the alphabet for URLs, which other providers refuse.
    data = word(source, "data").replace("-", "+").replace("_", "/")
    url, media_type = word(source, "fileUri"), word(source, "mimeType")
    if not (data or url):
        return None
    if media_type.startswith("image/"):
        return Image(data, media_type, url=url)
    return Document(data, media_type, url=url, name=word(source, "displayName"))
