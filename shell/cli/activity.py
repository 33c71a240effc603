"""How `run` and `chat` word what the agent is doing, and print it with no cursor movement.

All that is returned is safe to show. The model's words go to stdout, and all the rest to stderr.
"""

import io
import json
import shlex
from collections.abc import Mapping
from typing import Any, TextIO

import click
from attrs import evolve

from turnfold import Delta, Progress, Reply, ToolCall
from turnfold.adapters.executors.output import as_shown

from ..terminal_text import one_line, safe
from .common import note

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
    otherwise = f". {call.warning}" if call.warning else ", or with --yes."
    return (
        f"{call.name} awaits approval, and has not run. To decide, give the same options and "
        f"--id {shlex.quote(id)} on a terminal{otherwise}"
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


_MOST_REMEMBERED = 100_000  # characters of a running call's output


class _ProgressLines:
    """A running call's output in whole lines, and then its result without what those have shown."""

    def __init__(self) -> None:
        self._shown: dict[str, str] = {}  # by the call's id
        self._unfinished: dict[str, str] = {}

    def of(self, progress: Progress) -> str | None:
        about = progress.metadata
        if is_output(progress):
            return self._of_output(about["call_id"], output_text(progress), about.get("subagent"))
        if progress.type == "tool_result":
            self._unfinished.pop(about["call_id"], None)
            shown, result = self._shown.pop(about["call_id"], "").strip(), about["result"]
            if shown and f"{result.strip()}\n".startswith(f"{shown}\n"):
                rest = result.strip().removeprefix(shown)
                progress = evolve(progress, metadata={**about, "result": rest})
        return progress_line(progress)

    def _of_output(self, id: str, text: str, subagent: str | None) -> str | None:
        lines, newline, rest = (self._unfinished.get(id, "") + text).rpartition("\n")
        self._unfinished[id] = rest[-_MOST_REMEMBERED:]
        if not newline:
            return None
        lines = as_shown(lines)
        self._shown[id] = (self._shown.get(id, "") + lines + newline)[:_MOST_REMEMBERED]
        return labelled("\n".join(map(output_line, lines.split("\n"))), subagent)


class PlainOutput:
    """A terminal gets a reply as it comes. A pipe gets it whole, as a retry may yet replace it."""

    def __init__(self, stdout: TextIO | None) -> None:
        """With no `stdout`, only progress is shown."""
        self._stdout, self._is_terminal = stdout, bool(stdout and stdout.isatty())
        self._lines = _ProgressLines()
        self._unwritten = io.StringIO()
        self._has_said = False  # anything, in the latest attempt at a reply
        self._line_is_open = False

    def on_delta(self, delta: Delta) -> None:
        if delta.type == "text":
            self._say(delta.text)
        elif delta.type == "reset" and self._has_said:
            self._unwritten = io.StringIO()
            self.next_reply()
            if self._is_terminal:
                note(DISCARDED)

    def on_progress(self, progress: Progress) -> None:
        is_subagents = "subagent" in progress.metadata
        if progress.type == "thinking" and not is_subagents:
            self.next_reply()
        elif lines := self._lines.of(progress):
            # News of the background may come in the middle of a reply.
            if self._is_terminal or (progress.type == "tool_execution" and not is_subagents):
                self.end_reply()
            click.echo(lines, err=True)

    def on_reply(self, reply: Reply) -> None:
        if not self._has_said and reply.status == "done":  # it was not streamed to us
            self._say(reply.content)
        self.next_reply()

    def next_reply(self) -> None:
        """What comes next is from another call of the model."""
        self.end_reply()
        self._has_said = False

    def end_reply(self) -> None:
        self._write_out()
        if self._line_is_open:
            self._unwritten.write("\n")
            self._write_out()

    def _say(self, text: str) -> None:
        self._has_said = True
        self._unwritten.write(text)
        if self._is_terminal and not text.endswith("\r"):  # or a newline may be about to follow
            self._write_out()

    def _write_out(self) -> None:
        text, self._unwritten = self._unwritten.getvalue(), io.StringIO()
        if self._stdout is None or not text:
            return
        self._line_is_open = not text.endswith("\n")
        try:
            self._stdout.write(safe(text.removesuffix("\r")))
            self._stdout.flush()
        except OSError:
            self._stdout = None  # a closed pipe or a full disk is reported once
            raise


class Driving:
    """Leaving cancels only a turn that we began. Ctrl-C also stops one that we took up.

    A turn that another process drives is left alone. `on_progress` tells only of our own work.
    """

    def __init__(self) -> None:
        self.is_ours = False

    def on_progress(self, progress: Progress) -> None:
        if progress.type in ("thinking", "tool_execution"):
            self.is_ours = True
        elif progress.type in ("complete", "error"):
            self.is_ours = False

    def on_message(self, reply: Reply) -> None:
        """A turn that has stopped to wait is nobody's."""
        self.is_ours = False
