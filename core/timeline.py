"""`Timeline`: a history for use by itself. A conversation offers one, and runs on `History`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from attrs import field, frozen
from pyrsistent import pmap
from pyrsistent.typing import PMap

from .context.rows import is_malformed, read_row, replay_item
from .values.frozen import EMPTY, Vector, copy_with
from .values.jsontext import clean, tokens_in
from .values.messages import Message, ToolCall, ToolResult, Transfer, from_tool, said

T = TypeVar("T")


@frozen(slots=False)
class SubagentContext:
    """What a subagent is given to work from."""

    task: Any
    instructions: str
    summary: str | None
    recent_items: tuple[Message, ...]
    memory_facts: tuple[Any, ...]
    knowledge_base_context: str | None


def _checked(expected: type[T], value: T) -> T:
    if not isinstance(value, expected):
        raise TypeError(f"expected {expected.__name__}, not {type(value).__name__}")
    return value


def _at_start(names: Iterable[str]) -> PMap[str, int]:
    return pmap(dict.fromkeys([names] if isinstance(names, str) else names, 0))


@frozen(kw_only=True, slots=False)
class Timeline:
    """An immutable history. Each changing operation returns a new timeline.

    Name the `checkpoints` up front if a summary must wait for a consumer that has not read yet.
    """

    _checkpoints: PMap[str, int] = field(default=(), converter=_at_start, repr=False)
    _items: Vector[Message] = field(init=False, default=EMPTY)
    _summary: str | None = field(init=False, default=None)
    # None in a conversation, which has an estimate of its own and seldom needs this one.
    _chars: int | None = field(init=False, default=0, repr=False, eq=False)
    # The id and position of each pending reservation, oldest first.
    _reserved: tuple[tuple[str, int], ...] = field(init=False, default=(), repr=False)
    _dropped: int = field(init=False, default=0, repr=False)  # items evicted or cleared
    # Positions that were loaded from a store, and so are handed to no consumer.
    _persisted: tuple[range, ...] = field(init=False, default=(), repr=False)

    @property
    def items(self) -> Sequence[Message]:
        return self._items

    @property
    def summary(self) -> str | None:
        return self._summary

    @property
    def token_estimate(self) -> int:
        """A quarter of the characters in all items and the summary, rounded up."""
        chars = _chars_in(self._items) if self._chars is None else self._chars
        return tokens_in(chars + len(self._summary or ""))

    def add_user_message(self, content: str) -> "Timeline":
        return self.append(said("user", _checked(str, content)))

    def add_assistant_message(self, content: str) -> "Timeline":
        return self.append(said("assistant", _checked(str, content)))

    def add_tool_call(self, call: ToolCall) -> "Timeline":
        return self.append(Message("tool_call", (_checked(ToolCall, call),)))

    def add_tool_result(self, result: ToolResult) -> "Timeline":
        return self.append(from_tool(_checked(ToolResult, result)))

    def add_agent_transfer(self, from_agent: str, to_agent: str) -> "Timeline":
        transfer = Transfer(_checked(str, from_agent), _checked(str, to_agent))
        return self.append(Message("transfer", (transfer,)))

    def append(self, *messages: Message) -> "Timeline":
        return copy_with(
            self, _items=self._items.extend(messages), _chars=self._recounted(messages, ())
        )

    def load_items(
        self, items: Iterable[Message | Mapping[str, Any]], *, already_persisted: bool = True
    ) -> "Timeline":
        """Append messages or plain rows. If `already_persisted`, no consumer is given them."""
        loaded = self.append(*(row if isinstance(row, Message) else read_row(row) for row in items))
        spans, start = self._persisted, len(self._items)
        if not already_persisted or len(loaded._items) == start:
            return loaded
        if spans and spans[-1].stop == start:  # loading page by page makes one span
            spans, start = spans[:-1], spans[-1].start
        return copy_with(loaded, _persisted=(*spans, range(start, len(loaded._items))))

    def clear(self) -> tuple["Timeline", int]:
        """Drop every item and reservation, keep the summary, and count the items dropped."""
        empty = Timeline(checkpoints=self._checkpoints)
        kept = copy_with(empty, _summary=self._summary, _dropped=self._dropped + len(self._items))
        return kept, len(self._items)

    @property
    def has_pending_user_messages(self) -> bool:
        return bool(self._reserved)

    def pending_user_message_ids(self) -> list[str]:
        return [id for id, _ in self._reserved]

    def reserve_user_message(self, provisional_content: str) -> tuple["Timeline", str]:
        """Hold a place for a message whose transcript is still to come, and give its id."""
        # Numbered among all items ever held, so no item, loaded or gone, has had this id.
        id = f"reservation-{self._dropped + len(self._items) + 1}"
        reserved = (*self._reserved, (id, len(self._items)))
        timeline = self.add_user_message(provisional_content)
        return copy_with(timeline, _reserved=reserved), id

    def seal_user_message(
        self, id: str, final_content: str | None = None
    ) -> tuple["Timeline", bool]:
        """Settle a reservation; blank text keeps the provisional. False if `id` is not pending."""
        position = dict(self._reserved).get(id)
        if position is None:
            return self, False
        old = self._items[position]
        final = _checked(str, final_content or "")
        new = said("user", final) if final.strip() else old
        sealed = copy_with(
            self,
            _items=self._items.set(position, new),
            _chars=self._recounted([new], [old]),
            _reserved=tuple(each for each in self._reserved if each[0] != id),
        )
        return sealed, True

    def get_items_since_checkpoint(self, name: str = "default") -> list[Message]:
        """The items that this consumer has yet to handle, up to the first pending reservation."""
        return [self._items[position] for position in self._unhandled(name)]

    def mark_checkpoint(self, name: str = "default", *, count: int | None = None) -> "Timeline":
        """Advance a consumer past the first `count` of its unhandled items, or past them all."""
        if count is not None and count < 0:
            raise ValueError("count must not be negative")
        position = self._checkpoints.get(name, 0)
        for handled in islice(self._unhandled(name), count):
            position = handled + 1
        return copy_with(self, _checkpoints=self._checkpoints.set(name, position))

    def set_summary(self, summary: str) -> "Timeline":
        """Store a summary, and evict the items that every consumer has handled."""
        if not _checked(str, summary).strip():
            raise ValueError("an empty summary cannot stand for the items that it would evict")
        names = self._checkpoints or ["default"]
        cut = min(next(self._unhandled(name), self._barrier) for name in names)
        return copy_with(
            self,
            _summary=clean(summary),
            _items=self._items[cut:],
            _dropped=self._dropped + cut,
            _chars=self._recounted((), self._items[:cut]),
            _checkpoints=pmap({name: max(at - cut, 0) for name, at in self._checkpoints.items()}),
            _reserved=tuple((id, position - cut) for id, position in self._reserved),
            _persisted=tuple(
                range(span.start - cut, span.stop - cut)
                for span in self._persisted
                if span.stop > cut
            ),
        )

    def get_subagent_context(
        self,
        task: Any,
        agent_instructions: str,
        memory_facts: Iterable[Any] = (),
        recent_turn_count: int = 10,
        knowledge_base_context: str | None = None,
    ) -> SubagentContext:
        if recent_turn_count < 0:
            raise ValueError("recent_turn_count must not be negative")
        recent = tuple(self._items[max(len(self._items) - recent_turn_count, 0) :])
        facts = (memory_facts,) if isinstance(memory_facts, str) else tuple(memory_facts)
        return SubagentContext(
            task, agent_instructions, self._summary, recent, facts, knowledge_base_context
        )

    def to_replay_content(
        self, *, log: Callable[[str], object] | None = None
    ) -> list[dict[str, Any]]:
        """The summary and the items, less media, as data. A malformed row is dropped and logged."""
        content = [{"type": "summary", "text": self._summary}] if self._summary else []
        tool_names: dict[str, str] = {}
        for position, message in enumerate(self._items):
            if not is_malformed(message):
                tool_names.update((call.id, call.name) for call in message.tool_calls)
                items = (replay_item(message.role, part, tool_names) for part in message.parts)
                content.extend(filter(None, items))
            elif log is not None:
                log(f"dropped a malformed {message.role} row at position {position}")
        return content

    def _recounted(self, added: Iterable[Message], removed: Iterable[Message]) -> int | None:
        return None if self._chars is None else self._chars + _chars_in(added) - _chars_in(removed)

    @property
    def _barrier(self) -> int:
        return self._reserved[0][1] if self._reserved else len(self._items)

    def _unhandled(self, name: str) -> Iterator[int]:
        position, barrier = self._checkpoints.get(name, 0), self._barrier
        for span in self._persisted:
            yield from range(position, min(span.start, barrier))
            position = max(position, span.stop)
        yield from range(position, barrier)


def _chars_in(messages: Iterable[Message]) -> int:
    return sum(len(message.content) for message in messages)


def timeline_of(items: Vector[Message], summary: str | None) -> Timeline:
    """The timeline of a conversation."""
    return copy_with(_BLANK, _items=items, _summary=summary, _chars=None)


_BLANK = Timeline()
