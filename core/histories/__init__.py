"""Histories as programs save them. A shape that we do not know is refused, never emptied."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from attrs import evolve
from returns.result import Failure

from ..context.pairing import is_well_formed
from ..context.request import SUMMARY_HEADING
from ..context.rows import read_call, read_result, read_row
from ..log.codec import from_data
from ..providers import dialect, dialect_of_messages
from ..providers.shapes import Json, as_text, peek, plain, preview, refuse_hidden_content, word
from ..providers.writing import data_url
from ..values.config import DialectName
from ..values.jsontext import clean_data, is_object, parse
from ..values.messages import Image, Message, Opaque, Text, from_model, from_tool, said
from ..values.text import encoding_of
from . import ai_sdk, langchain, pydantic_ai

_LIBRARIES = (langchain, pydantic_ai, ai_sdk)
# Fields that hold more of a conversation, under names that no reader of ours takes.
_UNREAD = re.compile(
    r"(?i)(tool|function)_?(call|invocation|use|result|output|response)s?$|attachments?$"
    r"|^(files|images)$"
)
_READ = ("tool_calls", "toolCalls", "function_call")


def parse_saved(saved: str | bytes) -> Any:
    """The JSON in a saved file. Raises `ValueError`, naming the cause."""
    # Strictly, since to replace a byte would alter what was said.
    text = saved if isinstance(saved, str) else saved.decode(encoding_of(saved) or "utf-8")
    text = text.lstrip("\ufeff")
    try:
        return parse(text)
    except ValueError as error:
        if not text.strip():
            raise ValueError("it is empty") from None
        if re.search(r"(?m)^\s*(```|~~~)", text):
            raise ValueError("it is inside a Markdown code fence: give the JSON alone") from None
        if is_object(text.lstrip().partition("\n")[0]):
            raise ValueError("it has an object on each line: give them as one list") from None
        raise ValueError(f"it is not JSON ({error}); it starts {preview(text, 40)!r}") from None


def is_foreign(given: Iterable[object]) -> bool:
    """Whether a history is in a library's own shape, which no provider takes."""
    rows = [_as_data(row) for row in given]
    in_a_library = any(library.wrote(row) for row in rows for library in _LIBRARIES)
    return in_a_library or any(map(_is_replay_item, rows)) or _as_chat(rows) != rows


def read_history(given: Iterable[object]) -> list[Message]:
    """The messages, with their call ids as they were saved. Raises `ValueError`, naming the row."""
    messages: list[Message] = []
    rows = _as_chat([_as_data(row) for row in given])
    for is_replay, run in groupby(enumerate(rows), lambda numbered: _is_replay_item(numbered[1])):
        start = len(messages)
        for index, row in run:
            try:
                for message in _read_row(row):
                    _add(messages, message, in_pieces=is_replay and len(messages) > start)
            except (ValueError, TypeError) as error:
                raise ValueError(f"message {index}: {error}") from None
    return messages


def _add(messages: list[Message], message: Message, *, in_pieces: bool) -> None:
    """Calls in rows of their own are one reply. So is the text around them, if `in_pieces`."""
    if not is_well_formed(message):
        raise ValueError(f"it is not a well-formed {message.role} message")
    joining = ("assistant", "tool_call") if in_pieces else ("tool_call",)
    if messages and messages[-1].role in joining and message.role in joining:
        message = from_model(messages.pop().parts + message.parts)
    messages.append(message)


def _as_data(row: object) -> Any:
    """A library's live object, as it would be saved. Anything else is left to be refused."""
    if isinstance(row, Mapping | Message):
        return row
    try:
        data = plain(row)
    except ValueError:
        return row
    kind = getattr(row, "type", None)  # a default, which `plain` leaves out
    return data | {"type": kind} if isinstance(data, dict) and isinstance(kind, str) else data


