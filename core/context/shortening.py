"""Tool results that requests hold only in part, or not at all. The model can read the rest."""

import re

from attrs import evolve

from ..values.events import ResultsShortened
from ..values.messages import Message, ToolResult, from_tool
from .history import History, size_of_message
from .notices import as_sent

READ_RESULT = "read_result"
_NEXT_PAGE = rf"For more, call {READ_RESULT}\(number=([0-9]{{1,12}}), start=[0-9]+\)\.\]\Z"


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


def whole_result(history: History, position: int) -> ToolResult | None:
    """The result at this position as its tool gave it, if the model may still read it."""
    if position in history.withdrawn:
        return None
    if position < history.evicted:
        return history.readable.get(position)
    return next((it.tool_result for it in history.between(position, position + 1)), None)


def still_read(history: History, upto: int) -> dict[int, ToolResult]:
    """The results before `upto` that must outlast a summary, as the model is part way through them.

    The pages of a long result fill the context, so reading one is what brings that summary on.
    """
    messages = (*history.items, *filter(None, history.substitutes.values()))
    texts = (message.tool_result.content for message in messages if message.tool_result)
    named = {int(found[1]) for text in texts if (found := re.search(_NEXT_PAGE, text))}
    results = ((at, whole_result(history, at)) for at in sorted(named) if at < upto)
    return {at: result for at, result in results if result}
