"""Reading what a client posts. Nothing in it is trusted."""

import base64
import re
from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import ClientDisconnect, Request

from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Document, Image, is_blank, user_message

from ..errors import LoopError
from . import limits
from .refusals import invalid, too_large

Model = TypeVar("Model", bound=BaseModel)
Piece = str | Image | Document

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,]*)(?:;[^;,]*){0,5};base64,")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


async def read(request: Request, model: type[Model]) -> Model:
    """Another site cannot make a browser post JSON without asking first, as it can a form."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type != "application/json":
        raise LoopError("unsupported_media_type", "the Content-Type must be application/json")
    body = await _read_bytes(request)
    if sum(map(body.count, b",[{")) > limits.BODY_VALUES:
        raise too_large("the body", limits.BODY_VALUES, "commas and brackets")
    try:
        data = parse(body.decode("utf-8-sig")) if body.strip() else {}
    except ValueError as error:
        raise invalid(f"the body is not valid JSON: {error}") from None
    return validated(model, data)


def validated(model: type[Model], data: Any) -> Model:
    if not isinstance(data, dict):
        raise invalid("the body must be a JSON object")
    if _entries(data) > limits.BODY_ENTRIES:
        raise too_large("the body", limits.BODY_ENTRIES, "messages and parts")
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
    if count <= limits.BODY_ENTRIES:
        for message in [body.get("message"), *(messages if isinstance(messages, list) else ())]:
            fields = message.values() if isinstance(message, dict) else ()
            count += sum(len(each) for each in fields if isinstance(each, list))
    return count


async def _read_bytes(request: Request) -> bytes:
    refusal = too_large("the body", limits.BODY_BYTES, "bytes")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > limits.BODY_BYTES:
        raise refusal
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limits.BODY_BYTES:
                raise refusal
    except ClientDisconnect:
        raise invalid("the body was cut short") from None
    return bytes(body)


def checked_id(what: str, id: str) -> str:
    if not 0 < len(id) <= limits.ID_CHARS or _CONTROL.search(id):
        raise invalid(f"{what} is 1 to {limits.ID_CHARS} characters, and no control character")
    return id


def checked_text(what: str, text: str) -> str:
    if len(text) > limits.TEXT_CHARS:
        raise too_large(what, limits.TEXT_CHARS, "characters")
    return text


def checked_content(pieces: Sequence[Piece], what: str) -> list[Piece]:
    texts = [piece for piece in pieces if isinstance(piece, str)]
    checked_text(what, "\n".join(texts))
    if len(pieces) - len(texts) > limits.ATTACHMENTS:
        raise too_large(what, limits.ATTACHMENTS, "attachments")
    return list(pieces)


def checked_message(pieces: Sequence[Piece]) -> list[Piece]:
    """The log would refuse a blank one too, but only after it had been begun."""
    if is_blank(user_message(checked := checked_content(pieces, "the message"))):
        raise invalid("the message is empty")
    return checked


def attachment(data: str, media_type: str, name: str = "") -> Image | Document:
    if len(data) > 4 * -(-limits.ATTACHMENT_BYTES // 3):
        raise too_large("an attachment", limits.ATTACHMENT_BYTES, "bytes")
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        raise invalid("an attachment's data must be base64") from None
    if not content:
        raise invalid("an attachment is empty")
    if not _MEDIA_TYPE.fullmatch(media_type := media_type.partition(";")[0].strip().lower()):
        raise invalid("an attachment needs a media type, such as image/png")
    if media_type.startswith("image/"):
        return Image(data, media_type)
    return Document(data, media_type, name=name and checked_id("a file's name", name))


def attachment_in_url(url: str, media_type: str = "", name: str = "") -> Image | Document:
    """Any other URL would have the provider, or our own network, fetch what a stranger chose."""
    if (found := _DATA_URL.match(url)) is None:
        raise invalid("attachments by URL are refused: send the data, in base64")
    return attachment(url[found.end() :], media_type or found[1], name)