def _read_row(row: Any) -> Iterable[Message]:
    if isinstance(row, Message):
        return [row]
    if _is_replay_item(row):
        return _read_replay_item(clean_data(row))
    for library in _LIBRARIES:
        if library.wrote(row):
            messages: list[Message] = library.read(clean_data(row))
            return messages
    if not isinstance(row, Mapping):
        raise ValueError("it is not an object")
    _refuse_unread(row)
    name = dialect_of_messages([row])
    if _has_our_parts(row, name):
        return [_sourced(from_data(Message, clean_data({**row, "source": None})), row)]
    if calls := row.get("toolCalls"):
        if not isinstance(calls, list) or not all(isinstance(call, Mapping) for call in calls):
            raise ValueError("toolCalls must be a list of objects")
        return [from_model((*_text_beside_calls(row.get("content")), *map(read_call, calls)))]
    if row.get("role") == "tool" and not isinstance(row.get("content"), list):
        return [from_tool(read_result(row))]
    if name:
        return _in_format(name, row)
    if isinstance(row.get("content"), list) or row.get("refusal") or row.get("role") == "developer":
        return _only_text(_in_format("openai", row))
    refuse_hidden_content(row)
    return [_sourced(read_row({**row, "content": ""} if row.get("content") is None else row), row)]


def _refuse_unread(row: Mapping[str, Any]) -> None:
    """A message must not pass as its text alone, where it has calls or files beside that."""
    nested = row.get("additional_kwargs")  # as LlamaIndex keeps them
    fields = [(key, it) for key, it in row.items() if key not in _READ]
    for key, value in (*fields, *(nested.items() if isinstance(nested, Mapping) else ())):
        if value and isinstance(value, list | Mapping) and _UNREAD.search(str(key)):
            raise ValueError(f"it is in no known format: its {key!r} would be lost")


def _has_our_parts(row: Mapping[str, Any], name: DialectName | None) -> bool:
    parts = row.get("parts")
    if not parts:
        return "parts" in row and not row.get("content")
    return name is None or (isinstance(parts, list) and all(word(it, "type") for it in parts))


def _sourced(message: Message, row: Mapping[str, Any]) -> Message:
    """Other programs have a `source` of their own, which means something else."""
    is_ours = message.role == "user" and row.get("source") in ("app", "loop")
    return evolve(message, source=row["source"]) if is_ours else message


def _text_beside_calls(content: Any) -> list[Text]:
    if isinstance(content, str):
        return [Text(content)]
    [reply] = _only_text(_in_format("openai", {"role": "assistant", "content": content}))
    return [part for part in reply.parts if isinstance(part, Text)]


def _in_format(name: DialectName, row: Mapping[str, Any]) -> tuple[Message, ...]:
    read = dialect(name).read_messages([row], name)
    if isinstance(read, Failure):
        raise ValueError(read.failure().message.removeprefix("messages[0]: "))
    return read.unwrap()


def _only_text(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """A block that shows no provider's format could be sent to none."""
    for part in messages[0].parts:
        if isinstance(part, Opaque) and (kind := word(parse(part.json), "type")):
            raise ValueError(f"a block of type {kind!r} is in no known format")
    return messages


# Ollama's own messages, which are Chat Completions' with no call ids and with `images` apart


_ID_FIELDS = ("tool_call_id", "toolCallId", "call_id", "id")


def _as_chat(rows: list[Any]) -> list[Any]:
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


# The items of `Timeline.to_replay_content`, one for each part of a message


_FIELD_OF = {
    "text": "text",
    "summary": "text",
    "tool_call": "name",
    "tool_result": "result",
    "transfer": "to_agent",
}


def _is_replay_item(row: Any) -> bool:
    kind = row.get("type") if isinstance(row, Mapping) else None
    return isinstance(kind, str) and kind in _FIELD_OF and _FIELD_OF[kind] in row


def _read_replay_item(item: Json) -> list[Message]:
    match item["type"]:
        case "summary":
            summary = as_text(item["text"], "a summary")
            return [said("user", SUMMARY_HEADING + summary)]
        case "tool_call":
            return [from_model((read_call(item),))]
        case "tool_result":
            return [from_tool(read_result(item))]
        case "transfer":
            return [read_row({"role": "transfer", "content": item})]
    return [read_row({"role": item.get("role"), "content": item["text"]})]
