"""Errors in the words of real servers: what each means, and what it names."""

import json

import pytest

from turnfold.core.providers import http_fault, read_any_response
from turnfold.core.values.exchange import Usage


def fault(message, status=400, headers=None, **fields):
    error = {"type": "invalid_request_error", "message": message, **fields}
    return http_fault(status, headers or {}, json.dumps({"error": error}), 0)


@pytest.mark.parametrize(
    "message",
    [
        "You have reached your specified API usage limits. You will regain access on 2027-01-01.",
        "Your workspace has exceeded its monthly limit of total tokens: more than 1000000.",
        "This organization has been disabled.",
        "Your organization must be verified to stream this model.",
        "User location is not supported for the API use.",
        "We cannot process your request at this time.",
        "Something that nobody has seen before",
        "Bad Request",
        "",
        "Invalid content-type header",
        "max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens",
        "max_tokens is too large: 9000. This model supports at most 4096 completion tokens",
        "Invalid schema for function 'read_file': array schema missing items.",
        "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        "Invalid 'messages[1].tool_calls[0].id': string too long.",
        "messages.1.content.0: Invalid `signature` in `thinking` block",
        "The provided model identifier is invalid.",
    ],
)
def test_an_error_that_does_not_blame_the_content_never_withdraws_it(message):
    assert fault(message).nature == "fatal"


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum"),
        (400, "Invalid 'messages[1].content': string too long."),
        (400, "You uploaded an unsupported image."),
        (400, "The PDF specified was not valid."),
        (400, "Timeout while downloading https://example.com/a.png."),
        (400, "Cannot fetch content from the provided URL."),
        (400, "The file type you uploaded is not supported."),
        (400, "The response was filtered due to Azure OpenAI's content management policy."),
        (400, "Content Exists Risk"),
        (403, "This model requires moderation. Your input was flagged for harassment."),
        (404, "No endpoints found that support image input"),
    ],
)
def test_content_that_is_refused_is_rejected(status, message):
    assert fault(message, status).nature == "rejected"


TOO_LARGE = (
    "Request too large for model `m` in organization `o` on tokens per minute (TPM): "
    "Limit 12000, Requested 19000. Upgrade at https://example.com/settings/billing"
)


@pytest.mark.parametrize(
    ("status", "message", "window"),
    [
        (400, "The input (9000 tokens) is longer than the model's context length", None),
        (400, "The input (9000 tokens) is longer than the context length (8192 tokens).", 8192),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200_000),
        (400, "input length and `max_tokens` exceed context limit: 190 + 64 > 200", 200),
        (400, "This model's maximum context length is 128,000 tokens. You sent 130000.", 128_000),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", 8),
        (400, "Prompt has 40000 tokens, too large for model with 32768 maximum context", 32768),
        (400, "This model's maximum prompt length is 131072 but it has 140000 tokens.", 131_072),
        (400, "Input is too long for requested model.", None),
        (400, "Your request exceeded model token limit: 262144", 262_144),
        (400, "prompt token count of 9000 exceeds the limit of 8000", 8000),
        (400, "Range of input length should be [1, 30720]", 30720),
        (400, "Prompt exceeds max length", None),
        (400, "The context overflows: the model is loaded with context length of only 4096", 4096),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000", 4096),
        (500, "the input length exceeds the context length", None),
        (413, "Request exceeds the maximum of 32 MB", None),
        (413, TOO_LARGE, 12000),
        (429, TOO_LARGE, 12000),
        (429, "Rate limit on tokens per min (TPM): Limit 30000, Requested 45000.", 30000),
    ],
)
def test_an_overflow_is_known_in_any_words_with_the_limit_that_it_names(status, message, window):
    found = fault(message, status)
    assert (found.nature, found.problem.kind) == ("overflow", "context_overflow")
    assert found.window == window


def test_llama_cpp_names_its_window_in_a_field():
    assert fault("the request exceeds the available context size", n_ctx=512).window == 512


@pytest.mark.parametrize(
    ("message", "nature"),
    [
        ("Rate limit on tokens per min: Limit 30000, Used 29000, Requested 2000.", "transient"),
        ("Too many tokens, please wait before trying again.", "transient"),
        ("Request too large on output tokens per minute: Limit 1000, Requested 2048", "fatal"),
    ],
)
def test_a_rate_limit_that_a_shorter_history_would_not_meet_is_no_overflow(message, nature):
    assert fault(message, 429).nature == nature


@pytest.mark.parametrize(
    ("delay", "wait"), [("37s", 37_000), ("0.5s", 500), ({"seconds": 2}, 2000)]
)
def test_a_delay_in_the_body_is_obeyed_unless_a_header_names_one(delay, wait):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    assert fault("Slow down", 429, details=details).retry_after_ms == wait
    assert fault("Slow down", 429, {"retry-after": "0"}, details=details).retry_after_ms == 0
    inside_a_reply = read_any_response([{"error": {"code": 429, "details": details}}])
    assert inside_a_reply.failure().retry_after_ms == wait


def test_a_delay_may_be_in_words():
    assert fault("Please try again in 20ms.", 429).retry_after_ms == 20
    assert fault("Please retry after 6 seconds.", 429).retry_after_ms == 6000


def test_a_model_that_needs_the_responses_api_says_what_to_write():
    found = fault(
        "Function tools with reasoning_effort are not supported for gpt-5.6 in "
        "/v1/chat/completions. To use function tools, use /v1/responses."
    )
    assert found.nature == "fatal" and "`openai-responses:NAME`" in found.problem.message


def test_an_error_keeps_the_tokens_that_it_bills():
    body = {"error": {"code": 502}, "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    assert read_any_response(body).failure().usage == Usage(7, 2)
    assert http_fault(502, {}, json.dumps(body), 0).usage == Usage(7, 2)


def test_a_refused_tool_call_is_quoted():
    found = fault("Bad call", code="tool_use_failed", failed_generation="add(1")
    assert found.nature == "mistake" and "the model wrote: add(1" in found.problem.message
