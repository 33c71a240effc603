"""What follows a model's reply or its fault: the turn's end, another step, or a retry."""

import re

from ...context import compaction
from ...context.history import left_out
from ...context.request import offered
from ...values import commands as c
from ...values import events as e
from ...values.commands import CallModel
from ...values.config import Config
from ...values.exchange import Fault
from ...values.jsontext import dump, parse
from ...values.messages import ToolCall, ToolResult
from ...values.problem import Problem
from ..state import State, Step, Turn

MAX_COMPLAINTS = 2  # answers sent back for not being of the output type

_WRITTEN_CALL = r"(?s)\s*(?:<tool_call>|<function_call>|<\|python_tag\|>|\[TOOL_CALLS\]|<function=)"
_BARE_CALL = r'(?s)\s*\{\s*"name"\s*:\s*"[\w.-]+"\s*,\s*"(?:arguments|parameters)"\s*:\s*\{'
_USE_A_REAL_CALL = (
    "You wrote a tool call as text, so it was not run. Make it as a real tool call, or answer."
)
_STUCK = (
    "You have made the same call several times in a row, with the same result. "
    "Do something else, or answer."
)


def fail(turn: Turn, kind: str, message: str) -> c.Record:
    return c.Record((e.TurnEnded(turn.number, Problem(kind, message)),))


def after_answer(state: State, turn: Turn, text: str) -> c.Command:
    config, step = state.config, turn.step
    if step.blocked is not None:
        return fail(turn, "blocked", step.blocked)
    if step.stop == "truncated":
        return fail(turn, "truncated", "the reply was cut off at the model's token limit")
    if step.stop == "refused":
        return fail(turn, "refused", f"the model refused: {text}" if text else "the model refused")
    if step.empty_replies == 1 and config.max_retries and turn.steps < config.max_iterations:
        return c.Record((e.LeftOut("reply"),))
    if _is_written_call(state, text) and not _was_told(state, turn, _USE_A_REAL_CALL):
        return c.Record((e.Nudged(_USE_A_REAL_CALL),))
    if (config.output_schema is not None or config.validates_output) and not step.checked:
        return c.CheckAnswer(text)
    if step.complaint is None:
        return c.Record((e.TurnEnded(turn.number),))
    if turn.counters.complaints > MAX_COMPLAINTS:
        return fail(turn, "invalid_output", f"no answer was of the output type: {step.complaint}")
    return c.Record((e.Nudged(step.complaint),))


def _is_written_call(state: State, text: str) -> bool:
    """Whether the whole answer is a call in a chat template's own markup. It is never run."""
    wants_prose = state.config.output_schema is None  # or such JSON may be the very answer
    if not (re.match(_WRITTEN_CALL, text) or (wants_prose and re.match(_BARE_CALL, text))):
        return False
    return any(re.search(rf"\b{re.escape(tool.name)}\b", text) for tool in offered(state))


def _was_told(state: State, turn: Turn, text: str) -> bool:
    said = state.history.sent(turn.start, state.history.length)
    return any(message.source == "loop" and message.text == text for _, message in said)


def final_answer(state: State, turn: Turn) -> c.Record | None:
    """The first result of a final tool, if the latest step has one that is no error."""
    for call, result in _latest_step(state, turn):
        if (tool := state.config.tool(call.name)) and tool.final and not result.is_error:
            is_typed = state.config.output_schema is not None
            return c.Record((e.Answered(_as_json(result.content) if is_typed else result.content),))
    return None


def _as_json(result: str) -> str:
    """A result that is text is stored without quotes."""
    try:
        parse(result)
    except ValueError:
        return dump(result)
    return result


def stuck(state: State, turn: Turn, limit: int) -> c.Record | None:
    """Tell a model that has made `limit` equal calls with equal results. Once more, it fails."""
    repeats = turn.counters.repeats
    if repeats < limit or not (latest := _latest_step(state, turn)):
        return None
    if repeats - len(latest) >= limit:  # so it was told before this step
        return fail(turn, "max_iterations", "the model kept making the same call")
    return c.Record((e.Nudged(_STUCK),))


