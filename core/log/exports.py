"""A conversation as plain JSON data, and back. Format 1 is pinned by a golden file."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import attrs
from returns.result import Failure

from ..context.pairing import pair
from ..histories import parse_saved, read_history
from ..machine.decider import withdrawals
from ..machine.intents import closed
from ..machine.state import State
from ..values.events import Imported
from ..values.exchange import Analytics
from ..values.jsontext import clean_data, dump, parse
from ..values.messages import Message, said
from ..values.problem import Problem
from .codec import FORMAT_VERSION, from_data, to_data


def export(state: State, system: str, now: int) -> dict[str, Any]:
    analytics = state.analytics
    rows = [_write_message(message) for message in closed(state).messages]
    due = (at for it in withdrawals(state) for at in it.positions(len(rows)))
    counts = attrs.asdict(analytics, filter=lambda field, _: field.name != "cost")
    counts |= {} if analytics.cost is None else {"cost": str(analytics.cost)}
    for position in (*state.history.withdrawn, *due):
        rows[position]["withdrawn"] = True
    return {
        "version": FORMAT_VERSION,
        "messages": [_write_message(said("system", system)), *rows] if system else rows,
        "state": parse(state.setup.values.text),
        "metadata": parse(state.setup.metadata.text),
        "analytics": {"message_count": analytics.message_count, **counts},
        "exported_at": now,
    }


def _write_message(message: Message) -> dict[str, Any]:
    """`role` and `content`, and `parts` too wherever those two do not say it all."""
    row: dict[str, Any] = {"role": message.role, "content": message.content}
    is_plain = message.source is None and message == said(message.role, message.text)
    return row if is_plain else row | to_data(message)


# Reading an export, or a history that was saved by something else.


_RENAMED = {"duration": "duration_ms", "avg_response_time": "avg_response_time_ms"}


def read_export(data: object) -> Imported | Problem:
    """Validate an export: ours, the camelCase form or a bare list. JSON text is taken too."""
    try:
        if isinstance(data, str | bytes):
            data = parse_saved(data)
        if isinstance(data, list | tuple):
            data = {"messages": data}
        if not isinstance(data, Mapping) or not isinstance(data.get("messages"), list | tuple):
            raise ValueError("it must be a list, or an object with a list of messages")
        if data.get("version", FORMAT_VERSION) != FORMAT_VERSION:
            newer = f"the export has format {data['version']!r}; upgrade turnfold"
            return Problem("unsupported_log", newer)
        prompt = [{"role": "system", "content": data["system"]}] if data.get("system") else []
        given = [*prompt, *data["messages"]]  # a saved request to Anthropic keeps its prompt apart
        messages = _read_history(prompt) + _read_history(data["messages"])
        system = messages[0].text if messages and messages[0].role == "system" else ""
        messages = messages[1:] if system else messages
        state, metadata = dump(_object(data, "state")), dump(_object(data, "metadata"))
        analytics = _read_analytics(_object(data, "analytics"), messages)
    except (ValueError, TypeError) as error:
        return Problem("invalid_input", f"the export cannot be imported: {error}")
    rows = enumerate(given[bool(system) :])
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
    paired = pair(read_history(rows), close_gaps=True)
    if isinstance(paired, Failure):
        raise ValueError(paired.failure().message)
    return paired.unwrap()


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
