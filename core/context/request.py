"""The request that a state calls for."""

from collections.abc import Iterator, Sequence
from typing import overload

from ..machine.state import Setup, State
from ..values.config import size_of_tools
from ..values.exchange import Request
from ..values.json_object import NO_VALUES
from ..values.messages import Message, Opaque, said
from ..values.sizes import size_of, tokens_in
from .own_tools import offered

SUMMARY_HEADING = "This is a summary of the conversation so far:\n\n"
_SUMMARY_OF_TURN = (
    "This is a summary of the conversation so far, with your work on the request above:\n\n"
)
_STATE = "The current state of this conversation, as JSON data:\n"
SCHEMA_IN_WORDS = "Give your final answer as JSON and nothing else, valid under this JSON Schema:\n"


def build_request(state: State, model: int = 0, *, stream: bool = False) -> Request:
    """What the model at this index of the config is to be sent now."""
    setup, tools = state.setup, offered(state)
    config, shared = setup.config, _shared_values(setup)
    system = _system_prompt(setup, shared)
    tools_size = config.tools_size if tools is config.tools else size_of_tools(tools)
    return Request(
        config.models[model],
        system,
        tools,
        Window(state),
        stream,
        tokens_in(state.history.size + size_of(system) + tools_size),
        volatile_system=shared,
        has_called=state.turn is not None and len(state.turn.made) > 0,
        output_schema=config.output_schema if config.native_output else None,
    )


def system_prompt(state: State) -> str:
    return _system_prompt(state.setup, _shared_values(state.setup))


def _system_prompt(setup: Setup, shared_values: str) -> str:
    schema = None if setup.config.native_output else setup.config.output_schema
    output = "" if schema is None else SCHEMA_IN_WORDS + schema
    # The values are last, as they change most often.
    return "\n\n".join(filter(None, (instructions(setup), output, shared_values)))


def instructions(setup: Setup) -> str:
    if setup.instructions and setup.config.instructions:
        return f"{setup.instructions}\n\n{setup.config.instructions}"
    return setup.instructions or setup.config.instructions or setup.imported_system


def _shared_values(setup: Setup) -> str:
    values = setup.values
    is_shared = values is not NO_VALUES and setup.config.share_state and values.text != "{}"
    return _STATE + values.text if is_shared else ""


def window_start(state: State) -> int:
    """The position of the first message that is sent. A mode never cuts the current turn."""
    history, mode = state.history, state.setup.history_mode
    if mode.mode == "full":
        return history.evicted
    turn_start = history.length if state.turn is None else max(state.turn.start, history.evicted)
    if mode.mode == "none":
        return turn_start
    start = max(min(turn_start, history.length - mode.limit), history.evicted)
    while start < turn_start and state.history.items[start - history.evicted].role == "tool_result":
        start += 1  # its call is outside the window
    return start


class Window(Sequence[Message]):
    """The messages of a request. It costs nothing until it is read, however long the history."""

    __slots__ = ("_has_summary", "_history", "_listed", "_signed_from", "_start")

    def __init__(self, state: State) -> None:
        self._history = history = state.history
        self._start = start = window_start(state)
        # A window that has moved is an edited prefix too.
        is_in_place = start == history.prefix.window
        self._signed_from = history.prefix.signed_from if is_in_place else history.length
        self._has_summary = bool(start) and start == history.evicted and _reaches_back(state)
        self._listed: list[Message] | None = None

    @property
    def _all(self) -> list[Message]:
        if self._listed is None:
            self._listed = self._list()
        return self._listed

    def _list(self) -> list[Message]:
        history, start = self._history, self._start
        messages = list(history.items[start - history.evicted :])
        for index in range(self._signed_from - start):
            messages[index] = messages[index].derive("unsigned", _unsigned) or messages[index]
        for position, substitute in sorted(history.substitutes.items(), reverse=True):
            if position >= start:
                messages[position - start : position - start + 1] = (
                    [substitute] if substitute else []
                )
        if self._has_summary:
            heading = _SUMMARY_OF_TURN if history.pinned else SUMMARY_HEADING
            messages[:0] = [*history.pinned, said("user", f"{heading}{history.summary}")]
        return messages

    @property
    def _is_plain(self) -> bool:
        return not self._history.substitutes and not self._has_summary

    def __len__(self) -> int:
        return self._history.length - self._start if self._is_plain else len(self._all)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._all)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | Sequence[Message]:
        history = self._history
        is_as_said = history.length - 1 not in history.substitutes
        if index == -1 and is_as_said and history.length > max(self._signed_from, self._start):
            return history.items[-1]  # what a scripted model mostly reads
        return self._all[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._all == list(other)

    def __repr__(self) -> str:
        return repr(self._all)


def _reaches_back(state: State) -> bool:
    """The mode `none` has no summary, unless one stands for a part of the current turn."""
    is_cut = state.turn is not None and state.turn.start < state.history.evicted
    return is_cut or state.setup.history_mode.mode != "none"


def _unsigned(message: Message) -> Message | None:
    """The message without its signed thinking; None if it has none."""
    parts = tuple(part for part in message.parts if not (isinstance(part, Opaque) and part.bound))
    return None if len(parts) == len(message.parts) else Message(message.role, parts)
