"""How `run` and `chat` word what the agent is doing. All that is returned is safe to show."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from turnfold.core.values.messages import ToolCall
from turnfold.core.views.progress import Progress

from ..terminal_text import safe
from .common import one_line

AWAITING_APPROVAL = 3  # the exit code when a call is left for someone to approve
DECLINED = "The user declined."
DISCARDED = "The reply above was cut off, and does not count."

_GLIMPSE = 200  # characters of arguments or of a result


def call_line(name: str, arguments: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={_json(value)}" for key, value in arguments.items())
    return f"-> {one_line(name)}({one_line(listed, _GLIMPSE)})"


def result_line(name: str, content: str, is_error: bool) -> str:
    return f"<- {one_line(name)}{' failed' if is_error else ''}: {one_line(content, _GLIMPSE)}"


def progress_line(progress: Progress) -> str | None:
    """None for what is shown in some other way: thinking, approvals and a turn's end."""
    about = progress.metadata
    match progress.type:
        case "tool_execution":
            return call_line(about["tool_name"], about["arguments"])
        case "tool_result":
            return result_line(about["tool_name"], about["result"], about["is_error"])
        case "info" if "call_id" not in about:
            return one_line(progress.message)
        case _:
            return None


def approval_request(call: ToolCall) -> str:
    """The whole call. Nothing is cut, and no value can pass for another argument."""
    lines = [f"{one_line(call.name)} needs your approval"]
    for key, value in call.arguments.items():
        label = key if key.isidentifier() else _json(key)
        if isinstance(value, str) and "\n" in value and "\r" not in value:
            lines += [f"  {label}:", *(f"    | {line}" for line in value.split("\n"))]
        else:
            lines.append(f"  {label}: {_json(value)}")
    return safe("\n".join(lines))


def approval_question(call: ToolCall) -> str:
    return f"Run {one_line(call.name)}? [y/n] "


def read_verdict(line: str) -> bool | None:
    return {"y": True, "yes": True, "n": False, "no": False}.get(line.strip().lower())


def left_pending(call: ToolCall, id: str) -> str:
    return (
        f"{call.name} awaits approval, and has not run. To decide, give the same options and "
        f"--id {shlex.quote(id)} on a terminal, or with --yes."
    )


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
