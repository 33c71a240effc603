"""From what a function returned, or what a model got wrong, to a `ToolResult`."""

from typing import Any

from returns.result import Failure, Success

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import Document, Image, Text, ToolCall, ToolResult
from turnfold.core.values.results import NO_OUTPUT

from . import Deferred, OutcomeUnknown
from .readable import readable

_MEDIA = Image | Document


def outcome_of(call: ToolCall, value: Any) -> ToolResult | Deferred:
    inner = value.unwrap() if type(value) is Success else value
    return inner if isinstance(inner, Deferred) else result_of(call, value)


def result_of(call: ToolCall, value: Any) -> ToolResult:
    if type(value) is str:
        return ToolResult(call.id, value)
    if value is None:
        return ToolResult(call.id, NO_OUTPUT)
    if type(value) is Success:
        return result_of(call, value.unwrap())
    if type(value) is Failure:
        return _failure(call, value.failure())
    if isinstance(value, ToolResult):
        return ToolResult(call.id, value.content, value.is_error, attachments=value.attachments)
    items = value if isinstance(value, (list, tuple)) else (value,)
    media = tuple([item for item in items if isinstance(item, _MEDIA)])
    try:
        if not media and Text not in map(type, items):
            return ToolResult(call.id, _text(value))
        prose = [_text(item) for item in items if not isinstance(item, _MEDIA)]
        return ToolResult(call.id, "\n".join(prose), attachments=media)
    except OutcomeUnknown:
        raise
    except Exception as error:  # an iterator or a `__str__` is the user's code
        # Say that it ran, or the model will take the effect for undone and ask for it again.
        return ToolResult(call.id, f"{call.name} ran, but its result was lost: {error}", True)


def invalid_arguments(call: ToolCall, spec: ToolSpec, faults: Exception) -> ToolResult:
    advice = f"Correct them and call it again. The schema is: {spec.schema}"
    heading = f"Invalid arguments, so {call.name} was not run:"
    return ToolResult(call.id, f"{heading}\n{faults}\n{advice}", True)


def _failure(call: ToolCall, reason: Any) -> ToolResult:
    if isinstance(reason, OutcomeUnknown):
        raise reason
    if isinstance(reason, BaseException):
        return ToolResult(call.id, f"{type(reason).__name__}: {reason}", True)
    told = result_of(call, reason)
    return ToolResult(call.id, told.content, True, attachments=told.attachments)


def _text(value: Any) -> str:
    if isinstance(value, (str, Text)):
        return value.text if isinstance(value, Text) else str.__str__(value)
    return readable(value)
