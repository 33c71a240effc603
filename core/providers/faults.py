"""Telling what went wrong at a provider, and what can be done about it.

A `rejected` fault takes input out of later requests, so it needs evidence. The default is `fatal`.
The words below only save a step: a refusal that none of them explains is marked as such, and the
core then tries the request without each thing that it can do without.
"""

import re
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from attrs import evolve

from ..values.exchange import Fault, Nature, Request, Response, Subject
from ..values.jsontext import dump, parse, size_of, tokens_in
from ..values.messages import Message, is_picture
from ..values.problem import Problem
from .shapes import count, peek, preview, word
from .usage import billed

# The words in which servers say what is wrong. Each is a pattern, matched in any case.


def says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


NO_CREDIT = (
    r"insufficient.(quota|balance|credits?|funds)|credit.balance|(no|all available) (api )?credits"
    r"|(spend(ing)?|usage|billing|hard).(limit|cap)|billing.not.active|budget.(has been )?exceeded"
)
RATE_LIMIT = r"rate.?limit|too many requests|tokens per (min|day)|resource_exhausted|throttl"
ACCOUNT = (
    r"api.?key|authenticat|permission|billing|usage.limit|spend|quota|credits\b|subscription"
    r"|\b(daily|weekly|monthly|account|organi[sz]ation|workspace|budget)\b"
)
MODEL = (
    r"not_found_error|model_not_found|model_decommissioned|invalid.model|not a valid model"
    r"|model.{0,80}(not exist|not found)|does not support tools"
)
SETTING = (
    r"(unsupported|unknown|unrecognized).(parameter|request argument)|extra.(inputs|forbidden)"
    r"|\b(max_(completion_|output_)?tokens|temperature|top_[pk]|tool_choice|budget_tokens|effort)\b"
    r"|\btools[.\[]\d|invalid schema|response_format|output_config|content.type\b|\bheader"
    r"|response.?(mime|(json.?)?schema)|(generation|tool|inference|output).?config"
)
PASSING = r"overloaded|server_error|api_error|internal|unavailable|time.?out|try again"
BAD_CALL = r"tool_use_failed|invalid sequence as part of tool.?use"
NEEDS_RESPONSES = r"v1/responses|responses api|function tools with reasoning_effort"

# Phrases that mean an overflow whatever else the error says.
OVERFLOW = (
    r"prompt is too long|context.length.exceeded|exceeds? the context window"
    r"|maximum context length|exceeds the available context size|exceed_context_size"
    r"|input token count.{0,80}exceeds|reduce the length of the messages|exceed context limit"
    r"|maximum prompt length|longer than the maximum model length|request_too_large"
)
_CONTEXT = r"(context.?(length|window|size|limit)|max.(model|seq)\w*.len|\bn_ctx\b)"
_OVER = r"(exceed|overflow|(longer|larger|greater|more) than|too (long|large|big|many)|not fit)"
# The same in other words, which an error about an account's allowance may use too.
TOO_LONG = (
    rf"{_OVER}.{{0,120}}{_CONTEXT}|{_CONTEXT}.{{0,80}}({_OVER}|is full|reached)"
    r"|\b(prompt|inputs?|request|conversation|messages?|payload|body|entity)"
    r"([ _](length|size))?([ _](is|was|are))?[ _]too[ _](long|large|big)"
    rf"|\b(prompt|input|total|request|message)s?\b.{{0,40}}\btokens?\b.{{0,60}}{_OVER}"
    rf"|\b(prompt|input)s?[ _](length|size).{{0,40}}{_OVER}"
    rf"|\b(prompt|input)s? {_OVER}.{{0,60}}(length|token)"
    r"|too many (input |prompt |total text )?(tokens|bytes)|model token limit|range of input length"
    r"|`inputs` (tokens|must have less)|max_prompt_tokens|context.overflow"
)
# Where an overflow names its limit. The first pattern that matches counts.
WINDOWS = (
    r"> ?# maximum",
    r"context limit: \d+ \+ \d+ > #",
    r"\bn_ctx\W{1,4}#",
    r"(?:context.?(?:length|window|size|limit)|(?:prompt|model|input|max).len(?:gth)?)"
    r"(?: is| of| only)*[ :=(]{1,3}#(?! ?(?:tokens)?\)? (?:exceed|is ))",
    r"#(?: tokens?)? (?:maximum )?context",
    r"(?:\blimit|tokens allowed|\bmaximum|max size)(?: is| of)?[ :(]{1,3}#(?! ?(?:[kmg]i?b|bytes))",
    r"(?:must be <=|less than|should be \[1,) #",
)

