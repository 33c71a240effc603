"""A conversation as plain JSON data. Format 1 is pinned by a golden file."""

from typing import Any

import attrs

from ..machine.decider import withdrawals
from ..machine.intents import closed
from ..machine.state import State
from ..values.jsontext import parse
from ..values.messages import Message, said
from .codec import FORMAT_VERSION
from .plain import to_data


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
