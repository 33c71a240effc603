"""Reading what a client posts, its limits, and the answer that refuses it."""

import base64
import logging
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response

from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import Document, Image, is_blank, user_message

from ..errors import LoopError

# What one request or one user may ask of a server process.
BODY_BYTES = 32 * 1024 * 1024
HISTORY_BYTES = 256 * 1024 * 1024  # a chat protocol's body, which repeats every old attachment
BODY_VALUES = 1_000_000  # counted before parsing, which holds up every other request
BODY_ENTRIES = 50_000  # messages, their parts and the like, each of which is validated
TEXT_CHARS = 1_000_000  # of a message, a result, a reason or edited arguments
ID_CHARS = 200  # of a conversation's id, or a key
ATTACHMENTS = 20  # in a message
ATTACHMENT_BYTES = 5 * 1024 * 1024
QUEUED_MESSAGES = 100  # in a conversation
CLIENT_TOOLS = 128
CLIENT_TOOL_CHARS = 32_000  # of its description and schema
STREAMS = 10_000
STREAMS_PER_USER = 200
PAGE, LARGEST_PAGE = 50, 200


# Nothing here is a page, so no browser may treat it as one.
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}

_STATUS = {
    "invalid_input": 400,
    "unauthenticated": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "busy": 409,
    "ended": 409,
    "too_large": 413,
    "unsupported_media_type": 415,
    "blocked": 422,
    "too_many": 429,
}

_log = logging.getLogger("turnfold")


def invalid(message: str) -> LoopError:
    return LoopError("invalid_input", message)


def forbidden(message: str) -> LoopError:
    return LoopError("forbidden", message)


def too_large(what: str, limit: int, unit: str) -> LoopError:
    return LoopError("too_large", f"{what} is over the limit of {limit:,} {unit}")


def no_such_message() -> LoopError:
    return invalid("the history has no such message of the user's")


def json_response(data: Any, status: int = 200) -> Response:
    return Response(dump(data), status, HEADERS, "application/json")


def refusal(error: LoopError, request: HTTPConnection) -> Response:
    status, message = _STATUS.get(error.kind), error.message
    if status is None:  # our own trouble, whose text may name a file or a server
        _log.error("a request failed: %s", error)
        status = 503 if error.kind in ("store_error", "engine_error") else 500
        message = "the server could not do this; its log says why"
    if request.headers.get("sec-fetch-mode") == "navigate":  # a person has opened the address
        return Response(f"{message[:1].upper()}{message[1:]}.", status, HEADERS, "text/plain")
    return json_response({"error": {"kind": error.kind, "message": message}}, status)


Model = TypeVar("Model", bound=BaseModel)
Piece = str | Image | Document

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,]*)(?:;[^;,]*){0,5};base64,")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


async def read(request: Request, model: type[Model], *, is_history: bool = False) -> Model:
    """Another site cannot make a browser post JSON without asking first, as it can a form."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json":
        raise LoopError("unsupported_media_type", "the Content-Type must be application/json")
    body = await _read_bytes(request, HISTORY_BYTES if is_history else BODY_BYTES)
    if sum(map(body.count, b",[{")) > BODY_VALUES:
        raise too_large("the body", BODY_VALUES, "commas and brackets")
    try:
        data = parse(body.decode("utf-8-sig")) if body.strip() else {}
    except ValueError as error:
        raise invalid(f"the body is not valid JSON: {error}") from None
    return validated(model, data)


def validated(model: type[Model], data: Any) -> Model:
    if not isinstance(data, dict):
        raise invalid("the body must be a JSON object")
    if _entries(data) > BODY_ENTRIES:
        raise too_large("the body", BODY_ENTRIES, "messages and parts")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = error.errors(include_input=False)[:3]
        causes = (f"{'.'.join(map(str, it['loc']))[:200]}: {it['msg'][:200]}" for it in faults)
        raise invalid("; ".join(causes)) from None


def _entries(body: dict[str, Any]) -> int:
    """Of the lists that a protocol defines. Those in results and arguments lie elsewhere."""
    lists = [body.get(name) for name in ("messages", "content", "tools", "context", "resume")]
    count = sum(len(each) for each in lists if isinstance(each, list | dict))
    messages = body.get("messages")
    if count <= BODY_ENTRIES:
        for message in [body.get("message"), *(messages if isinstance(messages, list) else ())]:
            fields = message.values() if isinstance(message, dict) else ()
            count += sum(len(each) for each in fields if isinstance(each, list))
    return count


async def _read_bytes(request: Request, limit: int) -> bytearray:
    refusal = too_large("the body", limit, "bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > limit:
        raise refusal
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise refusal
    except ClientDisconnect:
        raise invalid("the body was cut short") from None
    return body


def checked_id(what: str, id: str) -> str:
    if not 0 < len(id) <= ID_CHARS or _CONTROL.search(id):
        raise invalid(f"{what} is 1 to {ID_CHARS} characters, and no control character")
    return id


def checked_text(what: str, text: str) -> str:
    if len(text) > TEXT_CHARS:
        raise too_large(what, TEXT_CHARS, "characters")
    return text


def checked_content(pieces: Sequence[Piece], what: str) -> list[Piece]:
    texts = [piece for piece in pieces if isinstance(piece, str)]
    checked_text(what, "\n".join(texts))
    if len(pieces) - len(texts) > ATTACHMENTS:
        raise too_large(what, ATTACHMENTS, "attachments")
    if sum(piece.size for piece in pieces if not isinstance(piece, str)) > BODY_BYTES:
        raise too_large(what, BODY_BYTES, "bytes")
    return list(pieces)


def checked_message(pieces: Sequence[Piece]) -> list[Piece]:
    """The log would refuse a blank one too, but only after it had been begun."""
    if is_blank(user_message(checked := checked_content(pieces, "the message"))):
        raise invalid("the message is empty")
    return checked


def attachment(data: str, media_type: str, name: str = "") -> Image | Document:
    if len(data) > 4 * -(-ATTACHMENT_BYTES // 3):
        raise too_large("an attachment", ATTACHMENT_BYTES, "bytes")
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise invalid("an attachment's data must be base64") from None
    if not content:
        raise invalid("an attachment is empty")
    if not _MEDIA_TYPE.fullmatch(media_type := media_type.partition(";")[0].strip().lower()):
        raise invalid("an attachment needs a media type, such as image/png")
    file = Document(data, media_type, name=name and checked_id("a file's name", name))
    if file.media_type.startswith("image/"):  # which is what its bytes say, where they tell
        return Image(file.blob, file.media_type, name=file.name)
    return file


def attachment_in_url(url: str, media_type: str = "", name: str = "") -> Image | Document:
    """Any other URL would have the provider, or our own network, fetch what a stranger chose."""
    if (found := _DATA_URL.match(url)) is None:
        raise invalid("attachments by URL are refused: send the data, in base64")
    return attachment(url[found.end() :], media_type or found[1], name)
