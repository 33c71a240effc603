"""The tools that a request offers, among them two that the loop answers itself."""

import re
from collections import Counter
from math import log

from ..machine.state import State
from ..values import events as e
from ..values import results
from ..values.config import ToolSpec
from ..values.jsontext import dump
from ..values.messages import ToolCall, ToolResult
from ..values.sizes import CHARS_PER_TOKEN
from . import compaction
from .shortening import READ_RESULT, page, whole_result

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
    setup, config = state.setup, state.config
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
    """The best matches. Rare words count for more, and so do those of a tool's name."""
    if named := [tool for tool in tools if tool.name == query.strip()]:
        return named
    asked = _words(query)
    hits = [(asked & _words(tool.name), asked & _words(tool.description)) for tool in tools]
    uses = Counter(word for name, text in hits for word in name | text)
    scores = [
        sum(log(1 + len(tools) / uses[word]) * (1 + (word in name)) for word in sorted(name | text))
        for name, text in hits
    ]
    best = sorted(range(len(tools)), key=lambda at: -scores[at])[:_MOST_FOUND]
    return [tools[at] for at in best if scores[at] > max(scores) / 2]


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", spaced)  # Han and kana one by one
    return {re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word) for word in words}
