"""Converse's blocks for images, documents and video."""

import re
from functools import lru_cache
from typing import NamedTuple

from ...values.messages import Document, Image
from ..shapes import Json, word
from ..writing import IMAGE_TYPES, PDF

# How the models behind Converse differ. Each refuses the blocks that it does not know.


class Family(NamedTuple):
    """The defaults suit any model. Blocks are named by their one key, such as "image"."""

    in_results: tuple[str, ...] = ()  # the media that a tool's result may hold
    beside_results: tuple[str, ...] = ()  # the blocks that may share a message with results
    has_error_status: bool = False
    takes_back: tuple[str, ...] = ()  # of signed, unsigned and redacted reasoning, and server_tools
    caches_after: tuple[str, ...] = ()  # the blocks that a cache point may follow
    reads_s3: bool = True
    has_native_output: bool = True


# An application's inference profile hides its model, which is then likely to be one and the same.
UNKNOWN = Family(has_error_status=True, takes_back=("signed", "redacted", "server_tools"))

_CLAUDE = Family(
    in_results=("image", "document"),
    beside_results=("text", "image"),
    has_error_status=True,
    takes_back=("signed", "redacted"),
    caches_after=("text", "image", "toolResult", "toolSpec"),
    reads_s3=False,
)
_NOVA = Family(
    in_results=("image", "video"),
    beside_results=("text", "image", "document", "video"),
    has_error_status=True,
    takes_back=("server_tools",),
    caches_after=("text",),
    has_native_output=False,
)

_FAMILIES = {
    r"claude-(v\d|instant|3-(haiku|sonnet|opus)|3-5-sonnet)": _CLAUDE._replace(
        caches_after=(), has_native_output=False
    ),
    r"claude-(3-|\w+-4-(1-)?20)": _CLAUDE._replace(has_native_output=False),
    r"claude": _CLAUDE,
    r"amazon\.nova": _NOVA,
    r"openai\.": Family(takes_back=("unsigned", "redacted")),
    r"(moonshot\w*|minimax)\.": Family(takes_back=("unsigned",)),
    r"(amazon|meta|cohere|ai21|writer)\.": Family(has_native_output=False),
    r"[a-z]\.[a-z]": Family(),  # any other maker's
}


@lru_cache(maxsize=256)
def family_of(model: str) -> Family:
    return next((family for name, family in _FAMILIES.items() if re.search(name, model)), UNKNOWN)


# Converse's blocks for images, documents and video.


_OFFICE = "application/vnd.openxmlformats-officedocument"
_FORMATS = {
    **{kind: ("image", kind.removeprefix("image/")) for kind in sorted(IMAGE_TYPES)},
    PDF: ("document", "pdf"),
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
