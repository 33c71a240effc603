"""The routes for a client of your own: plain JSON, and a stream of updates."""

import contextlib
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from starlette.responses import Response

from turnfold.core.log.codec import encode_event
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta
from turnfold.core.values.jsontext import dump
from turnfold.core.views.chat import updates
from turnfold.core.views.chat.access import Access, visible
from turnfold.core.views.chat.transcript import Transcript, is_drafting
from turnfold.core.views.progress import ends_attempt

from ..errors import LoopError
from . import bodies
from .bodies import forbidden, invalid, json_response
from .reading import number, page, status_in
from .service import RequestContext, event_stream, frame


class _Body(BaseModel):
    model_config = ConfigDict(strict=True)


class _Part(_Body):
    type: Literal["text", "image", "document"]
    text: str = ""
    data: str = ""
    url: str | None = None
    media_type: str = ""
    name: str = ""

    def piece(self) -> bodies.Piece:
        if self.type == "text":
            return self.text
        if self.url is not None:
            return bodies.attachment_in_url(self.url, self.media_type, self.name)
        return bodies.attachment(self.data, self.media_type, self.name)


class _Message(_Body):
    content: str | list[_Part]
    key: str | None = None


class _Approval(_Body):
    arguments: dict[str, Any] | None = None


class _Denial(_Body):
    reason: str | None = None


class _Result(_Body):
    result: Any
    is_error: bool = False


async def list_conversations(context: RequestContext) -> Response:
    query = context.request.query_params
    logs, cursor = await page(context.store, context.caller, status_in(query), query)
    rows = [
        {
            "id": log.id,
            "user_id": log.user_id,
            "status": log.status,
            "seq": log.length,
            "created_at": log.created_at,
            "updated_at": log.updated_at,
            "due_at": log.due_at,
        }
        for log in logs
    ]
    return json_response({"conversations": rows, "next": cursor})


async def list_approvals(context: RequestContext) -> Response:
    query, rows = context.request.query_params, []
    logs, cursor = await page(context.store, context.caller, "awaiting_approval", query)
    for log in logs:
        try:
            transcript, access = await context.reader.read(log.id, context.caller)
        except LoopError:  # deleted since it was listed
            continue
        about = {"conversation_id": log.id, "user_id": log.user_id}
        rights = {"may_decide": access.may_decide, "may_edit": access.is_reviewer}
        for call in transcript.waiting_calls():
            if call.status == "awaiting_approval" and (shown := visible(call, access)):
                rows.append(updates.data_of(shown) | about | rights)
    return json_response({"approvals": rows, "next": cursor})


async def get_conversation(context: RequestContext) -> Response:
    transcript, access = await context.reader.read(context.id, context.caller)
    may = {"send": access.is_owner, "decide": access.may_decide, "review": access.is_reviewer}
    about = {"id": context.id, "user_id": transcript.state.setup.user_id, "may": may}
    return json_response(about | updates.update(transcript, access))


async def send(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Message)
    given = body.content
    pieces: list[bodies.Piece] = [given] if isinstance(given, str) else [it.piece() for it in given]
    content = bodies.checked_message(pieces)
    async with context.writer(context.id, may_be_new=True) as writer:
        await writer.send(content, body.key)
        return json_response({"seq": writer.seq}, 202)


async def cancel(context: RequestContext) -> Response:
    await bodies.read(context.request, _Body)
    async with context.writer(context.id) as writer:
        cancelled = await writer.cancel()
        return json_response({"seq": writer.seq, "cancelled": cancelled}, 202)


async def approve(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Approval)
    async with context.writer(context.id) as writer:
        await writer.approve(context.call_id, body.arguments)
        return json_response({"seq": writer.seq}, 202)


async def deny(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Denial)
    async with context.writer(context.id) as writer:
        await writer.deny(context.call_id, body.reason or "")
        return json_response({"seq": writer.seq}, 202)


async def resolve(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Result)
    bodies.checked_text("the result", dump(body.result))
    # From the transcript, so that a retry is known for what it is once the call has finished.
    transcript, _ = await context.reader.read(context.id, context.caller)
    call = transcript.call(context.call_id)
    is_clients = call is not None and call.is_client_tool
    async with context.writer(context.id) as writer:
        await writer.resolve(
            context.call_id, body.result, is_error=body.is_error, is_clients=is_clients
        )
        return json_response({"seq": writer.seq}, 202)


async def stream(context: RequestContext) -> Response:
    request, query = context.request, context.request.query_params
    start = request.headers.get("last-event-id") or query.get("after") or "0"
    after = number("Last-Event-ID or after", start)
    if query.get("events", "false") not in ("true", "false"):
        raise invalid("events is true or false")
    transcript, access = await context.reader.read(context.id, context.caller)
    if (is_raw := query.get("events") == "true") and not access.is_reviewer:
        raise forbidden("only a reviewer may see raw events")
    context.take_stream()
    missed = await context.store.read(context.id, after) if is_raw else None
    return event_stream(_updates(context, transcript, access, after, missed))


async def _updates(
    context: RequestContext,
    transcript: Transcript,
    access: Access,
    after: int,
    missed: Sequence[e.Event] | None,
) -> AsyncGenerator[str, None]:
    for event in missed or ():
        if event.seq <= transcript.state.seq:
            yield frame(encode_event(event), "event")
    told, has_draft = updates.update(transcript, access, after), False
    yield _update(told) + _delta(Delta("reset"))
    async with contextlib.aclosing(context.reader.follow(context.id, transcript)) as news:
        async for transcript, item in news:
            if isinstance(item, Delta):
                if is_drafting(transcript.state):
                    has_draft = item.type != "reset"
                    yield _delta(item)
                continue
            text = "" if missed is None else frame(encode_event(item), "event")
            update = updates.update(transcript, access, told["seq"])
            if text or updates.has_news(update, told):
                text += _update(told := update)
            if has_draft and (ends_attempt(item) or isinstance(item, e.Answered)):
                text, has_draft = text + _delta(Delta("reset")), False
            yield text


def _update(update: dict[str, Any]) -> str:
    return frame(dump(update), "update", update["seq"])


def _delta(delta: Delta) -> str:
    return frame(dump({"type": delta.type, "text": delta.text}), "delta")
