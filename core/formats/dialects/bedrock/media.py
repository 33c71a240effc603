"""Converse's blocks for images, documents and video."""

import re

from turnfold.core.values.messages import Document, Image

from .. import portable
from ..shapes import Json, word
from .families import Family

_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {
    **{kind: ("image", kind.removeprefix("image/")) for kind in sorted(portable.IMAGE_TYPES)},
    portable.PDF: ("document", "pdf"),
    "application/msword": ("document", "doc"),
    f"{_OFFICE}.wordprocessingml.document": ("document", "docx"),
    "application/vnd.ms-excel": ("document", "xls"),
    f"{_OFFICE}.spreadsheetml.sheet": ("document", "xlsx"),
    "text/plain": ("document", "txt"),
    "text/markdown": ("document", "md"),
    "text/csv": ("document", "csv"),
    "text/html": ("document", "html"),
    "video/mp4": ("video", "mp4"),
    "video/webm": ("video", "webm"),
    "video/quicktime": ("video", "mov"),
    "video/x-matroska": ("video", "mkv"),
}
_TYPES = {form: media_type for media_type, (_, form) in _FORMATS.items()} | {"jpg": "image/jpeg"}


def kind_of(media: Image | Document, family: Family) -> tuple[str, str] | None:
    """Its block's key and format, or None if it must go as words. Bedrock fetches from S3 only."""
    if media.url and not (family.reads_s3 and media.url.startswith("s3://")):
        return None
    if media.data and media.media_type.startswith("text/"):  # documents are few, and text is not
        return None
    found = _FORMATS.get(media.media_type or _TYPES.get(media.url.rpartition(".")[2].lower(), ""))
    is_unwatchable = found and found[0] == "video" and "video" not in family.in_results
    return None if is_unwatchable else found


def write_media(media: Image | Document, kind: tuple[str, str], number: int) -> Json:
    """A document's `number` keeps its name apart from the others in the request."""
    source = {"s3Location": {"uri": media.url}} if media.url else {"bytes": media.data}
    key, form = kind
    if key != "document":
        return {key: {"format": form, "source": source}}
    given = media.name if isinstance(media, Document) else ""
    name = re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", given[:150]).strip() or "Document"
    return {key: {"format": form, "name": f"{name} ({number})", "source": source}}


def read_media(block: Json) -> Image | Document | None:
    key = next((key for key in ("image", "document", "video") if key in block), "")
    fields = block.get(key)
    data = word(fields, "source", "bytes") or word(fields, "source", "text").encode()
    url = word(fields, "source", "s3Location", "uri")
    if not (data or url):
        return None
    media_type = _TYPES.get(word(fields, "format") or "txt", f"{key}/{word(fields, 'format')}")
    if key == "image":
        return Image(data, media_type, url=url)
    return Document(data, media_type, url=url, name=word(fields, "name"))
