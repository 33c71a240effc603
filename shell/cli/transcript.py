"""What a terminal chat shows above its input line, as text with colours."""

import io
from typing import TextIO

from rich.console import Console, RenderableType
from rich.segment import Segment, Segments
from rich.text import Text

from turnfold.core.machine.state import State
from turnfold.core.values.messages import Message

from ..terminal_text import safe
from .activity import DISCARDED, call_line, notice_line, result_line
from .markdown import rendered, split_finished

RECENT_MESSAGES = 20
_LONGEST_PREVIEW = 3_000  # characters of an unfinished block that are worth formatting
_DIFF_STYLES = {"  +": "green", "  -": "red", "  @": "cyan"}


class Transcript:
    """Finished lines wait for `take`. The block that is still arriving is the `preview`."""

    def __init__(self, stdout: TextIO) -> None:
        self._console = Console(file=stdout)
        self._finished = io.StringIO()
        self._last_kind = ""  # a blank line parts things of different kinds
        self._arriving = ""
        self._has_shown_part = False

    def take(self) -> str:
        self._finish_blocks()
        text, self._finished = self._finished.getvalue(), io.StringIO()
        return text

    def preview(self, height: int) -> str:
        if not self._arriving.strip():
            return ""
        text = self._arriving
        is_long = len(text) > _LONGEST_PREVIEW
        lines = self._draw(Text(safe(text[-_LONGEST_PREVIEW:])) if is_long else rendered(text))
        return "".join(["\n", *lines][-max(height, 1) :])

    def add_reply(self, text: str) -> None:
        self._arriving += text

    def end_reply(self) -> None:
        self._finish_blocks()
        if self._arriving.strip():
            self._add("reply", rendered(self._arriving))
        self._arriving, self._has_shown_part = "", False

    def discard_reply(self) -> None:
        if self._has_shown_part:
            self.add_line(DISCARDED, "yellow")
        self._arriving, self._has_shown_part = "", False

    def add_input(self, message: Message) -> None:
        """The application and the loop also speak as `user`, and must not be taken for them."""
        if message.source is None:
            self.add_user(message.text)
        elif message.source == "app":
            self.add_line(notice_line(message.text), "yellow")

    def add_user(self, text: str) -> None:
        self._add("user", Text("> " + safe(text).replace("\n", "\n  "), "bold cyan"))

    def add_line(self, text: str, style: str = "dim") -> None:
        self._add("line", Text(safe(text), style))

    def add_request(self, request: str) -> None:
        """A request for approval, with any diff in colour."""
        lines = safe(request).split("\n")
        coloured = (Text(line, _DIFF_STYLES.get(line[:3], "yellow")) for line in lines)
        self._add("line", Text("\n").join(coloured))

    def add_recent(self, state: State) -> None:
        messages = state.messages
        if (earlier := len(messages) - RECENT_MESSAGES) > 0:
            self.add_line(f"({earlier} earlier messages are not shown)")
        names = {call.id: call.name for message in messages for call in message.tool_calls}
        for message in [*messages[-RECENT_MESSAGES:], *(queued.message for queued in state.inbox)]:
            if message.role == "user":
                self.add_input(message)
            elif result := message.tool_result:
                self.add_line(result_line(names[result.call_id], result.content, result.is_error))
            else:
                self.add_reply(message.text)
                self.end_reply()
                for call in message.tool_calls:
                    if call not in state.pending_approvals:
                        self.add_line(call_line(call.name, call.arguments))

    def _finish_blocks(self) -> None:
        blocks, self._arriving = split_finished(self._arriving)
        for block in blocks:
            self._add("reply", rendered(block))
            self._has_shown_part = True

    def _add(self, kind: str, item: RenderableType) -> None:
        if self._last_kind and (kind == "reply" or kind != self._last_kind):
            self._finished.write("\n")
        self._last_kind = kind
        self._finished.writelines(self._draw(item))

    def _draw(self, item: RenderableType) -> list[str]:
        """Lines with no padding, so that they can be copied, and none blank at either end."""
        lines = [
            Text.assemble(*((safe(part.text), part.style or "") for part in line))
            for line in self._console.render_lines(item, pad=False)
        ]
        filled = [number for number, line in enumerate(lines) if line.plain.strip()]
        drawn = []
        for line in lines[filled[0] : filled[-1] + 1] if filled else ():
            line.rstrip()
            with self._console.capture() as capture:
                self._console.print(Segments([*line.render(self._console), Segment.line()]))
            drawn.append(capture.get())
        return drawn
