"""Reading an export, or a history that was saved by something else."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from returns.result import Failure, Result

from ..context.pairing import is_well_formed, pair
from ..context.rows import read_call, read_result, read_row
from ..values.events import Imported
from ..values.jsontext import clean_data, dump, parse
from ..values.messages import Message, Text, from_model, from_tool
from ..values.problem import Problem
from ..views.analytics import Analytics
from .codec import FORMAT_VERSION, from_data, to_data
from .dialects import dialect, dialect_of_messages

_RENAMED = {"duration": "duration_ms", "avg_response_time": "avg_response_time_ms"}


def read_export(data: object) -> Imported | Problem:
    """Validate an export: ours, or the camelCase form. JSON text is taken too."""
    try:
        if isinstance(data, str | bytes):
            data = parse(data.removeprefix("\ufeff") if isinstance(data, str) else data)
        if not isinstance(data, Mapping) or not isinstance(data.get("messages"), list | tuple):
            raise ValueError("it must be an object with a list of messages")
        if data.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            newer = f"the export has format {data['version']!r}; upgrade turnfold"
            return Problem("unsupported_log", newer)
        messages = _read_history(data["messages"])
        system = messages[0].text if messages and messages[0].role == "system" else ""
        messages = messages[1:] if system else messages
        state, metadata = dump(_object(data, "state")), dump(_object(data, "metadata"))
        analytics = _read_analytics(_object(data, "analytics"), messages)
    except (ValueError, TypeError) as error:
        return Problem("invalid_input", f"the export cannot be imported: {error}")
    rows = enumerate(data["messages"][bool(system) :])
    withdrawn = [at for at, row in rows if isinstance(row, Mapping) and row.get("withdrawn")]
    return Imported(messages, system, state, metadata, analytics, withdrawn=tuple(withdrawn))


def read_initial(initial_messages: Iterable[object]) -> Imported | Problem:
    """The messages that `on_conversation_started` gave."""
    try:
        messages = _read_history(initial_messages)
    except (ValueError, TypeError) as error:
        return Problem("invalid_input", f"initial_messages cannot be used: {error}")
    return Imported(messages, analytics=_count(messages))


def _read_history(rows: Iterable[object]) -> tuple[Message, ...]:
    messages: list[Message] = []
    for index, row in enumerate(rows):
        try:
            for message in _read_message(row):
                if not is_well_formed(message):
                    raise ValueError(f"it is not a well-formed {message.role} message")
                if messages and messages[-1].role == message.role == "tool_call":
                    message = Message("tool_call", messages.pop().parts + message.parts)
                messages.append(message)
        except (ValueError, TypeError) as error:
            raise ValueError(f"message {index}: {error}") from None
    return _or_raise(pair(messages, close_gaps=True))


def _read_message(row: object) -> Iterator[Message]:
    if isinstance(row, Message):
        yield row
    elif not isinstance(row, Mapping):
        raise ValueError("it is not an object")
    elif "parts" in row:
        yield from_data(Message, clean_data(row))
    elif calls := row.get("toolCalls"):
        if not isinstance(calls, list) or not all(isinstance(call, Mapping) for call in calls):
            raise ValueError("toolCalls must be a list of objects")
        text = [Text(row["content"])] if isinstance(row.get("content"), str) else []
        yield from_model((*text, *map(read_call, calls)))
    elif row.get("role") == "tool" and not isinstance(row.get("content"), list):
        yield from_tool(read_result(row))
    elif name := dialect_of_messages([row]):
        yield from _or_raise(dialect(name).read_messages([row], name))
    elif isinstance(row.get("content"), list):
        yield from _or_raise(dialect("openai").read_messages([row], "openai"))
    else:
        yield read_row({**row, "content": ""} if row.get("content", "") is None else row)


def _or_raise(result: Result[tuple[Message, ...], Problem]) -> tuple[Message, ...]:
    if isinstance(result, Failure):
        raise ValueError(result.failure().message)
    return result.unwrap()


def _object(data: Mapping[str, Any], key: str) -> dict[str, Any]:
    value = clean_data({} if data.get(key) is None else data[key])
    if not isinstance(value, dict):
        raise ValueError(f"{key} must be an object")
    return value


def _read_analytics(given: dict[str, Any], messages: tuple[Message, ...]) -> Analytics:
    fields = to_data(_count(messages))
    for key, value in given.items():
        name = re.sub("[A-Z]", lambda upper: f"_{upper[0].lower()}", key)
        if isinstance(value, int | float) and not 0 <= value < 2**53:
            raise ValueError(f"analytics: {key} is out of range")
        fields[_RENAMED.get(name, name)] = round(value) if isinstance(value, float) else value
    analytics: Analytics = from_data(Analytics, fields)
    return analytics


def _count(messages: tuple[Message, ...]) -> Analytics:
    roles = [message.role for message in messages]
    return Analytics(
        user_message_count=roles.count("user"),
        assistant_message_count=roles.count("assistant"),
        tool_call_count=roles.count("tool_result"),
        turn_count=roles.count("assistant"),
    )
