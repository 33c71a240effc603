"""Telling the shape of each row of a saved history, and reading it."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from attrs import evolve
from returns.result import Failure

from ..context.pairing import is_well_formed
from ..context.rows import read_call, read_result, read_row
from ..log.codec import from_data
from ..providers import dialect, dialect_of_messages
from ..providers.shapes import peek, plain, refuse_hidden_content, word
from ..providers.writing import data_url
from ..values.config import DialectName
from ..values.jsontext import clean_data, parse
from ..values.messages import Image, Message, Opaque, Text, from_model, from_tool
from . import langchain, pydantic_ai, replay

# Ollama's own messages, which are Chat Completions' with no call ids and with `images` apart.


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


_LIBRARIES = (langchain, pydantic_ai, replay)


def is_foreign(given: Iterable[object]) -> bool:
    """Whether a history is in a library's own shape, which no provider takes."""
    rows = [_as_data(row) for row in given]
    in_a_library = any(library.wrote(row) for row in rows for library in _LIBRARIES)
    return in_a_library or as_chat(rows) != rows


def read_history(given: Iterable[object]) -> list[Message]:
    """The messages, with their call ids as they were saved. Raises `ValueError`, naming the row."""
    messages: list[Message] = []
    rows = as_chat([_as_data(row) for row in given])
    for is_replay, run in groupby(enumerate(rows), lambda numbered: replay.wrote(numbered[1])):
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
    for library in _LIBRARIES:
        if library.wrote(row):
            messages: list[Message] = library.read(clean_data(row))
            return messages
    if not isinstance(row, Mapping):
        raise ValueError("it is not an object")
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
