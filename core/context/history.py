"""A conversation's messages, and how each of them is sent.

Messages are only ever appended. A *position* is an index among them all. A summary, a withdrawal
or a shortened result changes what requests hold, and never the messages.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import evolve, field, frozen

from ..values.events import ResultsShortened
from ..values.frozen import EMPTY, Vector, copy_with
from ..values.jsontext import size_of, tokens_in
from ..values.messages import Message, Opaque, Source, Text, ToolCall, ToolResult, from_tool
from .notices import as_sent

_CALL_OVERHEAD = 40  # what a format wraps round a call or a result
_ATTACHMENT_SIZE = 4_000


@frozen(slots=False)
class Prefix:
    """Signed thinking is good only while all that was sent before it stays as it was."""

    edited_seq: int = 0
    signed_from: int = 0  # a position
    window: int = 0  # the position at which the latest request began


@frozen(slots=False)
class History:
    summary: str | None = None
    items: Vector[Message] = EMPTY  # what follows the summary
    archive: Vector[Message] = EMPTY  # what summaries replaced; after a snapshot, only its end
    evicted: int = 0  # the position of the first of the items
    length: int = 0
    turn_starts: Vector[int] = EMPTY  # the positions among the items at which turns began
    held: tuple[Message, ...] = ()  # until there is a safe place for them

    # How it is sent.
    substitutes: dict[int, Message | None] = field(factory=dict, hash=False)  # None is left out
    withdrawn: tuple[int, ...] = ()  # positions
    pinned: tuple[Message, ...] = ()  # what a turn was asked, if a summary has cut into that turn
    readable: dict[int, ToolResult] = field(factory=dict, hash=False)  # evicted, but being read
    prefix: Prefix = field(default=Prefix())
    accepted: int = 0  # a provider has taken the history before this position
    protected: tuple[int, ...] = ()  # notices and added messages since then; a refusal spares them
    has_withdrawn: bool = False  # since then
    size: int = 0  # of all that a request would hold
    estimate_error: int = 0  # the provider's latest token count, less our estimate of then

    @property
    def tokens(self) -> int:
        return tokens_in(self.size) + self.estimate_error

    @property
    def first_held(self) -> int:
        """0, unless a snapshot has left messages out."""
        return self.evicted - len(self.archive)

    def append(self, *messages: Message) -> "History":
        size, substitutes = self.size, self.substitutes
        for position, message in enumerate(messages, self.length):
            sent = as_sent(message) if message.role in ("user", "tool_result") else message
            if sent is not message:
                substitutes = substitutes | {position: sent}
            size += size_of_message(sent)
        return copy_with(
            self,
            items=self.items.extend(messages),
            length=self.length + len(messages),
            size=size,
            substitutes=substitutes,
        )

    def release_held(self) -> "History":
        return copy_with(self.protect(self.held).append(*self.held), held=()) if self.held else self

    def protect(self, coming: Sequence[Message], source: Source | None = None) -> "History":
        """Of the messages that are about to be appended: all, or those from this source."""
        new = (at for at, it in enumerate(coming, self.length) if source in (None, it.source))
        return copy_with(self, protected=(*self.protected, *new))

    def between(self, start: int, stop: int) -> tuple[Message, ...]:
        """The messages as they were said."""
        first = self.first_held
        old = self.archive[max(start - first, 0) : max(stop - first, 0)]
        recent = self.items[max(start - self.evicted, 0) : max(stop - self.evicted, 0)]
        return (*old, *recent)

    def sent(self, start: int, stop: int) -> Iterator[tuple[int, Message]]:
        """The items as a request holds them, each with its position."""
        start = max(start, self.evicted)
        for position, message in enumerate(self.between(start, stop), start):
            if (sent := self.substitutes.get(position, message)) is not None:
                yield position, sent

    def substitute(self, substitutes: Mapping[int, Message | None]) -> "History":
        changed = copy_with(self, substitutes={**self.substitutes, **substitutes})
        return changed._measured()

    def evict(self, upto: int, summary: str, pinned: Iterable[Message]) -> "History":
        items, count = self.items, upto - self.evicted
        return copy_with(
            self,
            summary=summary,
            items=items[count:],
            archive=self.archive.extend(tuple(items[:count])),
            evicted=upto,
            turn_starts=EMPTY.extend(tuple(at for at in self.turn_starts if at > upto)),
            substitutes={at: sent for at, sent in self.substitutes.items() if at >= upto},
            pinned=tuple(pinned),
            estimate_error=0,
        )._measured()

    def edited(self, seq: int) -> "History":
        """Note that the next request will not extend the last one, which voids signed thinking."""
        return copy_with(self, prefix=Prefix(seq, self.length, self.prefix.window))

    def _measured(self) -> "History":
        messages = (*self.pinned, *(message for _, message in self.sent(0, self.length)))
        size = size_of(self.summary or "") + sum(map(size_of_message, messages))
        return copy_with(self, size=size)


def size_of_message(message: Message) -> int:
    size = 0
    for part in message.parts:
        if isinstance(part, Text):
            size += size_of(part.text)
        elif isinstance(part, ToolCall):
            size += _CALL_OVERHEAD + len(part.name) + size_of(part.arguments_json)
        elif isinstance(part, ToolResult):
            size += _CALL_OVERHEAD + size_of(part.content)
            size += _ATTACHMENT_SIZE * len(part.attachments)
        elif message.role == "user" and not isinstance(part, Opaque):
            size += _ATTACHMENT_SIZE
    return size


# Tool results that requests hold only in part, or not at all. The model can read the rest.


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
