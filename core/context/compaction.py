"""When the context is too long, and what is done about it.

In order: clear old tool results, summarise what came before, and cut results that cannot fit.
Each waits until it would free a good part of the context, as each costs the provider's cache.
"""

from bisect import bisect_right
from collections.abc import Iterator

from attrs import evolve

from ..machine.state import State, Turn
from ..values import commands as c
from ..values.config import CompactionSpec
from ..values.events import ResultsShortened
from ..values.jsontext import CHARS_PER_TOKEN, size_of
from ..values.messages import ToolResult
from ..values.results import shorten
from .history import History, shortened, size_of_message
from .prompts import SMALLEST_CHUNK, Digest, transcript

# Without a `Compaction`. Its `max_tokens` sizes what the summariser is given at a time.
ON_OVERFLOW = CompactionSpec(50_000, keep_recent=2, within_turn=True, only_on_overflow=True)

WINDOW_SHARE = 0.7  # of a window that an overflow has shown; the rest is for the next step
SMALLEST_WINDOW = 2_000  # tokens; an overflow below this tells nothing about the window
SMALLEST_PAGE = 2_000  # characters
_SHORTEST_CUT = 200  # characters, for each of many results
_STEPS_AFTER_FAILURE = 10  # before the threshold asks for another summary


def threshold(state: State) -> int:
    """In tokens."""
    spec, window = state.config.compaction or ON_OVERFLOW, state.jobs.window_tokens
    if window is not None and window >= SMALLEST_WINDOW:
        return min(spec.max_tokens, int(window * WINDOW_SHARE))
    return spec.max_tokens


