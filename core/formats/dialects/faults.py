"""Telling what went wrong at a provider, and what can be done about it.

A `rejected` fault takes input out of later requests, so it needs evidence. The default is `fatal`.
"""

import re
from collections.abc import Mapping
from datetime import UTC
from typing import Any, Literal

from attrs import evolve

from turnfold.core.values.exchange import Fault
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.problem import Problem

from . import symptoms
from .shapes import count, peek, preview, word
from .symptoms import says
from .usage import counts_in, read_usage

_Nature = Literal["transient", "rejected", "overflow", "mistake", "fatal"]

_USE_RESPONSES = "This needs the Responses API: name the model as `openai-responses:NAME`."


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
    elif advice == "true" and nature != "overflow" and not says(symptoms.NO_CREDIT, text[:10_000]):
        nature = "transient"
    asked = _retry_after_ms(headers, now_ms)
    wait = _delay_in(text) if asked is None else asked
    return evolve(fault, nature=nature, retry_after_ms=wait if nature == "transient" else None)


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
    fault = _classify(status, body, "the provider reported an error")
    is_transient = fault.nature == "transient"
    return evolve(fault, retry_after_ms=_delay_in(dump(error))) if is_transient else fault


def _classify(status: int | None, body: Any, heading: str) -> Fault:
    body = body[0] if isinstance(body, list) and body else body
    error = peek(body, "error") or body
    message = _describe(error)
    labels = " ".join(word(error, field) for field in ("type", "code", "status", "param"))
    clues = f"{labels} {message}"
    label = word(error, "code") or word(error, "type")
    said = f"{heading} ({preview(label, 60)})" if label else heading
    said = f"{said}: {message}" if message else said
    nature, usage = _nature(status, clues), read_usage(counts_in(body))
    if nature == "overflow":
        window = count(error, "n_ctx") or symptoms.window_in(message)
        return Fault(Problem("context_overflow", said), nature, usage=usage, window=window)
    if nature == "mistake" and (attempt := preview(word(error, "failed_generation"), 1000)):
        said = f"{said} (the model wrote: {attempt})"
    if nature == "fatal" and says(symptoms.NEEDS_RESPONSES, message):
        said = f"{said} {_USE_RESPONSES}"
    return Fault(Problem("model_error", said), nature, usage=usage)


def _nature(status: int | None, clues: str) -> _Nature:
    if says(symptoms.NO_CREDIT, clues):
        return "fatal"
    if says(symptoms.BAD_CALL, clues):
        return "mistake"
    if status == 429 or (status not in (401, 403) and says(symptoms.RATE_LIMIT, clues)):
        if status != 413 and not symptoms.outgrown_allowance(clues):
            return "transient"
        # One request is larger than the whole allowance, so waiting cannot help.
        return "fatal" if says(r"output tokens per", clues) else "overflow"
    if status == 413 or says(symptoms.OVERFLOW, clues):
        return "overflow"
    is_account = status in (401, 402) or says(symptoms.ACCOUNT, clues)
    if not is_account and says(symptoms.TOO_LONG, clues):
        return "overflow"
    if status is not None and (status in (408, 409, 424) or status >= 500):  # 424: on Bedrock
        return "transient"
    if is_account or says(symptoms.MODEL, clues):
        return "fatal"
    if says(symptoms.MODERATED, clues):
        return "rejected"
    if status is None and not says(r"invalid_|bad.?request", clues):
        return "transient" if says(symptoms.PASSING, clues) else "fatal"
    return "rejected" if status in (None, 400, 415, 422) and _blames_content(clues) else "fatal"


def _blames_content(clues: str) -> bool:
    if says(symptoms.STRUCTURE, clues):
        return False
    if says(symptoms.POINTS_AT_CONTENT, clues):
        return True
    return says(symptoms.UNUSABLE, clues) and not says(symptoms.SETTING, clues)


def _describe(error: Any) -> str:
    found = peek(error, "message") or peek(error, "detail") or error
    upstream = peek(error, "metadata", "raw")  # OpenRouter puts the real cause here
    return ": ".join(preview(text, 1000) for text in (found, upstream) if text)


def _delay_in(body: str) -> int | None:
    """Google names its delay in a `RetryInfo`, and others in words."""
    number = r"([0-9]{1,12}(?:\.[0-9]+)?)"
    for pattern in (
        rf"retry_?delay\W{{1,8}}(?:seconds\W{{1,8}})?{number}(ms)?",
        rf"(?:retry|try again) (?:in|after) {number} ?(?:(ms)|s|seconds?)\b",
    ):
        if found := re.search(pattern, body[:10_000], re.IGNORECASE):
            return round(float(found[1]) * (1 if found[2] else 1000))
    return None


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
