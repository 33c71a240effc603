"""Values on their way between a program and its log: as JSON, and back as their own types."""

import inspect
import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import reduce
from operator import or_
from pathlib import PurePath
from typing import Any, Literal, get_args, get_origin

import msgspec
from returns.result import Result

from turnfold.adapters.tools import Deferred, Tool
from turnfold.adapters.tools.function_tool import FunctionTool
from turnfold.adapters.tools.parameters import annotation_of, signature_of
from turnfold.adapters.tools.shapes import alternatives, json_form, needs_pydantic, shape_of
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Document, Image, Text, ToolCall, ToolResult
from turnfold.core.values.problem import words_of
from turnfold.core.values.programs import TOO_LARGE, Outcome, is_too_large, value_of

_PLAIN = (str, int)

Read = Callable[[ToolResult], Any]  # raises `ValueError`


class CallFailed(Exception):
    """A program's call has given no value. Only `"unknown"` may have taken effect unnoticed."""

    def __init__(self, status: Literal["failed", "denied", "not_run", "unknown"], message: str):
        super().__init__(status, message)
        self.status, self.message = status, message

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


def delivered(call: ToolCall, outcome: Outcome, read: Read) -> Any:
    """The value that a program gets for its call. Raises `CallFailed`."""
    if outcome.status != "done":
        raise CallFailed(outcome.status, outcome.result.content)
    try:
        return read(outcome.result)
    except BaseException as cause:  # a validator may raise anything, and no signal reaches here
        message = f"{call.name} ran, but its value cannot be delivered: {words_of(cause)}"
        raise CallFailed("unknown", message) from None


def as_json(value: object) -> str:
    """The same text for equal values in every process. Raises `TypeError` or `ValueError`."""
    try:
        text = dump(_as_data(value))
    except RecursionError:
        raise ValueError("it holds itself, or is nested too deeply") from None
    if is_too_large(text):
        raise ValueError(f"it is {TOO_LARGE}")
    return text


def _as_data(value: object) -> object:
    if type(value) is dict and all(type(it) in _PLAIN for pair in value.items() for it in pair):
        return value
    # `json_form` alone would write any object as its text, and leave out what is not finite.
    json.dumps(msgspec.to_builtins(value, str_keys=True, enc_hook=_plain), allow_nan=False)
    return json_form(value)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def call_of(name: str, arguments: Mapping[str, object]) -> ToolCall:
    try:
        return ToolCall("", name, as_json(arguments))
    except (TypeError, ValueError) as cause:
        raise TypeError(f"the arguments of {name} cannot be sent: {cause}") from None


# What a function says that it returns.

_HOLDERS = (Result, Awaitable, Coroutine)
_NO_TYPES = (ToolResult, Text, Image, Document)


def return_type(function: Callable[..., Any]) -> Any:
    """The type of the values that it gives; `Any` if it names none that JSON can hold."""
    annotation = signature_of(function).return_annotation
    holder = inspect.Parameter("result", inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    try:
        given = annotation_of(holder, function)
        members = [_held(it) for it in alternatives(given) if it is not Deferred]
        if not members or any(it in _NO_TYPES for each in members for it in _within(each)):
            return Any
        shape_of(found := reduce(or_, members))
    except (TypeError, NameError, AttributeError):
        return Any
    return found


def return_type_of(tool: Tool) -> Any:
    return return_type(tool.function) if isinstance(tool, FunctionTool) else Any


def _held(annotation: Any) -> Any:
    origin = get_origin(annotation)
    if origin not in _HOLDERS:
        return annotation
    return get_args(annotation)[0 if origin is Result else -1]


def _within(annotation: Any) -> list[Any]:
    return [annotation, *(it for each in get_args(annotation) for it in _within(each))]


def converter(annotation: Any) -> Callable[[Any], Any]:
    """From JSON data to the type. Raises `ValueError` for data that does not fit.

    Unlike a model's arguments, nothing is mended, and a field that the type has lost is ignored.
    """
    if annotation is Any or annotation is object:
        return lambda data: data
    if needs_pydantic(annotation):
        import pydantic

        validate = pydantic.TypeAdapter(annotation).validate_json
        # A model is written by its fields' names, and may be read only by their aliases.
        by_name = {"by_name": True} if "by_name" in inspect.signature(validate).parameters else {}
        return lambda data: validate(dump(data), **by_name)  # type: ignore[arg-type]
    return lambda data: msgspec.convert(data, annotation, str_keys=True, dec_hook=_custom)


def _custom(kind: type, data: Any) -> Any:
    return kind(data) if issubclass(kind, PurePath) else converter(kind)(data)


def reader(annotation: Any) -> Read:
    convert = converter(annotation)

    def read(result: ToolResult) -> Any:
        if not (media := result.attachments):
            return convert(value_of(result))
        parts = [*([value_of(result)] if result.content else []), *media]
        return parts[0] if len(parts) == 1 else parts

    return read
