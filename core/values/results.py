"""What the model is told when a call has no ordinary result."""

from collections.abc import Iterable

from attrs import evolve

from .messages import ToolCall, ToolResult

MAX_ATTACHMENT_BYTES = 5_250_000  # the smallest limit among providers
NO_OUTPUT = "(no output)"
OUTCOME_UNKNOWN = "This call has its outcome unknown"
NOBODY_APPROVES = "nobody here can approve it"
EARLIER_ATTEMPT = (
    "An earlier attempt at this call has its outcome unknown, and may have taken effect."
)
_QUOTED_CHARS = 500


def error(call: ToolCall, text: str) -> ToolResult:
    return ToolResult(call.id, text, is_error=True)


def outcome_unknown(call: ToolCall, cause: str) -> ToolResult:
    """Any lines of `cause` after the first are detail, such as a command's output."""
    reason, newline, detail = cause.partition("\n")
    return error(
        call,
        f"{OUTCOME_UNKNOWN}, because {reason}. It may have taken effect. "
        f"Check, or ask the user, before you try it again.{newline}{detail}",
    )


def with_output(result: ToolResult, output: str) -> ToolResult:
    return evolve(result, content=f"{result.content}\nIts output so far:\n{output}")


def not_run(call: ToolCall, cause: str) -> ToolResult:
    return error(call, f"This call was not run, because {cause}.")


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


def blocked(call: ToolCall, reason: str) -> ToolResult:
    return error(call, f"This call was not run, because it was blocked: {reason}")


def withheld(call_id: str, reason: str) -> ToolResult:
    return ToolResult(call_id, f"The call was answered, but its result was blocked: {reason}", True)


def cannot_wait(call: ToolCall) -> ToolResult:
    return outcome_unknown(
        call, "its result was deferred, and only a conversation can wait for one"
    )


def not_a_result(call: ToolCall, value: object) -> ToolResult:
    return error(call, f"{call.name} ran, but gave {type(value).__name__}, which is no result.")


def unknown_tool(call: ToolCall, tool_names: Iterable[str]) -> ToolResult:
    known = ", ".join(tool_names) or "none"
    return error(call, f"Unknown tool {shorten(call.name, 100)!r}. Available tools: {known}.")


def bad_arguments(call: ToolCall, cause: str) -> ToolResult:
    quoted = shorten(call.arguments_json, _QUOTED_CHARS)
    return error(call, f"The arguments are not a valid JSON object ({cause}): {quoted}")


def raised(call: ToolCall, exception: BaseException) -> ToolResult:
    return error(call, f"{type(exception).__name__}: {exception}")


def capped(result: ToolResult, call: ToolCall, limit: int) -> ToolResult:
    """Bound a tool's result, and tie it to its call, before it is stored or sent."""
    if len(result.content) <= limit and not result.attachments and result.call_id == call.id:
        return result
    kept = tuple(each for each in result.attachments if each.size <= MAX_ATTACHMENT_BYTES)
    note = "" if kept == result.attachments else "\n[An attachment over 5 MB was left out.]"
    content = shorten(result.content + note, limit)
    return ToolResult(call.id, content, result.is_error, attachments=kept)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters: the head and the tail, with the cut marked."""
    if len(text) <= limit:
        return text
    mark = f"\n[... truncated from {len(text):,} characters ...]\n"
    room = max(limit - len(mark), 0)
    return (text[: room - room // 2] + mark + text[len(text) - room // 2 :])[:limit]