# Evidence that the content itself was refused, which takes it out of later requests.
MODERATED = (
    r"content.(management.)?(policy|filter)|responsibleai|invalid_prompt|content exists risk"
    r"|(input|prompt|content|message) (was|is|has been) (flagged|blocked)|data_?inspection"
    r"|(inappropriate|sensitive|unsafe|prohibited).content|_policy\b|policy.violation"
)
NO_IMAGES = (
    r"support (image.?(input|url|content|s\b)|vision|multi.?modal)|not an? (multi.?modal|vision)"
    r"|(image.?(inputs?|url|content)|images|vision)\W{1,3}((is|are) )?(not|only) supported"
    r"|unknown variant\W{1,3}image_url|content must be a string"
)
_MEDIA = (
    r"(\b|_)(image|pdf|document|file|audio|video|media|mime|attachment|base64|content|surrogate"
    r"|multi.?modal|vision|s3uri)s?(\b|_)"
)
_FLAW = (
    r"(invalid(?!_request|_argument)|\bbad\b(?!.request)|unsupported|n.t (be )?support|not a valid"
    r"|not valid|corrupt|malformed|exceed|too (large|big|small|long|many)|maximum|empty"
    r"|only support"
    r"|(could not|cannot|can.t|unable to|failed to) (be )?"
    r"(process|decod|download|fetch|read|load|pars|open|identif)|password|does not match)"
)
UNUSABLE = (
    rf"{_MEDIA}.{{0,80}}{_FLAW}|{_FLAW}.{{0,80}}{_MEDIA}|while downloading|(low|high) surrogate"
    r"|(could not|cannot|unable to) process (that|this|it)\W*$|disallowed special token"
)
POINTS_AT_CONTENT = r"\b(messages|input|contents)[.\[/]\d+\]?[./](content|parts|output)\b"
SEALED = r"signature|encrypted.content|decrypt|thinking|reasoning\W{1,3}(item|block)|\brs_\w"
# How the request is put together, for which the user's message is not to blame.
STRUCTURE = (
    r"reasoning|cache_control|\brole\b|alternate|tool_use\b|tool_(use|call)_id|\bcontainer"
    r"|extra.(inputs|forbidden)"
)
# Some servers blame an overflow on the room that is left for the reply.
REPLY_LIMIT = r"\bmax_(completion_|output_|new_)?tokens\b"


def window_in(text: str) -> int | None:
    """The limit in tokens that an overflow names, if it names one."""
    for pattern in WINDOWS:
        found = re.search(pattern.replace("#", _NUMBER), text, re.IGNORECASE)
        if found and (tokens := int(found[1].replace(",", ""))):
            return tokens
    return None


def outgrown_allowance(text: str) -> bool:
    """Whether one request needs more tokens than a rate limit allows in a whole period."""
    found = re.search(rf"limit:? {_NUMBER}.{{0,40}}requested:? ~?{_NUMBER}", text, re.IGNORECASE)
    if not found:
        return says(r"request (is )?too large", text)
    limit, requested = (int(number.replace(",", "")) for number in found.groups())
    return 0 < limit < requested and says(r"token|\bTPM\b", text)


_NUMBER = r"([0-9]{1,3}(?:,[0-9]{3}){1,3}|[0-9]{1,12})(?![0-9a-z]|[.,][0-9])"


# From an error to a fault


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
    elif advice == "true" and nature != "overflow" and not says(NO_CREDIT, text[:10_000]):
        nature = "transient"
    asked = _retry_after_ms(headers, now_ms)
    wait = _delay_in(text) if asked is None else asked
    if nature == "transient":
        return evolve(fault, nature=nature, retry_after_ms=wait, about=None)
    return evolve(fault, nature=nature, retry_after_ms=None)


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
    nature, about = _diagnosis(status, clues)
    if nature == "overflow":
        window = count(error, "n_ctx") or window_in(message)
        problem = Problem("context_overflow", said)
        return billed(Fault(problem, nature, window=window, about=about), body)
    if nature == "mistake" and (attempt := preview(word(error, "failed_generation"), 1000)):
        said = f"{said} (the model wrote: {attempt})"
    if nature == "fatal" and says(NEEDS_RESPONSES, message):
        said = f"{said} {_USE_RESPONSES}"
    return billed(Fault(Problem("model_error", said), nature, about=about), body)


