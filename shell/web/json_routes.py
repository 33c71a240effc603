"""The routes for a client of your own: plain JSON, and a stream of updates."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncGenerator, Container, Sequence
from itertools import zip_longest
from mimetypes import guess_extension
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict
from starlette.responses import Response

from turnfold.core.log.codec import encode_event
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import IMAGE_TYPES, user_message
from turnfold.core.views import said
from turnfold.core.views.chat import updates
from turnfold.core.views.chat.access import Access, visible
from turnfold.core.views.chat.actions import has_said_more
from turnfold.core.views.chat.transcript import MessageItem, Transcript, is_drafting
from turnfold.core.views.progress import ends_attempt

from ..errors import LoopError
from . import bodies
from .bodies import HEADERS, forbidden, invalid, json_response, no_such_message
from .reading import number, status_in
from .service import RequestContext, frame
from .writing import Writer

# Most streams are idle, and this is all that they cost. Proxies commonly allow 60 quiet seconds,
# and a client that one cuts off sooner resumes by itself.
_PING_SECONDS = 45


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
    content: str | list[_Part] | None = None
    key: str | None = None
    replaces: str | None = None


class _Rewind(_Body):
    item: str | None = None


class _Signal(_Body):
    value: Any = None
    key: str | None = None


class _Reply(_Body):
    content: str
    key: str | None = None


class _Approval(_Body):
    arguments: dict[str, Any] | None = None
    seen: str | None = None  # the id of the user's latest message, as the approver was shown it


class _Denial(_Body):
    reason: str | None = None


class _Result(_Body):
    result: Any
    is_error: bool = False


async def list_conversations(context: RequestContext) -> Response:
    query = context.request.query_params
    text = bodies.checked_id("q", words) if (words := query.get("q", "").strip()) else None
    logs, cursor = await context.reader.page(context.caller, query, status_in(query), text=text)
    titles = await context.store.titles([log.id for log in logs])
    rows = [
        {
            "id": log.id,
            "user_id": log.user_id,
            "title": titles.get(log.id, ""),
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
    query = context.request.query_params
    rows: list[updates.Data] = []
    logs, cursor = await context.reader.page(
        context.caller, query, "awaiting_approval", oldest_first=True
    )
    for log in logs:
        try:
            transcript, access = await context.reader.read(log.id, context.caller)
        except LoopError:  # deleted since it was listed
            continue
        about = {"conversation_id": log.id, "user_id": log.user_id, "seq": transcript.state.seq}
        rights = {"may_decide": access.may_decide, "may_edit": access.is_reviewer}
        for call in transcript.waiting_calls():
            if call.status == "awaiting_approval" and (shown := visible(call, access)):
                rows.append(updates.data_of(shown) | about | rights)
    rows.sort(key=lambda row: row["at"])
    return json_response({"approvals": rows, "next": cursor})


async def get_conversation(context: RequestContext) -> Response:
    transcript, access = await context.reader.read(context.id, context.caller)
    may = {"send": access.is_owner, "decide": access.may_decide, "review": access.is_reviewer}
    about: dict[str, Any] = {
        "id": context.id,
        "user_id": transcript.state.setup.user_id,
        "may": may,
    }
    about["workflow"] = transcript.state.config.program == "workflow"
    return json_response(about | updates.update(transcript, access))


async def get_attachment(context: RequestContext) -> Response:
    """Only pictures are given as what they are, so that no browser runs an upload as ours."""
    transcript, access = await context.reader.read(context.id, context.caller)
    file = updates.attachment_in(transcript, access, context.request.path_params["digest"])
    if file is None:
        raise LoopError("not_found", "the conversation has no such attachment")
    is_picture = file.media_type in IMAGE_TYPES
    name = quote(file.name or file.digest[:12] + (guess_extension(file.media_type) or ""), safe="")
    disposition = "inline" if is_picture else "attachment"
    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{name}",
        "Content-Security-Policy": f"{HEADERS['Content-Security-Policy']}; sandbox",
        "Cross-Origin-Resource-Policy": "same-site",
    }
    data = await asyncio.to_thread(lambda: base64.b64decode(file.blob.peek()))
    media_type = file.media_type if is_picture else "application/octet-stream"
    return Response(data, 200, HEADERS | headers, media_type)


async def send(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Message)
    if body.replaces is not None:
        return await _replace(context, body, await _stored_message(context, body.replaces))
    if body.content is None:
        raise invalid("content is required")
    content = _content(body.content)
    async with context.writer(context.id, may_be_new=True) as writer:
        await writer.send(content, body.key)
        return _accepted(writer)


async def _replace(context: RequestContext, body: _Message, old: MessageItem | None) -> Response:
    content = None if body.content is None else _content(body.content)
    if content and old and isinstance(body.content, str):
        content += old.message.attachments
    async with context.writer(context.id) as writer:
        await writer.replace(old, content, body.key)
        return _accepted(writer)


def _content(given: str | list[_Part]) -> list[bodies.Piece]:
    return bodies.checked_message(
        [given] if isinstance(given, str) else [it.piece() for it in given]
    )


async def _stored_message(context: RequestContext, id: str) -> MessageItem | None:
    transcript, _ = await context.reader.read(context.id, context.caller)
    return next((it for it in transcript.messages() if it.id == id and it.is_editable), None)


async def rewind(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Rewind)
    old = None if body.item is None else await _stored_message(context, body.item)
    if body.item is not None and old is None:
        raise no_such_message()
    async with context.writer(context.id) as writer:
        await writer.rewind(old.seq if old else None)
        return _accepted(writer)


async def signal(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Signal)
    name = bodies.checked_id("a signal's name", context.request.path_params["name"])
    async with context.writer(context.id) as writer:
        await writer.signal(name, body.value, body.key)
        return _accepted(writer)


async def cancel(context: RequestContext) -> Response:
    await bodies.read(context.request, _Body)
    async with context.writer(context.id) as writer:
        cancelled = await writer.cancel()
        return _accepted(writer, cancelled=cancelled)


async def resume(context: RequestContext) -> Response:
    await bodies.read(context.request, _Body)
    async with context.writer(context.id) as writer:
        await writer.resume()
        return _accepted(writer)


async def pause(context: RequestContext) -> Response:
    await bodies.read(context.request, _Body)
    async with context.writer(context.id) as writer:
        await writer.pause()
        return _accepted(writer)


async def reply(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Reply)
    bodies.checked_message([body.content])
    async with context.writer(context.id) as writer:
        await writer.reply(body.content, body.key)
        return _accepted(writer)


async def approve(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Approval)
    if body.seen is not None:
        transcript, _ = await context.reader.read(context.id, context.caller)
        if has_said_more(transcript, context.call_id, body.seen):
            raise LoopError("conflict", "the customer has written again: read that first")
    async with context.writer(context.id) as writer:
        await writer.approve(context.call_id, body.arguments)
        return _accepted(writer)


async def deny(context: RequestContext) -> Response:
    body = await bodies.read(context.request, _Denial)
    async with context.writer(context.id) as writer:
        await writer.deny(context.call_id, body.reason or "")
        return _accepted(writer)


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
        return _accepted(writer)


def _accepted(writer: Writer, **more: object) -> Response:
    return json_response({"seq": writer.state.seq, **more}, 202)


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
    frames = _updates(context, transcript, access, after, missed)
    return context.stream(transcript, frames, ping=_PING_SECONDS)


async def _updates(
    context: RequestContext,
    transcript: Transcript,
    access: Access,
    after: int,
    missed: Sequence[e.Event] | None,
) -> AsyncGenerator[str, None]:
    unseen = said.withheld(transcript.state)
    for event in missed or ():
        if event.seq <= transcript.state.seq:
            yield await _raw(event, unseen)
    told, has_draft = updates.update(transcript, access, after), False
    yield _update(told) + _delta(Delta("reset"))
    async with contextlib.aclosing(context.reader.follow(context.id, transcript)) as following:
        async for news in following:
            frames = []
            for (transcript, item), later in zip_longest(news, news[1:]):
                if isinstance(item, Delta):
                    if is_drafting(transcript.state):
                        has_draft = item.type != "reset"
                        frames.append(_delta(item))
                    continue
                if missed is not None:
                    frames.append(await _raw(item, said.withheld(transcript.state)))
                is_obsolete = has_draft and (ends_attempt(item) or isinstance(item, e.Answered))
                # One update covers the events that have come together.
                if is_obsolete or later is None or isinstance(later[1], Delta):
                    update = updates.update(transcript, access, told["seq"])
                    if missed is not None or updates.has_news(update, told):
                        frames.append(_update(told := update))
                if is_obsolete:
                    frames.append(_delta(Delta("reset")))
                    has_draft = False
            yield "".join(frames)


async def _raw(event: e.Event, unseen: Container[int]) -> str:
    """What the guards have yet to see is left out. The store overwrites what they have refused."""
    if event.seq in unseen and isinstance(event, e.Imported):
        event = copy_with(event, messages=())
    elif event.seq in unseen:
        event = copy_with(event, message=user_message("[The guards have yet to see this.]"))
    return frame(await asyncio.to_thread(encode_event, event), "event")  # which loads attachments


def _update(update: dict[str, Any]) -> str:
    return frame(dump(update), "update", update["seq"])


def _delta(delta: Delta) -> str:
    return frame(dump({"type": delta.type, "text": delta.text}), "delta")
