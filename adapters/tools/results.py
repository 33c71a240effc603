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
    try:
        return as_result(call.id, value)
    except OutcomeUnknown:
        raise
    except Exception as error:  # an iterator or a `__str__` is the user's code
        # Say that it ran, or the model will take the effect for undone and ask for it again.
        return ToolResult(call.id, f"{call.name} ran, but its result was lost: {error}", True)


def as_result(call_id: str, value: Any, *, is_error: bool = False) -> ToolResult:
    """Raises for a value that cannot be one."""
    if type(value) is str or value is None:
        return ToolResult(call_id, NO_OUTPUT if value is None else value, is_error)
    if type(value) in (dict, int, float, bool):
        return ToolResult(call_id, readable(value), is_error)
    if type(value) is Success:
        return as_result(call_id, value.unwrap(), is_error=is_error)
    if type(value) is Failure:
        return as_result(call_id, _reason(value.failure()), is_error=True)
    if isinstance(value, ToolResult):
        is_error = is_error or value.is_error
        return ToolResult(call_id, value.content, is_error, attachments=value.attachments)
    if isinstance(value, Deferred):
        raise TypeError("Deferred is no result")
    items = value if isinstance(value, (list, tuple)) else (value,)
    media = tuple([item for item in items if isinstance(item, _MEDIA)])
    if not media and Text not in map(type, items):
        return ToolResult(call_id, _text(value), is_error)
    prose = [_text(item) for item in items if not isinstance(item, _MEDIA)]
    return ToolResult(call_id, "\n".join(prose), is_error, attachments=media)


def invalid_arguments(call: ToolCall, spec: ToolSpec, faults: Exception) -> ToolResult:
    advice = f"Correct them and call it again. The schema is: {spec.schema}"
    heading = f"Invalid arguments, so {call.name} was not run:"
    return ToolResult(call.id, f"{heading}\n{faults}\n{advice}", True)


def _reason(failure: Any) -> Any:
    if isinstance(failure, OutcomeUnknown):
        raise failure
    is_exception = isinstance(failure, BaseException)
    return f"{type(failure).__name__}: {failure}" if is_exception else failure


def _text(value: Any) -> str:
    if isinstance(value, (str, Text)):
        return value.text if isinstance(value, Text) else str.__str__(value)
    return readable(value)
