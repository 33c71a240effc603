"""The words in which servers say what is wrong. Each is a pattern, matched in any case."""

import re


def says(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE) is not None


NO_CREDIT = r"insufficient_quota|credit balance is too low|insufficient (balance|credits)"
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
    r"|(inappropriate|sensitive|unsafe|prohibited).content|support image input"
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
# How the request is put together, for which the user's message is not to blame.
STRUCTURE = (
    r"signature|thinking|reasoning|cache_control|\brole\b|alternate|tool_use\b|tool_(use|call)_id"
    r"|\bcontainer|extra.(inputs|forbidden)"
)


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
