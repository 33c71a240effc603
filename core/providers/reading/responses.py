"""Reading OpenAI's Responses format."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from ...values.exchange import Delta, Fault, Response
from ...values.jsontext import dump
from ...values.messages import Message, Opaque, Part, Text, from_model, from_tool
from ...values.problem import Problem
from ..faults import interrupted
from ..protocol import Reader
from ..shapes import (
    Json,
    as_object,
    as_objects,
    as_text,
    kept,
    media_at,
    other_fields,
    peek,
    refuse_hidden_content,
    tool_call,
    tool_result,
    word,
)
from . import accounted, content_of, ended, role_of
from .streams import Fold, Read, SentCall, in_place

_ITEM_TYPE = re.compile(
    r"reasoning|compaction\w*|item_reference|additional_tools|(mcp|tool_search|program)\w*"
    r"|\w+_call(_output)?"
)
_ITEM_ID = re.compile(r"[a-z]{2,8}_[0-9a-f]{24,}")  # as OpenAI names an item of any type


@accounted
def _read_response(body: Json, origin: str) -> Response | Fault:
    status = word(body, "status")
    if status == "failed":
        return interrupted("the provider failed to finish its reply")
    if status in ("queued", "in_progress", "cancelled"):
        return Fault(Problem("invalid_response", f"the response is {status}, so it has no answer"))
    if body.get("output") is None and status != "incomplete":
        raise ValueError("it has no output")
    items = as_objects(body.get("output"), "output")
    parts = tuple([part for item in items for part in _reply_parts(item, origin)])
    return ended(_reason(body, items), from_model(parts))


def _reason(body: Json, items: list[Json]) -> str:
    messages = [item for item in items if item.get("type") == "message"]
    parts = [part for message in messages for part in _content(message.get("content"))]
    filtered = word(body, "incomplete_details", "reason") == "content_filter"
    if filtered or any(part.get("type") == "refusal" for part in parts):
        return "refusal"
    calls = [item for item in items if item.get("type") == "function_call"]
    cut = any(whole.get("status") == "incomplete" for whole in (body, *messages, *calls))
    return "incomplete" if cut else word(body, "status")


def _read_message(entry: Json, origin: str) -> list[Message]:
    kind, role = word(entry, "type") or "message", entry.get("role")
    if kind == "message" or (role and "content" in entry):
        kind, entry = "message", entry | {"type": "message"}
        if role in ("user", "assistant"):
            refuse_hidden_content(entry)
    elif not (_ITEM_TYPE.fullmatch(kind) or _ITEM_ID.fullmatch(word(entry, "id"))):
        raise ValueError(f"an item of type {kind!r} is in no known format")
    if kind == "function_call_output":
        content = _input_parts(entry.get("output"), origin)
        return [from_tool(tool_result(entry.get("call_id"), content))]
    if kind != "message" or role == "assistant":
        return [from_model(tuple(_reply_parts(entry, origin)))]
    is_users = role_of(entry, "system", "developer", "user", "assistant") == "user"
    return [Message("user" if is_users else "system", _input_parts(content_of(entry), origin))]


def _content(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "output_text", "text": content}]
    return as_objects(content, "content")


def _reply_parts(item: Json, origin: str) -> list[Part]:
    kind = word(item, "type") or ("message" if "content" in item else "")
    if not kind:
        raise ValueError("an item has no type")
    if kind == "function_call":
        extra = kept(other_fields(item, ("type", "call_id", "name", "arguments")), origin)
        return [tool_call(item.get("call_id"), item.get("name"), item.get("arguments"), extra)]
    if kind != "message":
        return [Opaque(origin, dump(other_fields(item, ())))]
    around = other_fields(item, ("type", "role", "content"))
    texts: list[Part] = []
    for part in _content(item.get("content")) or [{}]:
        text = as_text(part.get("text", part.get("refusal")), "a part's text")
        fields = other_fields(part, ("type", "text", "refusal"))
        texts.append(Text(text, kept(fields | {"item": around} if around else fields, origin)))
    return texts


def _input_parts(content: Any, origin: str) -> tuple[Part, ...]:
    return tuple([_input_part(part, origin) for part in _content(content)])


def _input_part(part: Json, origin: str) -> Part:
    if "text" in part:
        return Text(as_text(part["text"], "a part's text"))
    if url := word(part, "image_url"):
        return media_at(url)
    if url := word(part, "file_data") or word(part, "file_url"):
        return media_at(url, name=word(part, "filename"))
    return Opaque(origin, dump(part))


# Folding the events of a Responses stream.


class _Fold(Fold):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        self._items: list[tuple[int, Json]] = []
        self._response: Json | None = None

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self.counts = peek(event, "response", "usage") or self.counts
        match name := kind.removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                return [Delta("text", word(event, "delta"))]
            case "reasoning_text.delta" | "reasoning_summary_text.delta" | "reasoning.delta":
                return [Delta("reasoning", word(event, "delta"))]
            case "output_item.done":
                index = event.get("output_index")  # llama.cpp gives none
                place = index if isinstance(index, int) else len(self._items)
                self._items.append((place, as_object(event.get("item"), "an item")))
            case "completed" | "incomplete" | "failed" | "done":
                response = as_object(event.get("response"), "the response")
                ending = {"status": name} if name in ("incomplete", "failed") else {}
                self._response, self.finished = response | ending, True
        return ()

    def body(self) -> Json | None:
        if self._response is None:
            return None
        output = _once_each(sorted(self._items, key=lambda placed: placed[0]))
        listed = self._response.get("output")
        # The last event's list only serves where items never got their own, as when cut short.
        if isinstance(listed, list) and len(listed) > len(output):
            output = _once_each(enumerate(listed))
        return self._response | {"output": output}


def _once_each(placed: Iterable[tuple[int, Any]]) -> list[Json]:
    items: list[Json | SentCall] = []
    seen: dict[str, Json] = {}
    for index, item in placed:
        if word(item, "type") == "function_call":
            call = SentCall(word(item, "call_id"), word(item, "name"), index, fields=item)
            call.add(item.get("arguments"))
            items.append(call)
        elif not word(item, "id") or seen.get(item["id"]) != item:
            seen[word(item, "id")] = item
            items.append(item)
    return in_place(items, lambda call: {"arguments": call.arguments})


READER = Reader(
    body=_read_response,
    fold=_Fold,
    entry=_read_message,
    is_one_reply=lambda messages: True,  # each item of a reply is listed on its own
)
