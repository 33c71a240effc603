"""What a reply says that it used, as each format reports it."""

from decimal import Decimal
from typing import Any, TypeVar

from ..values.exchange import Fault, Receipt, Response, Usage
from ..values.frozen import copy_with
from .shapes import count, items, peek, word

Outcome = TypeVar("Outcome", Response, Fault)

_REASONING = (
    ("completion_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "thinking_tokens"),
    ("reasoning_tokens",),
)
_UNITS = {
    "cache_write_1h_tokens": ("cache_creation", "ephemeral_1h_input_tokens"),
    "input_audio_tokens": ("prompt_tokens_details", "audio_tokens"),
    "output_audio_tokens": ("completion_tokens_details", "audio_tokens"),
    "output_image_tokens": ("completion_tokens_details", "image_tokens"),
    "web_searches": ("server_tool_use", "web_search_requests"),
}
# The items of Responses that have a fee of their own. No list prices the last two.
_FEES = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "containers",
    "image_generation_call": "generated_images",
}
_TERMS = ("service_tier", "speed", "inference_geo")
_TICKS_IN_A_DOLLAR = 10**10


def billed(outcome: Outcome, body: Any) -> Outcome:
    """With the tokens that `body` reports, which are paid for even if the call failed."""
    usage = read_usage(counts_in(body))
    return (
        copy_with(outcome, usage=usage, receipt=_receipt(body)) if usage.total_tokens else outcome
    )


def counts_in(body: Any) -> Any:
    return peek(body, "usage") or peek(body, "x_groq", "usage")


def read_usage(counts: Any) -> Usage:
    """The names of the fields tell the format, so an error's body can be read too."""
    if peek(counts, "prompt_tokens") is not None or peek(counts, "completion_tokens") is not None:
        prompt, output = count(counts, "prompt_tokens"), count(counts, "completion_tokens")
        read = (
            count(counts, "prompt_tokens_details", "cached_tokens")
            or count(counts, "prompt_cache_hit_tokens")
            or count(counts, "num_cached_tokens")
            or count(counts, "cached_tokens")
        )
        written = count(counts, "prompt_tokens_details", "cache_write_tokens")
    else:
        read = count(counts, "cache_read_input_tokens")
        written = count(counts, "cache_creation_input_tokens")
        # Anthropic leaves the cache out of its input tokens, and Responses does not.
        prompt = count(counts, "input_tokens") + read + written
        output = count(counts, "output_tokens")
        read = read or count(counts, "input_tokens_details", "cached_tokens")
        written = written or count(counts, "input_tokens_details", "cache_write_tokens")
    # Gemini and xAI bill reasoning that they leave out of the completion.
    if total := count(counts, "total_tokens"):
        output = max(output, total - prompt)
    elif (reasoning := reasoning_tokens(counts) or 0) > output:
        output += reasoning
    return Usage(prompt, output, read, written)


def reasoning_tokens(counts: Any) -> int | None:
    reported = (count(counts, *path) for path in _REASONING if peek(counts, *path) is not None)
    return next(reported, None)


def _receipt(body: Any) -> Receipt:
    """Gemini's and Bedrock's readers have put their own `units` among the counts."""
    counts = counts_in(body)
    units = {name: count(counts, *at) for name, at in _UNITS.items() if at[0] in counts}
    if isinstance(own := counts.get("units"), dict):
        units |= {name: count(own, name) for name in own}
    for fee in filter(None, [_FEES.get(word(each, "type")) for each in items(body, "output")]):
        units[fee] = units.get(fee, 0) + 1
    # Anthropic's totals leave out a compaction, and the work of any other model.
    kinds = [word(each, "type") for each in items(counts, "iterations")]
    units["other_iterations"] = len(kinds) - kinds.count("message")
    terms = ((name, counts.get(name) or body.get(name)) for name in _TERMS)
    said = tuple([(name, term.lower()) for name, term in terms if term and isinstance(term, str)])
    return Receipt(_stated_cost(counts), tuple([it for it in units.items() if it[1]]), said)


def _stated_cost(counts: Any) -> Decimal | None:
    """As OpenRouter, Perplexity and xAI state it."""
    if ticks := count(counts, "cost_in_usd_ticks"):
        return Decimal(ticks) / _TICKS_IN_A_DOLLAR
    if counts.get("cost") is None:
        return None
    parts = [peek(counts, "cost", "total_cost") or peek(counts, "cost")]
    if peek(counts, "is_byok"):  # the user's own account pays the model, and `cost` is only a fee
        parts.append(peek(counts, "cost_details", "upstream_inference_cost"))
    is_known = all(type(part) in (int, float) and 0 <= part < 1e9 for part in parts)
    return sum((Decimal(str(part)) for part in parts), Decimal(0)) if is_known else None
