"""Token counts, as each format reports them."""

from typing import Any

from turnfold.core.values.exchange import Usage

from .shapes import count, peek

_REASONING = (
    ("completion_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "reasoning_tokens"),
    ("output_tokens_details", "thinking_tokens"),
    ("reasoning_tokens",),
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
