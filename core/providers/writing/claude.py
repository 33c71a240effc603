"""What Claude needs of a request, whichever format and provider it is reached through."""

import re
from base64 import b64decode
from itertools import repeat
from struct import error as StructError
from struct import unpack_from
from typing import Any

from ...values.config import ModelSpec
from ...values.jsontext import parse
from ...values.messages import (
    Attachment,
    Image,
    Message,
    is_from_model,
    thinned,
)
from ..shapes import Json
from . import is_blank

_VERSION = re.compile(r"claude-(?:opus|sonnet|haiku|fable|mythos)-(\d)(?:[-.](\d))?(?!\d)")


def is_claude(model: ModelSpec) -> bool:
    return model.provider == "anthropic" or "claude" in model.name.lower()


def output_tokens(model: ModelSpec, stream: bool) -> int | None:
    """The limit that Anthropic advises, for a model that is known to allow it.

    A reply that is not streamed gets less, as it must be whole before the connection times out.
    """
    found = _VERSION.search(model.name)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    if not (4, 0) <= version < (6, 0):
        return None
    # Before 4.5, a request is refused unless its input and this limit fit the window together.
    return 64_000 if stream and version >= (4, 5) else 16_000


def cache_mark(model: ModelSpec) -> Any:
    """The `cache_control` of a breakpoint. A setting may change its lifetime, or remove it."""
    return parse(model.settings).get("cache_control", {"type": "ephemeral"})


def system_blocks(system: str, volatile: str, mark: Json) -> list[Json]:
    """The system prompt with a breakpoint before the state, for all conversations to share."""
    stable, state, rest = system.rpartition(volatile) if volatile else (system, "", "")
    stable = stable.removesuffix("\n\n") if state else stable
    blocks: list[Json] = [
        {"type": "text", "text": stable, "cache_control": mark},
        {"type": "text", "text": state + rest},
    ]
    return [block for block in blocks if not is_blank(block["text"])]


# Keeping a request within the number of images that Claude takes.


_MOST_IMAGES = 100
_MOST_WITH_A_LARGE_ONE = 20
_LARGE_SIDE = 2000  # pixels

_LEFT_OUT = "[An older image was left out here, as the request had too many.]"


def within_image_limit(messages: list[Message], most: int = _MOST_IMAGES) -> list[Message]:
    """The history without its oldest images, if it has too many.

    They leave in batches, so that most requests still begin as the one before them did.
    """
    holders = [
        at
        for at, message in enumerate(messages)
        if message.attachments and not is_from_model(message)
    ]
    sent: list[bool] = []  # for each image still in the request, whether it is large
    dropped = unseen = edited_at = previous = 0
    for at in holders:
        if any(map(is_from_model, messages[previous : at + 1])):
            unseen = 0
        previous = at
        if images := messages[at].derive("large images", _which_are_large):
            sent += images
            unseen += len(images)
            limit = _MOST_WITH_A_LARGE_ONE if any(sent) else most
            if len(sent) > limit:
                keep = min(limit, max(unseen, limit * 3 // 4))
                dropped, sent, edited_at = dropped + len(sent) - keep, sent[-keep:], at
    if not dropped:
        return messages
    leaving = repeat(_LEFT_OUT, dropped)

    def note(attachment: Attachment) -> str | None:
        return next(leaving, None) if isinstance(attachment, Image) else None

    notes = {at: tuple(map(note, messages[at].attachments)) for at in holders}
    return thinned(messages, notes, edited_at)


def _which_are_large(message: Message) -> list[bool]:
    return [_is_large(each) for each in message.attachments if isinstance(each, Image)]


def _is_large(image: Image) -> bool:
    """Data whose size cannot be read counts as large. A link does not, as we never fetch it."""
    try:
        return not image.url and not 0 < max(_sides(b64decode(image.data))) <= _LARGE_SIDE
    except (ValueError, StructError):
        return True


def _sides(data: bytes) -> tuple[int, ...]:
    """The width and the height, from the header of a PNG, GIF, WebP or JPEG."""
    if data.startswith(b"\x89PNG"):
        return unpack_from(">II", data, 16)
    if data.startswith(b"GIF"):
        return unpack_from("<HH", data, 6)
    if data[8:16] == b"WEBPVP8X":
        return tuple(int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27))
    if data[8:16] == b"WEBPVP8L":
        return tuple((unpack_from("<I", data, 21)[0] >> shift & 0x3FFF) + 1 for shift in (0, 14))
    if data[8:16] == b"WEBPVP8 ":
        return tuple(side & 0x3FFF for side in unpack_from("<HH", data, 26))
    at = 2
    while data[at : at + 1] == b"\xff":
        marker, length = unpack_from(">BH", data, at + 1)
        if marker in (0xC0, 0xC1, 0xC2):  # the start of a JPEG's frame
            return unpack_from(">HH", data, at + 5)
        at += 2 + length
    raise ValueError("not an image")