def _diagnosis(status: int | None, clues: str) -> tuple[Nature, Subject | None]:
    if says(NO_CREDIT, clues):
        return "fatal", None
    if says(BAD_CALL, clues):
        return "mistake", None
    if status == 429 or (status not in (401, 403) and says(RATE_LIMIT, clues)):
        if status != 413 and not outgrown_allowance(clues):
            return "transient", None
        # One request is larger than the whole allowance, so waiting cannot help.
        return "fatal" if says(r"output tokens per", clues) else "overflow", None
    is_account = status in (401, 402) or says(ACCOUNT, clues)
    if status == 413 or says(OVERFLOW, clues) or (not is_account and says(TOO_LONG, clues)):
        is_in_bytes = status == 413 or says(r"request_too_large|payload|entity|bytes", clues)
        return "overflow", "attachment" if is_in_bytes and not says("token", clues) else None
    if says(NO_IMAGES, clues):  # llama.cpp says so with a 500
        return "rejected", "images"
    if status is not None and (status in (408, 409, 424) or status >= 500):  # 424: on Bedrock
        return "transient", None
    if says(MODEL, clues) or status in (401, 402):
        return "fatal", None
    if status != 403 and says(SEALED, clues) and not says(r"image|pdf|\bfile", clues):
        return "fatal", "reasoning"
    if is_account:
        return "fatal", None
    if says(MODERATED, clues):
        return "rejected", None
    if status is None and not says(r"invalid_|bad.?request", clues):
        return "transient" if says(PASSING, clues) else "fatal", None
    return _bad_request(clues) if status in (None, 400, 415, 422) else ("fatal", None)


def _bad_request(clues: str) -> tuple[Nature, Subject | None]:
    if says(STRUCTURE, clues):
        return "fatal", "reasoning" if says("reasoning", clues) else None
    if says(POINTS_AT_CONTENT, clues) or (says(UNUSABLE, clues) and not says(SETTING, clues)):
        return "rejected", "attachment"
    is_explained = says(SETTING, re.sub(REPLY_LIMIT, "", clues)) or says(NEEDS_RESPONSES, clues)
    return "fatal", None if is_explained else "request"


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


# An outcome beside its request


_CUT_BELOW = 3  # our estimate may be twice the true count, and hardly three times
_LEAST_CUT = 2_000  # tokens; no context is smaller
_LEAST_COUNT = 20  # a smaller count is a placeholder, as any chat template takes more
_ASKS_FOR_CUTS = {"truncation", "context_management", "transforms", "plugins"}


def judged(request: Request, outcome: Response | Fault) -> Response | Fault:
    """An outcome in the light of its request: what that could be blamed for, or has lost."""
    if isinstance(outcome, Response):
        return _silent_cut(request, outcome) or outcome
    if outcome.about not in ("attachment", "images"):
        return outcome
    attached = [each for message in request.messages for each in message.attachments]
    if outcome.about == "images" and any(map(is_picture, attached)) and not request.without_images:
        return outcome
    about: Subject | None = None if outcome.nature == "overflow" else "request"
    return evolve(outcome, about="attachment" if attached else about)


def _silent_cut(request: Request, response: Response) -> Fault | None:
    """Some servers, such as Ollama, drop what does not fit and answer as if nothing were amiss."""
    counted = response.context_tokens or response.usage.input_tokens
    if not _LEAST_COUNT <= counted < request.token_estimate / _CUT_BELOW:
        return None
    if response.stop == "refused" or parse(request.model.settings).keys() & _ASKS_FOR_CUTS:
        return None
    size = sum(message.derive("plain size", _plain_size) for message in request.messages)
    sent = tokens_in(size + _size_in_words(request.system))
    if sent <= _LEAST_CUT or counted >= sent / _CUT_BELOW:
        return None
    why = f"the server read only {counted:,} tokens of about {sent:,}, so its context is too small"
    problem, usage = Problem("context_overflow", why), response.usage
    return Fault(problem, "overflow", usage=usage, receipt=response.receipt, window=counted)


def _plain_size(message: Message) -> int:
    result = message.tool_result
    return _size_in_words(result.content if result else message.text)


def _size_in_words(text: str) -> int:
    """A run of white space is about one token, however long it is."""
    return size_of(" ".join(text.split()))
