"""What a terminal chat makes of the conversation: its transcript, and calls' live output."""

import asyncio
import contextlib
import io
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import TextIO

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import Markdown, TableElement
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from turnfold import Delta, LoopError, Message, Progress
from turnfold.adapters.executors.output import as_shown
from turnfold.core import State
from turnfold.core.views.said import queued

from ..terminal_text import one_line, safe
from . import activity
from .activity import DISCARDED, call_line, notice_line, result_line

_LONGEST_BLOCK = 20_000  # characters; a longer one is drawn as plain text, which is quick
_DEEPEST_NESTING = 12  # so is a deeper one, whose text the parser or the margins would drop

# Without the rules that hide text: `List<int>` and addresses are shown, `&#x202e;` is not obeyed.
_PARSER = (
    MarkdownIt("commonmark", {"html": False})
    .enable(["strikethrough", "table"])
    .disable(["reference", "entity", "image"])
)


class _FoldedTable(TableElement):
    """A cell that is too wide wraps, where rich would cut it short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = Markdown.elements | {"table_open": _FoldedTable}


def split_finished(text: str) -> tuple[list[str], str]:
    """The blocks that more text cannot change, and the rest."""
    lines = text.split("\n")
    tokens = _PARSER.parse(safe("\n".join(lines[:-1])))  # half a line may yet become anything
    starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
    blocks = ["\n".join(lines[start:end]) for start, end in pairwise(starts)]
    return blocks, "\n".join(lines[starts[-1] :]) if blocks else text


def rendered(text: str) -> RenderableType:
    tokens = _PARSER.parse(safe(text)) if len(text) <= _LONGEST_BLOCK else []
    if not tokens or any(token.level > _DEEPEST_NESTING for token in tokens):
        return Text(safe(text))
    for token in tokens:
        for child in token.children or ():
            if child.type == "softbreak":  # a model means its line breaks
                child.type = "hardbreak"
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)  # a link shows its address
    markdown.parsed = tokens
    return markdown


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
        for message in [*messages[-RECENT_MESSAGES:], *(each.message for each in queued(state))]:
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


_LIVE_LINES, _LIVE_CHARACTERS = 8, 4_000  # of a running call's output
_CANNOT_RETRY = ("store_error", "conflict", "invalid_input", "lock_lost")


class Screen:
    def __init__(self, stdout: TextIO, redraw: Callable[[], None]) -> None:
        self.transcript, self._redraw = Transcript(stdout), redraw
        self._output: dict[str, tuple[str, str | None]] = {}  # by call: its end, and its subagent

    def on_input(self, message: Message) -> None:
        self.transcript.add_input(message)
        self._redraw()

    def on_delta(self, delta: Delta) -> None:
        if delta.type == "text":
            self.transcript.add_reply(delta.text)
        elif delta.type == "reset":
            self.transcript.discard_reply()
        self._redraw()

    def next_reply(self) -> None:
        self.transcript.end_reply()
        self._redraw()

    def on_progress(self, progress: Progress) -> None:
        about = progress.metadata
        if activity.is_output(progress):
            text = self._output.get(about["call_id"], ("",))[0] + activity.output_text(progress)
            self._output[about["call_id"]] = text[-_LIVE_CHARACTERS:], about.get("subagent")
        elif line := activity.progress_line(progress):
            self.note(line, "red" if about.get("is_error") else "dim")

    def on_answer(self, text: str) -> None:
        if not text.strip():
            self.note("(no answer)")

    def on_error(self, error: LoopError) -> None:
        self.transcript.end_reply()
        if error.kind == "cancelled":
            self.note("Cancelled.", "yellow")
        else:
            self.note(f"error: {one_line(error.message)}", "red")
            if error.kind not in _CANNOT_RETRY:
                self.note("/retry tries again.")

    def note(self, text: str, style: str = "dim") -> None:
        self.transcript.add_line(text, style)
        self._redraw()

    def live_output(self, running: Collection[str]) -> list[str]:
        """The last lines that these calls have shown. A call's result takes their place."""
        self._output = {id: each for id, each in self._output.items() if id in running}
        return [
            activity.labelled(activity.output_line(line), subagent)
            for text, subagent in self._output.values()
            for line in as_shown(text).removesuffix("\n").split("\n")[-_LIVE_LINES:]
        ]


class StrayOutput(io.StringIO):
    """What tools and libraries print, from any thread, shown a line at a time."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__()
        self._show, self._loop, self._partial = show, asyncio.get_running_loop(), ""

    def write(self, text: str) -> int:
        if not isinstance(text, str):  # click tries bytes, to see what kind of stream this is
            raise TypeError(f"write() takes str, not {type(text).__name__}")
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._collect, text)
        return len(text)

    def _collect(self, text: str) -> None:
        lines, _, self._partial = (self._partial + text).rpartition("\n")
        if lines:
            self._show(lines)
