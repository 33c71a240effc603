"""Tool results that requests hold only in part, or not at all. The model can read the rest."""

from attrs import evolve

from ..values.events import ResultsShortened
from ..values.messages import Message, ToolResult, from_tool
from .history import History, size_of_message
from .notices import as_sent

READ_RESULT = "read_result"


def shortened(history: History, event: ResultsShortened) -> dict[int, Message]:
    """What stands in for each result that this makes shorter, by position."""
    substitutes = {}
    for position, sent in history.sent(event.start, event.upto):
        if sent.role == "tool_result" and position not in history.withdrawn:
            (whole,) = history.between(position, position + 1)
            assert whole.tool_result is not None
            short = as_sent(from_tool(_cut(whole.tool_result, position, event.chars)))
            if size_of_message(short) < size_of_message(sent):
                substitutes[position] = short
    return substitutes


def _cut(result: ToolResult, position: int, chars: int) -> ToolResult:
    if chars <= 0:
        note = f"[Cleared to save space. To see it again, call {READ_RESULT}(number={position}).]"
        return evolve(result, content=note, attachments=())
    return evolve(result, content=page(result.content, position, 0, chars))


def page(text: str, position: int, start: int, chars: int) -> str:
    stop = start + chars
    if stop >= len(text):
        return text[start:]
    return (
        f"{text[start:stop]}\n[Cut at character {stop:,} of {len(text):,}. "
        f"For more, call {READ_RESULT}(number={position}, start={stop}).]"
    )