def _latest_step(state: State, turn: Turn) -> list[tuple[ToolCall, ToolResult]]:
    """The turn's latest calls with their results, unless something has been said since."""
    items = state.history.items
    found: list[ToolResult] = []
    for index in reversed(range(max(turn.start - state.history.evicted, 0), len(items))):
        if (result := items[index].tool_result) is None:
            return list(zip(items[index].tool_calls, reversed(found), strict=True))
        found.append(result)
    return []


# The one retry layer: when to try a model again, when to try the next, and when to wait.


FIRST_DELAY_MS = 500
LONGEST_DELAY_MS = 8_000
LONGEST_RETRY_AFTER_MS = 120_000  # asked to wait longer, we take the model to be unavailable
FIRST_OUTAGE_WAIT_MS = 2_000
LONGEST_OUTAGE_WAIT_MS = 60_000
SMALLEST_SUSPECT = 4_000  # tokens; no smaller request is taken to have overflowed

# What a provider may have meant by a refusal, and so what is worth leaving out, in this order.
_SUSPECTS: dict[str | None, tuple[e.Omission, ...]] = {
    "attachment": ("tool_attachments", "attachments"),
    "reasoning": ("reasoning",),
    "request": ("attachments", "reasoning"),
}


def try_without(state: State, fault: Fault) -> c.Record | None:
    """Call the same model again, without a part of the request that it may have refused."""
    for what in _SUSPECTS.get(fault.about, ()):
        if left_out(state.history, what, fault):
            return c.Record((e.LeftOut(what),))
    return None


def after_fault(state: State, turn: Turn, fault: Fault) -> c.Command:
    step = turn.step
    if fault.nature == "mistake":
        return c.Record((e.Nudged(f"Your tool call was refused: {fault.problem.message}"),))
    if retry := next_attempt(state.config, step, fault):
        return retry
    if _may_have_overflowed(state, turn, fault):
        return c.Record((e.LeftOut("history"),))
    if postponed := _postponed(state, step):
        return c.Record((postponed,))
    first = step.trial.fault if step.trial and fault.nature != "transient" else fault
    return c.Record((e.TurnEnded(turn.number, first.problem),))


def _may_have_overflowed(state: State, turn: Turn, fault: Fault) -> bool:
    """No list of phrases knows every server's words for it. But this request only grew.

    One that grew from a refused request counts too, or a long first message would fail every turn.
    """
    history, spec = state.history, state.config.compaction
    if fault.about != "request" or spec is None or turn.counters.overflow_suspected:
        return False
    has_grown = history.has_been_accepted or history.accepted < turn.start
    is_long = has_grown and history.tokens > SMALLEST_SUSPECT
    return is_long and compaction.after_overflow(state, turn, spec) is not None


def _postponed(state: State, step: Step) -> e.TurnPostponed | None:
    """The last attempt is made as the time for waiting runs out."""
    if (outage := step.outage) is None or outage.fault is None:
        return None
    if state.at >= (limit := outage.since + outage.retry_for_ms):
        return None
    ceiling = min(FIRST_OUTAGE_WAIT_MS << min(outage.waits, 10), LONGEST_OUTAGE_WAIT_MS)
    asked = outage.fault.retry_after_ms or 0
    if len(state.config.models) > 1:  # it does not speak for the others
        asked = min(asked, LONGEST_OUTAGE_WAIT_MS)
    wait = max(_jittered(ceiling, step), asked)
    return e.TurnPostponed(min(state.at + wait, limit), outage.fault.problem)


def next_attempt(config: Config, step: Step, fault: Fault) -> CallModel | None:
    """A turn that has fallen back stays with its new model; the next turn starts at the first."""
    can_wait = (fault.retry_after_ms or 0) <= LONGEST_RETRY_AFTER_MS
    if fault.nature == "transient" and can_wait and step.failures <= config.max_retries:
        asked = fault.retry_after_ms
        return CallModel(step.model, _backoff_ms(step) if asked is None else asked)
    if step.model + 1 < len(config.models):
        return CallModel(step.model + 1)
    return None


def _backoff_ms(step: Step) -> int:
    return _jittered(min(FIRST_DELAY_MS << (step.failures - 1), LONGEST_DELAY_MS), step)


def _jittered(ceiling: int, step: Step) -> int:
    return round(ceiling * (1 - step.jitter / 4))
