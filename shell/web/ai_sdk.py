"""The Vercel AI SDK: reading what `useChat` posts. It has no official Python types."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from starlette.responses import Response

from turnfold.core.values.jsontext import dump
from turnfold.core.views.chat.runs import Run

from . import bodies, posts
from .ai_sdk_chunks import AiSdkEncoder, Continued
from .refusals import HEADERS
from .service import RequestContext
from .streams import event_stream

_HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}


class _Value(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel)


class _Approval(_Value):
    id: str
    approved: bool | None = None
    reason: str | None = None


class _Part(_Value):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    filename: str | None = None
    tool_call_id: str | None = None
    state: str | None = None
    output: Any = None
    error_text: str | None = None
    approval: _Approval | None = None


class _Message(_Value):
    id: str
    role: str
    parts: list[_Part]


class _Tool(_Value):
    name: str = ""
    description: str = ""
    parameters: Any = None
    input_schema: Any = None


class _Chat(_Value):
    id: str
    messages: list[_Message] = []
    message: _Message | None = None  # from a client that posts only its latest
    message_id: str | None = None
    tools: dict[str, _Tool] | list[_Tool] | None = None


async def run(context: RequestContext) -> Response:
    given = await bodies.read(context.request, _Chat)
    messages = [*given.messages, *filter(None, [given.message])]
    latest = list(takewhile(lambda it: it.role != "assistant", reversed(messages)))
    parts = [part for it in messages if it.role == "assistant" for part in it.parts]
    post = posts.Post(
        given.id,
        {it.id: partial(_content, it) for it in reversed(latest) if it.role == "user"},
        list(_verdicts(parts)),
        {
            part.tool_call_id: partial(_result, part) if _has_result(part) else None
            for part in parts
            if part.tool_call_id
        },
        posts.client_tools(context, _tools(given.tools or [])),
    )
    transcript, access, run = await posts.take(context, post)
    # The response adds to one message, which has no place for the calls of others.
    continued = _continued(messages, given.message_id)
    own = continued.parts if continued else []
    ids = {*(part.tool_call_id for part in own), *(verdict.id for verdict in _verdicts(own))}
    run = Run(run.inputs, tuple(id for id in run.calls if id in ids))
    encoder = AiSdkEncoder(transcript, access, _contents(continued) if continued else None)
    return event_stream(encoder.stream(context.reader, post.id, run), _HEADERS)


async def resume(context: RequestContext) -> Response:
    """A page asks this as it loads, also for a chat that has no message yet."""
    transcript, access = await context.reader.read(context.id, context.caller, may_be_new=True)
    if not (run := Run.under_way(transcript.state)).inputs:
        return Response(status_code=204, headers=HEADERS)
    context.take_stream()
    encoder = AiSdkEncoder(transcript, access, None)
    return event_stream(encoder.stream(context.reader, context.id, run), _HEADERS)


def _continued(messages: list[_Message], id: str | None) -> _Message | None:
    """The reply that the client will add the response to, if it does not begin another."""
    message = next((it for it in messages if it.id == id), messages[-1] if messages else None)
    return message if message and message.role == "assistant" else None


def _contents(message: _Message) -> Continued:
    return Continued(
        message.id,
        [part.text for part in message.parts if part.type == "text"],
        {part.tool_call_id: _has_result(part) for part in message.parts if part.tool_call_id},
    )


def _tools(given: dict[str, _Tool] | list[_Tool]) -> Iterator[tuple[str, str, Any]]:
    for name, tool in given.items() if isinstance(given, dict) else ((it.name, it) for it in given):
        yield name, tool.description, tool.parameters or tool.input_schema


def _content(message: _Message) -> list[bodies.Piece]:
    return [
        part.text
        if part.type == "text"
        else bodies.attachment_in_url(part.url, part.media_type, part.filename or "")
        for part in message.parts
        if part.type in ("text", "file")
    ]


def _verdicts(parts: list[_Part]) -> Iterator[posts.Verdict]:
    for part in parts:
        if part.state == "approval-responded" and (approval := part.approval):
            id = bodies.checked_id("an approval's id", approval.id)
            yield posts.Verdict(id, approval.approved is True, approval.reason or "")


def _has_result(part: _Part) -> bool:
    return part.state in ("output-available", "output-error")


def _result(part: _Part) -> posts.ClientResult:
    is_error = part.state == "output-error"
    value = part.error_text if is_error else part.output
    bodies.checked_text("the result", dump(value))
    return posts.ClientResult(value, is_error)
