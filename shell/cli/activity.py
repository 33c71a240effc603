"""How `run` and `chat` word what the agent is doing. All that is returned is safe to show."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from turnfold.core.values.messages import ToolCall
from turnfold.core.views.progress import Progress

from ..terminal_text import safe
from .common import one_line

# Exit codes, for a call that is left for someone to approve, or to give its result.
AWAITING_APPROVAL, AWAITING_RESULT = 3, 4
DISCARDED = "The reply above was cut off, and does not count."

_GLIMPSE = 200  # characters of arguments, or of one line of a result
_FIRST_LINES, _LAST_LINES = 4, 8  # of a long result; a command's verdict is at its end
_GUTTER = "   | "


def call_line(name: str, arguments: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={as_json(value)}" for key, value in arguments.items())
    return f"-> {one_line(name)}({one_line(listed, _GLIMPSE)})"


def result_line(name: str, content: str, is_error: bool) -> str:
    """A result of several lines keeps them, under its heading."""
    heading = f"<- {one_line(name)}{' failed' if is_error else ''}"
    lines = content.rstrip().lstrip("\r\n").split("\n")
    if len(lines) == 1:
        return f"{heading}: {one_line(content, _GLIMPSE)}".removesuffix(": ")
    if (left_out := len(lines) - _FIRST_LINES - _LAST_LINES) > 1:
        lines[_FIRST_LINES:-_LAST_LINES] = [f"... {left_out:,} more lines ..."]
    return "\n".join([f"{heading}:", *map(output_line, lines)])


def output_line(line: str) -> str:
    """Behind a gutter, so that it cannot pass for a line of ours."""
    text = safe(line[: _GLIMPSE + 1].removesuffix("\r"))
    return _GUTTER + (text if len(text) <= _GLIMPSE else f"{text[: _GLIMPSE - 3]}...")


def is_output(progress: Progress) -> bool:
    """Whether it is something that a running tool shows."""
    return bool(progress.metadata.get("from_tool"))


def output_text(progress: Progress) -> str:
    """A command's output comes in pieces of any size. Any other tool's reports are whole lines."""
    is_piece = progress.metadata["tool_name"] == "bash_tool"
    return progress.message if is_piece else progress.message.removesuffix("\n") + "\n"


def progress_line(progress: Progress) -> str | None:
    """None for what is shown in some other way: thinking, output, approvals and a turn's end."""
    about = progress.metadata
    match progress.type:
        case "tool_execution":
            text = call_line(about["tool_name"], about["arguments"])
        case "tool_result":
            text = result_line(about["tool_name"], about["result"], about["is_error"])
        case "info" if not (is_output(progress) or "turn" in about or _asks(progress)):
            text = one_line(progress.message)
        case _:
            return None
    return labelled(text, about.get("subagent"))


def labelled(text: str, subagent: str | None) -> str:
    """A subagent's lines are indented, and carry its name."""
    label = "" if subagent is None else f"  [{one_line(subagent)}] "
    return label + text.replace("\n", "\n" + label)


def notice_line(text: str) -> str:
    return f"Notice: {one_line(text, _GLIMPSE)}"


def left_pending(call: ToolCall, id: str) -> str:
    return (
        f"{call.name} awaits approval, and has not run. To decide, give the same options and "
        f"--id {shlex.quote(id)} on a terminal, or with --yes."
    )


def left_waiting(call: ToolCall, id: str) -> str:
    return (
        f"{call.name} is waiting for the result of call {call.id}. Once it has been resolved, "
        f"give the same options and --id {shlex.quote(id)} to go on."
    )


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _asks(progress: Progress) -> bool:
    return progress.message == f"{progress.metadata.get('tool_name')} needs approval"
