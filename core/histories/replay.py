"""The items of `Timeline.to_replay_content`, one for each part of a message."""

from collections.abc import Mapping
from typing import Any

from ..context.request import SUMMARY_HEADING
from ..context.rows import read_call, read_result, read_row
from ..providers.shapes import Json, as_text
from ..values.messages import Message, from_model, from_tool, said

_FIELD_OF = {
    "text": "text",
    "summary": "text",
    "tool_call": "name",
    "tool_result": "result",
    "transfer": "to_agent",
}


def wrote(row: Any) -> bool:
    kind = row.get("type") if isinstance(row, Mapping) else None
    return isinstance(kind, str) and kind in _FIELD_OF and _FIELD_OF[kind] in row


def read(item: Json) -> list[Message]:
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
