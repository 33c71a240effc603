"""The request that a state calls for, and the event that its response becomes."""

from collections.abc import Iterator, Sequence
from typing import overload

from attrs import evolve

from ..machine.state import State
from ..values.exchange import Request, Response
from ..values.messages import Message, Opaque, Text, from_tool, said
from .pairing import unique_call_ids
from .timeline import CHARS_PER_TOKEN

_SUMMARY = "This is a summary of the conversation so far:\n\n"
_STATE = "The current state of this conversation, as JSON data:\n"
_OUTPUT = "Give your final answer as JSON and nothing else, valid under this JSON Schema:\n"
_WITHDRAWN_RESULT = "The call was answered, but the provider would not take its result."


def build_request(state: State, model: int = 0, *, stream: bool = False) -> Request:
    config = state.config
    system = system_prompt(state)
    estimate = state.timeline.token_estimate + len(system) // CHARS_PER_TOKEN
    is_shared = config.share_state and state.values != "{}"
    return Request(
        config.models[model],
        system,
        config.tools,
        Window(state),
        stream,
        estimate,
        volatile_system=_STATE + state.values if is_shared else "",
        has_called=state.turn is not None and len(state.turn.made) > 0,
    )


def system_prompt(state: State) -> str:
    config = state.config
    system = config.instructions or state.imported_system
    if config.output_schema is not None:
        system = _joined(system, _OUTPUT + config.output_schema)
    if config.share_state and state.values != "{}":
        system = _joined(system, _STATE + state.values)  # last, as it changes most often
    return system


def _joined(first: str, second: str) -> str:
    return f"{first}\n\n{second}" if first else second


def window_start(state: State) -> int:
    """The position of the first message that is sent. The current turn is always whole."""
    evicted, history_mode = len(state.archive), state.history_mode
    if history_mode.mode == "full":
        return evicted
    turn_start = state.length if state.turn is None else max(state.turn.start, evicted)
    if history_mode.mode == "none":
        return turn_start
    start = max(min(turn_start, state.length - history_mode.limit), evicted)
    while start < turn_start and state.timeline.items[start - evicted].role == "tool_result":
        start += 1  # its call is outside the window
    return start


class Window(Sequence[Message]):
    """The messages of a request. It costs nothing until it is read, however long the history."""

    __slots__ = ("_first", "_items", "_listed", "_signed", "_start", "_summary", "_withdrawn")

    def __init__(self, state: State) -> None:
        self._start = start = window_start(state)
        self._items, self._first = state.timeline.items, start - len(state.archive)
        # A window that has moved is an edited prefix too.
        self._signed = (state.signed_from if start == state.window else state.length) - start
        reaches_summary = self._first == 0 and state.history_mode.mode != "none"
        self._summary = state.timeline.summary if reaches_summary else None
        self._withdrawn = state.withdrawn
        self._listed: list[Message] | None = None

    @property
    def _all(self) -> list[Message]:
        if self._listed is None:
            self._listed = self._list()
        return self._listed

    def _list(self) -> list[Message]:
        messages = list(self._items[self._first :])
        for index in range(self._signed):
            messages[index] = messages[index].derive("unsigned", _unsigned) or messages[index]
        for position in sorted(self._withdrawn, reverse=True):
            if (index := position - self._start) >= 0:
                messages[index : index + 1] = _in_place_of(messages[index])
        if self._summary:
            messages.insert(0, said("user", _SUMMARY + self._summary))
        return messages

    @property
    def _is_plain(self) -> bool:
        return not self._withdrawn and not self._summary

    def __len__(self) -> int:
        return len(self._items) - self._first if self._is_plain else len(self._all)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._all)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | Sequence[Message]:
        if index == -1 and self._is_plain and len(self) > max(self._signed, 0):
            return self._items[-1]  # what a scripted model mostly reads
        return self._all[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._all == list(other)

    def __repr__(self) -> str:
        return repr(self._all)


def _unsigned(message: Message) -> Message | None:
    """The message without its signed thinking; None if it has none."""
    parts = tuple(part for part in message.parts if not (isinstance(part, Opaque) and part.bound))
    return None if len(parts) == len(message.parts) else Message(message.role, parts)


def _in_place_of(withdrawn: Message) -> list[Message]:
    """Calls and results stay, so that the model knows what has already been done."""
    if result := withdrawn.tool_result:
        return [from_tool(evolve(result, content=_WITHDRAWN_RESULT, attachments=()))]
    return [withdrawn] if withdrawn.role == "tool_call" else []


def admit(state: State, response: Response) -> Message:
    """Clean a reply on its way into the log."""
    message = response.message
    if response.stop in ("truncated", "refused"):
        # A call that was cut short is never run, repaired or stored. Nor is half a thought.
        texts = (Text(part.text) for part in message.parts if isinstance(part, Text))
        return Message("assistant", tuple(texts))
    return unique_call_ids(message, state.call_ids)
