"""What the model is told when a call has no ordinary result."""

from collections.abc import Iterable, Sequence

from attrs import evolve

from .messages import ToolCall, ToolResult
from .problem import kind_and_words

MAX_ATTACHMENT_BYTES = 5_250_000  # the smallest limit among providers
NO_OUTPUT = "(no output)"
OUTCOME_UNKNOWN = "This call has its outcome unknown"
NOBODY_APPROVES = "nobody here can approve it"
EARLIER_ATTEMPT = (
    "An earlier attempt at this call has its outcome unknown, and may have taken effect."
)
_QUOTED_CHARS = 500
_LISTED_CALLS = 100
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("min", 60_000), ("s", 1_000))


def error(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call.id, text, is_error=True)


def lost(call_id: str, text: str) -> ToolResult:
    """An error that does not say that the call had no effect."""
    return ToolResult(call_id, text, is_error=True, is_lost=True)


def outcome_unknown(call: ToolCall, cause: str) -> ToolResult:
    """Any lines of `cause` after the first are detail, such as a command's output."""
    reason, newline, detail = cause.partition("\n")
    return lost(
        call.id,
        f"{OUTCOME_UNKNOWN}, because {reason}. It may have taken effect. "
        f"Check, or ask the user, before you try it again.{newline}{detail}",
    )


def with_output(result: ToolResult, output: str) -> ToolResult:
    return evolve(result, content=f"{result.content}\nIts output so far:\n{output}")


def not_run(call: ToolCall, cause: str) -> ToolResult:
    return error(call, f"This call was not run, because {cause}.")


def script_stopped(call: ToolCall, cause: str) -> ToolResult:
    return error(call, f"The script was stopped, because {cause}. It is safe to run it again.")


def not_repeated(call: ToolCall) -> ToolResult:
    return error(
        call,
        "This call was not run: the same call has its outcome unknown, and may have taken "
        "effect. Check whether it did, or tell the user and ask.",
    )


def denied(call: ToolCall, reason: str) -> ToolResult:
    refusal = "This call was not run, because approval was denied"
    return error(call, f"{refusal}: {reason}" if reason else f"{refusal}.")


def under_way(call: ToolCall, awaits_approval: bool) -> ToolResult:
    status = "awaits a person's approval" if awaits_approval else "is under way"
    return ToolResult(
        call.id,
        f"This call {status} in the background. A notice will tell you how it ended. "
        "Do not make it again.",
    )


def already_under_way(call: ToolCall) -> ToolResult:
    return not_run(call, "the same call is under way, and a notice will tell you how it ended")


def after_edit(result: ToolResult, call: ToolCall) -> ToolResult:
    note = f"\n\nNote: whoever approved this call changed its arguments to {call.arguments_json}."
    return evolve(result, content=result.content + note)


def from_credit(result: ToolResult, age_ms: int, changed_to: ToolCall | None) -> ToolResult:
    how = f" Its arguments had been changed to {changed_to.arguments_json}." if changed_to else ""
    return evolve(result, content=f"{result.content}\n\nNote: {credit_note(age_ms)}.{how}")


def credit_note(age_ms: int) -> str:
    return (
        f"this call already ran {duration(max(age_ms, 0))} ago, so it was not run now, and gave "
        "its result from then. Calling it again will run it anew"
    )


def duration(ms: int) -> str:
    for unit, size in _UNITS:
        if ms >= size:
            return f"{ms / size:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{ms} ms"


def written(call: ToolCall) -> str:
    return f"{call.name}({shorten(call.arguments_json, 200)})"


def listed(calls: Sequence[tuple[ToolCall, str]]) -> str:
    """A line for each call, with a word on it. Of very many, the first and the last."""
    lines = [f"- {written(call)}: {word}" for call, word in calls]
    if (extra := len(lines) - _LISTED_CALLS) > 0:
        lines[_LISTED_CALLS // 2 : -_LISTED_CALLS // 2] = [f"- and {extra:,} more"]
    return "\n".join(lines)


def blocked(call: ToolCall, reason: str) -> ToolResult:
    return error(call, f"This call was not run, because it was blocked: {reason}")


def withheld(call_id: str, reason: str) -> ToolResult:
    return lost(call_id, f"The call was answered, but its result was blocked: {reason}")


def cannot_wait(call: ToolCall) -> ToolResult:
    return outcome_unknown(
        call, "its result was deferred, and only a conversation can wait for one"
    )


def not_a_result(call: ToolCall, value: object) -> ToolResult:
    return lost(call.id, f"{call.name} ran, but gave {type(value).__name__}, which is no result.")


def unknown_tool(call: ToolCall, tool_names: Iterable[str]) -> ToolResult:
    known = ", ".join(tool_names) or "none"
    return error(call, f"Unknown tool {shorten(call.name, 100)!r}. Available tools: {known}.")


def bad_arguments(call: ToolCall, cause: str) -> ToolResult:
    quoted = shorten(call.arguments_json, _QUOTED_CHARS)
    return error(call, f"The arguments are not a valid JSON object ({cause}): {quoted}")


def raised(call: ToolCall, exception: BaseException) -> ToolResult:
    return error(call, kind_and_words(exception))


def capped(result: ToolResult, call: ToolCall, limit: int) -> ToolResult:
    """Bound a tool's result, and tie it to its call, before it is stored or sent."""
    if len(result.content) <= limit and not result.attachments and result.call_id == call.id:
        return result
    kept = tuple(each for each in result.attachments if each.size <= MAX_ATTACHMENT_BYTES)
    note = "" if kept == result.attachments else "\n[An attachment over 5 MB was left out.]"
    content = shorten(result.content + note, limit)
    is_lost = result.is_lost or (content != result.content and not result.is_error)
    return evolve(result, call_id=call.id, content=content, attachments=kept, is_lost=is_lost)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters: the head and the tail, with the cut marked."""
    if len(text) <= limit:
        return text
    mark = f"\n[... truncated from {len(text):,} characters ...]\n"
    room = max(limit - len(mark), 0)
    return (text[: room - room // 2] + mark + text[len(text) - room // 2 :])[:limit]