def next_for(state: State, turn: Turn) -> c.Summarize | c.Record | None:
    """What should be done to the context before the model is called, if anything."""
    if state.jobs.compact_upto:
        return c.Summarize(state.jobs.compact_upto)
    spec, history = state.setup.config.compaction, state.history
    if spec is None:
        return None
    if turn.step.fault is not None and turn.step.fault.nature == "overflow":
        return after_overflow(state, turn, spec)
    if spec.only_on_overflow or history.tokens <= threshold(state):
        return None
    room = _room(state)
    if not _sends_all(state) and _size(history, turn.start) <= room / 2:
        return None  # the mode keeps earlier turns in bounds
    if clearing := _clear(history, spec, worth=room // 4):
        return clearing
    if upto := _cut_at_threshold(state, turn, spec, room):
        return c.Summarize(upto)
    is_too_long = _size_of_latest_results(history) > room
    return _cut_results(history, room // 2) if is_too_long else None


def _sends_all(state: State) -> bool:
    return state.setup.history_mode.mode == "full"


def _room(state: State) -> int:
    """The size that fits under the threshold, which has been passed.

    The provider may count more than we do: for the tools, say, or for text that is dense in tokens.
    """
    history, limit = state.history, threshold(state)
    most = limit * CHARS_PER_TOKEN
    return max(min(history.size * limit // history.tokens, most), most // 4)


def after_overflow(state: State, turn: Turn, spec: CompactionSpec) -> c.Summarize | c.Record | None:
    """There may be only one more try, so leave nothing but what the model has yet to see."""
    history = state.history
    if clearing := _clear(history, spec, worth=history.size // 4):
        return clearing
    upto = next(_between_steps(history, turn), 0)
    if not upto and state.setup.history_mode.mode != "none":
        upto = cut(state, keep_recent=0)
    if upto and not turn.step.overflow_handled:
        return c.Summarize(upto)
    room = min(threshold(state) * CHARS_PER_TOKEN, _size_of_latest_results(history))
    return _cut_results(history, room // 2)


def _cut_at_threshold(state: State, turn: Turn, spec: CompactionSpec, room: int) -> int:
    history, counters = state.history, turn.counters
    is_first = _sends_all(state) and not counters.summary_tried
    before_turn = cut(state, spec.keep_recent) if is_first else 0
    failed_at = counters.summary_failed_at
    is_resting = failed_at is not None and turn.steps < failed_at + _STEPS_AFTER_FAILURE
    if is_resting or (before_turn and _size(history, before_turn) < room):
        return before_turn
    upto = 0
    for position in _between_steps(history, turn):  # keep what was asked for, if it fits
        if upto and (
            history.length - upto >= spec.keep_recent or _size(history, position) > room / 2
        ):
            break
        upto = position
    sent = history.sent(0 if _sends_all(state) else turn.start, upto)
    steps = (message for _, message in sent if message.role != "user")
    return upto if upto and sum(map(size_of_message, steps)) >= room / 4 else before_turn


def cut(state: State, keep_recent: int) -> int:
    """The latest start of a turn that leaves `keep_recent` messages; 0 if that evicts nothing."""
    history, last = state.history, state.last_turn
    if keep_recent == 0 and state.turn is None and not (last and last.can_reopen):
        position = history.length
    else:
        count = bisect_right(history.turn_starts, history.length - keep_recent)
        position = history.turn_starts[count - 1] if count else 0
    return position if position > history.evicted else 0


def _between_steps(history: History, turn: Turn) -> Iterator[int]:
    """Where a step of this turn begins that follows another, from the latest."""
    items, first = history.items, max(turn.start - history.evicted, 0)
    for index in range(len(items) - 1, first, -1):
        if items[index].role == "tool_call":
            while index > first and items[index - 1].role not in ("tool_result", "tool_call"):
                index -= 1
            if index > first:
                yield history.evicted + index


def _size(history: History, start: int) -> int:
    return sum(size_of_message(message) for _, message in history.sent(start, history.length))


def _results_back(history: History) -> Iterator[int]:
    items = history.items
    indexes = range(len(items) - 1, -1, -1)
    return (history.evicted + index for index in indexes if items[index].role == "tool_result")


def _clear(history: History, spec: CompactionSpec, worth: int) -> c.Record | None:
    if spec.keep_tool_results is None:
        return None
    older = list(_results_back(history))[spec.keep_tool_results :]
    # A result that the model has yet to see is never cleared.
    event = ResultsShortened(history.evicted, min(older[0] + 1 if older else 0, history.accepted))
    freed = history.size - history.substitute(shortened(history, event)).size
    return c.Record((event,)) if freed > 0 and freed >= worth else None


def _latest_results(history: History) -> list[str]:
    """Those that no provider has taken yet."""
    unseen = (message.tool_result for _, message in history.sent(history.accepted, history.length))
    return [result.content for result in unseen if result]


def _size_of_latest_results(history: History) -> int:
    return sum(map(size_of, _latest_results(history)))


def _cut_results(history: History, room: int) -> c.Record | None:
    if not (texts := _latest_results(history)):
        return None
    chars = max(_share(texts, fitting("".join(texts), room)), _SHORTEST_CUT)
    event = ResultsShortened(history.accepted, history.length, chars)
    return c.Record((event,)) if shortened(history, event) else None


def _share(texts: list[str], chars: int) -> int:
    """How long each may be, if they are to have `chars` in all. Short ones leave their share."""
    lengths = sorted(map(len, texts), reverse=True)
    while len(lengths) > 1 and lengths[-1] * len(lengths) < chars:
        chars -= lengths.pop()
    return max(chars // len(lengths), SMALLEST_PAGE // len(lengths))


def for_notice(state: State, result: ToolResult) -> ToolResult:
    """A background call's result comes in a message, and that cannot be cut later."""
    spec = state.config.compaction
    if spec is None or (spec.only_on_overflow and state.jobs.window_tokens is None):
        return result
    chars = max(fitting(result.content, threshold(state) * CHARS_PER_TOKEN // 2), SMALLEST_PAGE)
    return evolve(result, content=shorten(result.content, chars))


def fitting(text: str, room: int) -> int:
    """How many characters of a text like this one have the size `room`."""
    return room * len(text) // size_of(text) if text else room


def to_summarize(state: State, upto: int) -> Digest:
    """The history before `upto`, to be offered to the summariser a threshold's worth at a time."""
    history, turn = state.history, state.turn
    start, pinned, earlier = 0, history.pinned, history.summary
    if state.setup.history_mode.mode == "none" and turn and history.evicted <= turn.start < upto:
        start, pinned, earlier = turn.start, (), None  # it is sent, and earlier turns must not be
    sent = (message for at, message in history.sent(start, upto) if at not in history.withdrawn)
    text = transcript([*pinned, *sent])
    size = max(fitting(text, threshold(state) * CHARS_PER_TOKEN), 20 * SMALLEST_CHUNK)
    if turn is None or not turn.counters.overflow_suspected:
        return Digest(text, size, earlier)
    accepted = history.size - _size(history, history.accepted)
    return Digest(text, size, earlier, max(fitting(text, accepted // 2), 20 * SMALLEST_CHUNK))
