"""The body of a request to Anthropic's Messages."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, Opaque, Text, ToolCall, is_from_model

from .. import claude, output_schemas
from ..images import within_image_limit
from ..portable import encoded
from ..protocol import Options
from ..quirks import Target
from ..settings import extended, flat_fields
from ..shapes import Json, other_fields, restored, word
from .write import encode_history, tool_definition

_SPARE = 2  # of the four cache breakpoints that a request may have, beside our own two


def fields(options: Options, target: Target) -> Json:
    if limit := claude.output_tokens(options.model, options.stream):
        target = target._replace(defaults={**target.defaults, "max_tokens": limit})
    body = flat_fields(options, target, tool_definition)
    body |= {"tools": None, "container": None}  # these depend on the history, and go with it
    if options.has_called and word(body, "tool_choice", "type") in ("any", "tool"):
        body["tool_choice"] = other_fields(body["tool_choice"], ("name",)) | {"type": "auto"}
    if options.output_schema:
        form = {"type": "json_schema", "schema": output_schemas.for_claude(options.output_schema)}
        body["output_config"] = extended(body.get("output_config"), {"format": form})
    return body


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    model, mark = request.model, None
    if claude.is_claude(model):
        messages = within_image_limit(messages)
        if sum(each.derive("breakpoints", _breakpoints) for each in messages) <= _SPARE:
            mark = claude.cache_mark(model)
    blocks = claude.system_blocks(system, request.volatile_system, mark) if mark else []
    ends_with_tools = bool(mark) and not any("cache_control" in block for block in blocks)
    container = _container(parse(model.settings), _last_container(messages, target))
    return [
        _tools(model, request.tools, ends_with_tools),
        b'"container":%b,' % encoded(container) if container else b"",
        *encode_history(blocks or system, messages, target),
    ]


@lru_cache(maxsize=256)
def _tools(model: ModelSpec, tools: tuple[ToolSpec, ...], is_marked: bool) -> bytes:
    """Where there are no instructions, the last tool has the cache breakpoint."""
    listed = [*map(tool_definition, tools), *(parse(model.settings).get("tools") or ())]
    if listed and is_marked:
        listed[-1] = {"cache_control": claude.cache_mark(model)} | listed[-1]
    return b'"tools":%b,' % encoded(listed) if listed else b""


def _breakpoints(message: Message) -> int:
    """How many the caller's own transcript has put in this message."""
    kept = [part.extra if isinstance(part, Text | ToolCall) else part for part in message.parts]
    return sum(isinstance(each, Opaque) and '"cache_control":' in each.json for each in kept)


def _container(settings: Json, latest: str) -> Any:
    """A setting may name another container, none, or the skills of this one."""
    given = settings.get("container", latest)
    return {"id": latest} | given if latest and isinstance(given, dict) else given


def _last_container(messages: Sequence[Message], target: Target) -> str:
    """The sandbox in which the server last ran code.

    It may have expired, so it is given up once a user's message has gone unanswered.
    """
    unanswered = 0
    for message in reversed(messages):
        if is_from_model(message):
            unanswered = 0
            last = message.parts[-1] if message.parts else None  # where the reader puts it
            if isinstance(last, Opaque) and (
                found := word(restored(last, target.origin), "container")
            ):
                return found
        elif message.role == "user" and (unanswered := unanswered + 1) > 1:
            break
    return ""
