"""A conversation's messages, and how each of them is sent.

Messages are only ever appended. A *position* is an index among them all. A summary, a withdrawal
or a shortened result changes what requests hold, and never the messages.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from attrs import evolve, field, frozen
from pyrsistent import PMap, pmap

from ..values.events import Omission, ResultsShortened
from ..values.exchange import Fault
from ..values.frozen import EMPTY, Vector, copy_with
from ..values.jsontext import size_of, tokens_in
from ..values.messages import (
    Message,
    Opaque,
    Source,
    Text,
    ToolCall,
    ToolResult,
    from_tool,
    unsealed,
    without_attachments,
)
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
class Unguarded:
    """Messages that the event at `seq` put in the history without an agent's guards."""

    seq: int
    start: int
    stop: int
    is_held: bool = False  # so these are not yet positions, but places among the `held`


@frozen(slots=False)
class History:
    summary: str | None = None
    items: Vector[Message] = EMPTY  # what follows the summary
    archive: Vector[Message] = EMPTY  # what summaries replaced; after a snapshot, only its end
    evicted: int = 0  # the position of the first of the items
    length: int = 0
    turn_starts: Vector[int] = EMPTY  # the positions among the items at which turns began
    held: tuple[Message, ...] = ()  # until there is a safe place for them
    unguarded: tuple[Unguarded, ...] = ()  # until the guards, or else a model, have seen them

    # How it is sent.
    substitutes: PMap[int, Message | None] = field(default=pmap())  # None is left out
    withdrawn: tuple[int, ...] = ()  # positions
    pinned: tuple[Message, ...] = ()  # what a turn was asked, if a summary has cut into that turn
    readable: PMap[int, ToolResult] = field(default=pmap())  # evicted, but being read
    prefix: Prefix = field(default=Prefix())
    accepted: int = 0  # a provider has taken the history before this position
    has_been_accepted: bool = False  # some request has, since the agent last changed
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

    @property
    def ends_in_answer(self) -> bool:
        """Whether a request would."""
        if not self.items or self.items[-1].role != "assistant":
            return False
        return self.substitutes.get(self.length - 1, True) is not None

    def append(self, *messages: Message) -> "History":
        size, substitutes = self.size, self.substitutes
        for position, message in enumerate(messages, self.length):
            sent = as_sent(message) if message.role in ("user", "tool_result") else message
            if sent is not message:
                substitutes = substitutes.set(position, sent)
            size += size_of_message(sent)
        return copy_with(
            self,
            items=self.items.extend(messages),
            length=self.length + len(messages),
            size=size,
            substitutes=substitutes,
        )

    def release_held(self) -> "History":
        if not self.held:
            return self
        at = self.length
        unguarded = tuple(
            Unguarded(it.seq, at + it.start, at + it.stop) if it.is_held else it
            for it in self.unguarded
        )
        return copy_with(self.protect(self.held).append(*self.held), held=(), unguarded=unguarded)

    def hold(self, message: Message, unguarded_seq: int = 0) -> "History":
        """It joins the others at the next safe place. Give its event's `seq` if it is unguarded."""
        at = len(self.held)
        new = (Unguarded(unguarded_seq, at, at + 1, is_held=True),) if unguarded_seq else ()
        return copy_with(self, held=(*self.held, message), unguarded=self.unguarded + new)

    def reword(self, position: int, message: Message, *, withdraws: bool) -> "History":
        """The one change to what was said: a guard's, before any model has seen it."""
        items = self.items.set(position - self.evicted, message)
        if position in self.withdrawn:
            return copy_with(self, items=items)
        (_, old), new = (
            next(self.sent(position, position + 1)),
            None if withdraws else as_sent(message),
        )
        return copy_with(
            self,
            items=items,
            substitutes=self.substitutes.set(position, new),
            withdrawn=(*self.withdrawn, position) if withdraws else self.withdrawn,
            size=self.size - size_of_message(old) + (size_of_message(new) if new else 0),
        )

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
        start, substitutes = max(start, self.evicted), self.substitutes
        for position, message in enumerate(self.between(start, stop), start):
            if (sent := substitutes.get(position, message) if substitutes else message) is not None:
                yield position, sent

    def substitute(self, substitutes: Mapping[int, Message | None]) -> "History":
        changed = copy_with(self, substitutes=self.substitutes.update(substitutes))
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
            substitutes=pmap({at: sent for at, sent in self.substitutes.items() if at >= upto}),
            unguarded=tuple(it for it in self.unguarded if it.is_held or it.start >= upto),
            pinned=tuple(pinned),
            estimate_error=0,
        )._measured()

    def restored(self, earlier: "History") -> "History":
        """Sent as `earlier` was, which lacks its archive, and with all that has been said since."""
        spare = max(len(self.archive) - (self.evicted - earlier.evicted), 0)
        return copy_with(
            earlier.append(*self.between(earlier.length, self.length)),
            archive=self.archive[:spare],
            held=self.held,
            unguarded=self.unguarded,
            protected=self.protected,
        )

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


def left_out(history: History, what: Omission, fault: Fault) -> dict[int, Message | None]:
    """What stands in for each message that this would change, by position."""
    start, change = history.accepted, without_attachments
    unseen = [message for _, message in history.sent(start, history.length)]
    if what == "reasoning":
        start, change = 0, unsealed
    elif what == "attachments" and fault.about == "attachment":
        # A user's own new file fails the turn. With none, a fallback has refused an older one.
        start = history.length if any(message.attachments for message in unseen) else 0
    changed: dict[int, Message | None] = {}
    for position, sent in history.sent(start, history.length):
        is_meant = what != "tool_attachments" or sent.role == "tool_result" or sent.source == "app"
        if is_meant and (less := change(sent)) is not sent:
            changed[position] = less if less.parts else None
    return changed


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


def still_read(history: History, upto: int) -> PMap[int, ToolResult]:
    """The results before `upto` that must outlast a summary, as the model is part way through them.

    The pages of a long result fill the context, so reading one is what brings that summary on.
    """
    messages = (*history.items, *filter(None, history.substitutes.values()))
    texts = (message.tool_result.content for message in messages if message.tool_result)
    named = {int(found[1]) for text in texts if (found := re.search(_NEXT_PAGE, text))}
    results = ((at, whole_result(history, at)) for at in sorted(named) if at < upto)
    return pmap({at: result for at, result in results if result})
