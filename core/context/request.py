"""The request that a state calls for, and the tools that it offers.

The loop answers two of those itself: one finds tools, and one reads a result that was cut.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import log
from typing import overload

from ..machine.state import Setup, State
from ..values import events as e
from ..values import results
from ..values.config import ToolSpec, size_of_tools
from ..values.exchange import Request
from ..values.frozen import NO_VALUES
from ..values.jsontext import CHARS_PER_TOKEN, dump, size_of, tokens_in
from ..values.messages import Message, ToolCall, ToolResult, said, unsigned, within_budget
from . import compaction
from .history import READ_RESULT, page, whole_result

_MOST_FOUND = 5


def _schema(required: str, **types: str) -> str:
    properties = {name: {"type": type} for name, type in types.items()}
    return dump({"type": "object", "properties": properties, "required": [required]})


SEARCH = ToolSpec(
    "search_tools",
    "Find more tools by words for what they do. Those that are found can then be called.",
    _schema("query", query="string"),
)
READ = ToolSpec(
    READ_RESULT,
    "Read a tool result that was cut or cleared, from the character `start`.",
    _schema("number", number="integer", start="integer"),
)


def offered(state: State) -> tuple[ToolSpec, ...]:
    setup, config = state.setup, state.setup.config
    if not (config.has_searchable_tools or setup.disabled_tools or setup.has_shortened_results):
        return config.tools
    found = (config.tool(name) for name in setup.found_tools)
    tools = [
        *(tool for tool in config.tools if not tool.searchable),
        *_own(state),
        *(tool for tool in found if tool and tool.searchable),
    ]
    return tuple(tool for tool in tools if tool.name not in setup.disabled_tools)


def _own(state: State) -> list[ToolSpec]:
    """An agent's tool of the same name comes first."""
    config = state.config
    wanted = {SEARCH: config.has_searchable_tools, READ: state.setup.has_shortened_results}
    return [tool for tool, is_wanted in wanted.items() if is_wanted and not config.tool(tool.name)]


def answer(state: State, call: ToolCall) -> tuple[e.Event, ...]:
    """Nothing, unless the call is to one of the loop's own tools."""
    if all(tool.name != call.name for tool in _own(state)):
        return ()
    return _search(state, call) if call.name == SEARCH.name else (_done(_read(state, call)),)


def _done(result: ToolResult) -> e.ToolFinished:
    return e.ToolFinished(result, "not_run")


def _read(state: State, call: ToolCall) -> ToolResult:
    number, start = (str(call.arguments.get(name) or 0) for name in ("number", "start"))
    if not all(re.fullmatch(r"\d{1,12}", each, re.ASCII) for each in (number, start)):
        return results.error(call, "Invalid arguments: `number` and `start` are whole numbers.")
    position = int(number)
    if (whole := whole_result(state.history, position)) is None:
        return results.error(call, f"There is no result {number}, or a summary has replaced it.")
    text, room = whole.content, compaction.threshold(state) * CHARS_PER_TOKEN // 4
    if int(start) and int(start) >= len(text):
        return results.error(call, f"Result {number} has only {len(text):,} characters.")
    chars = max(compaction.fitting(text, room), compaction.SMALLEST_PAGE)
    attachments = () if int(start) else whole.attachments
    return ToolResult(call.id, page(text, position, int(start), chars), attachments=attachments)


def _search(state: State, call: ToolCall) -> tuple[e.Event, ...]:
    query = call.arguments.get("query")
    if not isinstance(query, str) or not query.strip():
        return (_done(results.error(call, "Invalid arguments: give `query`, as text.")),)
    hidden = [tool for tool in state.config.tools if tool.searchable]
    found = _ranked([it for it in hidden if it.name not in state.setup.disabled_tools], query)
    if not found:
        return (_done(ToolResult(call.id, "No tool matches. Try other words.")),)
    lines = [f"- {tool.name}: {results.shorten(tool.description, 200)}" for tool in found]
    done = _done(ToolResult(call.id, "\n".join(["These tools can now be called:", *lines])))
    new = tuple(tool.name for tool in found if tool.name not in state.setup.found_tools)
    return (e.ToolsFound(new), done) if new else (done,)


def _ranked(tools: list[ToolSpec], query: str) -> list[ToolSpec]:
    """Those that it names, and the best matches. Rare words and those of a name count for more."""
    terms = set(re.findall(r"[\w-]+", query))
    named = [tool for tool in tools if tool.name in terms]
    if named and terms <= {tool.name for tool in named} | {"and", "or", "select"}:
        return named
    asked = _words(query)
    hits = [(asked & _words(tool.name), asked & _words(tool.description)) for tool in tools]
    uses = Counter(word for name, text in hits for word in name | text)
    scores = [
        sum(log(1 + len(tools) / uses[word]) * (1 + (word in name)) for word in sorted(name | text))
        for name, text in hits
    ]
    best = sorted(range(len(tools)), key=lambda at: -scores[at])[:_MOST_FOUND]
    return list(
        dict.fromkeys([*named, *(tools[at] for at in best if scores[at] > max(scores) / 2)])
    )


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", spaced)  # Han and kana one by one
    return {re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word) for word in words}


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
        without_images=bool(setup.without_images)
        and str(config.models[model]) in setup.without_images,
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
        for position, substitute in (
            sorted(history.substitutes.items(), reverse=True) if history.substitutes else ()
        ):
            if position >= start:
                messages[position - start : position - start + 1] = (
                    [substitute] if substitute else []
                )
        if self._has_summary:
            heading = _SUMMARY_OF_TURN if history.pinned else SUMMARY_HEADING
            messages[:0] = [*history.pinned, said("user", f"{heading}{history.summary}")]
        return within_budget(messages)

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
        is_as_said = not history.substitutes or history.length - 1 not in history.substitutes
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
    return None if (bare := unsigned(message)) is message else bare
