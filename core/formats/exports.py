"""A conversation as plain JSON data. Format 1 is pinned by a golden file."""

from typing import Any

import attrs

from ..machine.decider import withdrawals
from ..machine.intents import closed
from ..machine.state import State
from ..values.jsontext import parse
from ..values.messages import Message, said
from .codec import FORMAT_VERSION, to_data


def export(state: State, system: str, now: int) -> dict[str, Any]:
    analytics = state.analytics
    rows = [_write_message(message) for message in closed(state).messages]
    due = () if state.turn else withdrawals(state)
    for position in (*state.withdrawn, *(at for it in due for at in range(it.start, len(rows)))):
        rows[position]["withdrawn"] = True
    return {
        "version": FORMAT_VERSION,
        "messages": [_write_message(said("system", system)), *rows] if system else rows,
        "state": parse(state.values),
        "metadata": parse(state.metadata),
        "analytics": {"message_count": analytics.message_count, **attrs.asdict(analytics)},
        "exported_at": now,
    }


def _write_message(message: Message) -> dict[str, Any]:
    """`role` and `content`, and `parts` too wherever those two do not say it all."""
    row: dict[str, Any] = {"role": message.role, "content": message.content}
    return row if message == said(message.role, message.text) else row | to_data(message)
