"""What a reply amounts to, given why it stopped.

Gateways pass on each other's stop reasons, so one table serves every format.
"""

import re
from collections.abc import Callable
from functools import wraps

from attrs import evolve

from turnfold.core.values.exchange import Fault, Response, StopReason
from turnfold.core.values.messages import Message
from turnfold.core.values.problem import Problem

from .faults import interrupted, invalid_response
from .shapes import Json, preview, word
from .thoughts import without_thoughts
from .usage import counts_in, read_usage, reasoning_tokens

_REASONS: dict[StopReason, tuple[str, ...]] = {
    "complete": (
        *("", "null", "none", "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token"),
        *("complete", "completed", "done", "finished"),
        *("tool_use", "tool_call", "tool_calls", "function_call", "function_calls"),
    ),
    "truncated": (
        *("length", "model_length", "max_tokens", "max_output_tokens", "incomplete"),
        *("model_context_window_exceeded", "continuation"),
    ),
    "refused": (
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
        *("safety", "image_safety", "recitation", "blocklist", "prohibited_content", "spii"),
        *("image_prohibited_content", "image_recitation", "model_armor", "language"),
    ),
    "paused": ("pause_turn", "compaction"),
}
_STOPS = {reason: stop for stop, reasons in _REASONS.items() for reason in reasons}
_BROKEN_OFF = (
    *("error", "network_error", "insufficient_system_resource", "abort", "timeout"),
    *("server_timeout", "schema_enforcement_failed"),
    *("malformed_response", "malformed_model_output"),
)
_BAD_CALL = re.compile(
    "malformed_function_call|malformed_tool_use|unexpected_tool_call"
    "|too_many_tool_calls|function_call_filter"
)

Reader = Callable[[Json, str], Response | Fault]


def is_bad_call(reason: str) -> bool:
    return bool(_BAD_CALL.search(reason.lower()))


def stopped_well(reason: str) -> bool:
    return _STOPS.get(_name(reason)) == "complete"


def _name(reason: str) -> str:
    """Gemini adds a cause after a colon."""
    return reason.lower().partition(":")[0].strip().replace("-", "_")


def ended(reason: str, reply: Message) -> Response | Fault:
    """Under a reason that we do not know, text is still an answer, but no call runs."""
    name = _name(reason)
    reply, is_thinking = without_thoughts(reply)
    if is_bad_call(reason) or (name == "schema_enforcement_failed" and reply.tool_calls):
        why = f"the model wrote a tool call that is not valid ({preview(reason, 100)})"
        return Fault(Problem("model_error", why), "mistake")
    if name in _BROKEN_OFF:
        return interrupted(f"the provider broke off its reply ({preview(reason, 100)})")
    if name not in _STOPS and (reply.tool_calls or not reply.text.strip()):
        why = "the model stopped without an answer, for a reason that is not known"
        return Fault(Problem("model_error", f"{why}: {preview(reason, 100)}"))
    stop = _STOPS.get(name, "complete")
    if stop == "complete" and is_thinking and not (reply.tool_calls or reply.text):
        return interrupted("the reply ended inside its reasoning")
    return Response(reply, stop)


def accounted(read: Reader) -> Reader:
    """Add what a body says of itself: its tokens, billed even if it fails, its id and its model."""

    @wraps(read)
    def read_and_account(body: Json, origin: str) -> Response | Fault:
        try:
            outcome = read(body, origin)
        except ValueError as error:
            outcome = invalid_response(str(error))
        counts = counts_in(body)
        if isinstance(outcome, Fault):
            return evolve(outcome, usage=read_usage(counts))
        return evolve(
            outcome,
            usage=read_usage(counts),
            id=word(body, "id"),
            model=word(body, "model"),
            reasoning_tokens=reasoning_tokens(counts),
        )

    return read_and_account
