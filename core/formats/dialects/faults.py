"""Telling what went wrong at a provider, and what can be done about it."""

import re
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from turnfold.core.values.exchange import Fault
from turnfold.core.values.jsontext import parse
from turnfold.core.values.problem import Problem

from .shapes import count, peek, preview, word

_NO_CREDIT = r"insufficient_quota|credit balance is too low|insufficient (balance|credits)"
_RATE_LIMIT = r"rate.?limit|too many requests|tokens per (min|day)|resource_exhausted"
_OVERFLOW = (
    r"prompt is too long|context_length_exceeded|exceeds? the context window"
    r"|maximum context length|exceeds the available context size|exceed_context_size"
    r"|input token count.{0,80}exceeds|reduce the length of the messages|exceed context limit"
    r"|maximum prompt length|longer than the maximum model length|request_too_large"
)
_BAD_ACCOUNT_OR_MODEL = (
    r"api.?key|authenticat|permission|billing|not_found_error|model_not_found|model_decommissioned"
    r"|invalid.model|not a valid model|model.{0,80}(not exist|not found)|does not support tools"
)
_BAD_SETTING = (
    r"(unsupported|unknown|unrecognized).(parameter|request argument)|extra.(inputs|forbidden)"
    r"|\b(max_(completion_|output_)?tokens|temperature|top_[pk]|tool_choice|budget_tokens|effort)\b"
    r"|\btools[.\[]\d|invalid schema"
)
_ABOUT_CONTENT = r"\b(messages|input)[.\[]\d"
_PASSING = r"overloaded|server_error|api_error|internal|unavailable|time.?out|try again"
_REFUSED_REQUEST = r"invalid_|bad.?request|content.(policy|filter)"


def invalid_response(why: str) -> Fault:
    return Fault(Problem("invalid_response", f"the model's reply could not be read: {why}"))


def interrupted(why: str) -> Fault:
    return Fault(Problem("model_error", why), "transient")


CUT_SHORT = interrupted("the stream ended before the reply was complete")


def http_fault(status: int, headers: Mapping[str, str], body: bytes | str, now_ms: int) -> Fault:
    """Classify a reply whose status is not a success."""
    headers = {name.lower(): value for name, value in headers.items()}
    text = body if isinstance(body, str) else body.decode("utf-8", "replace")
    try:
        error = parse(text.lstrip("\ufeff"))
    except ValueError:
        is_html = text.lstrip().startswith("<")
        error = re.sub(r"<[^<>]*>", " ", text[:10_000]) if is_html else text
    fault = _classify(status, error, f"HTTP {status}")
    nature = fault.nature
    advice = headers.get("x-should-retry")
    if advice == "false" and nature == "transient":
        nature = "fatal"
    elif advice == "true" and nature != "overflow" and not _says(_NO_CREDIT, text[:10_000]):
        nature = "transient"
    wait = _retry_after_ms(headers, now_ms) if nature == "transient" else None
    return Fault(fault.problem, nature, wait)


def fault_in(body: Any) -> Fault | None:
    """The error that a body or a stream event reports in spite of a good status, if any."""
    if isinstance(body, list) and body:
        body = body[0]
    if peek(body, "error") or "error" in (peek(body, "type"), peek(body, "object")):
        return reported(body)
    return None


def reported(body: Any) -> Fault:
    """Classify an error that came with no status of its own, except maybe inside it."""
    error = peek(body, "error") or body
    codes = (count(error, field) for field in ("status_code", "code", "status"))
    status = next((code for code in codes if 400 <= code < 600), None)
    return _classify(status, body, "the provider reported an error")


def _classify(status: int | None, body: Any, heading: str) -> Fault:
    body = body[0] if isinstance(body, list) and body else body
    error = peek(body, "error") or body
    message = _describe(error)
    labels = " ".join(word(error, field) for field in ("type", "code", "status", "param"))
    clues = f"{labels} {message}"
    label = word(error, "code") or word(error, "type")
    said = f"{heading} ({preview(label, 60)})" if label else heading
    problem = Problem("model_error", f"{said}: {message}" if message else said)

    if _says(_NO_CREDIT, clues):
        return Fault(problem)
    if "tool_use_failed" in labels:
        attempt = preview(word(error, "failed_generation"), 1000)
        detail = f"{problem.message} (the model wrote: {attempt})" if attempt else problem.message
        return Fault(Problem("model_error", detail), "mistake")
    if status == 429 or (status not in (401, 403) and _says(_RATE_LIMIT, clues)):
        # A 413 here is one request that is larger than the whole allowance: waiting cannot help.
        return Fault(problem, "fatal" if status == 413 else "transient")
    if status == 413 or _says(_OVERFLOW, clues):
        return Fault(Problem("context_overflow", problem.message), "overflow")
    if status is not None and (status in (408, 409) or status >= 500):
        return Fault(problem, "transient")
    if status not in (None, 400, 422) or _says(_BAD_ACCOUNT_OR_MODEL, clues):
        return Fault(problem)
    if status is None and not _says(_REFUSED_REQUEST, labels):
        return Fault(problem, "transient" if _says(_PASSING, clues) else "fatal")
    # A wrong setting is no reason to leave the user's message out of later requests.
    is_setting = _says(_BAD_SETTING, clues) and not _says(_ABOUT_CONTENT, clues)
    return Fault(problem, "fatal" if is_setting else "rejected")


def _describe(error: Any) -> str:
    found = peek(error, "message") or peek(error, "detail") or error
    upstream = peek(error, "metadata", "raw")  # OpenRouter puts the real cause here
    return ": ".join(preview(text, 1000) for text in (found, upstream) if text)


def _says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


def _retry_after_ms(headers: Mapping[str, str], now_ms: int) -> int | None:
    for name, unit_ms in (("retry-after-ms", 1), ("retry-after", 1000)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]*)?", value := headers.get(name, "").strip()):
            return round(float(value) * unit_ms)
    if not (date := headers.get("retry-after")):
        return None
    from email.utils import parsedate_to_datetime  # slow to import, and seldom needed

    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000) - now_ms)
