"""What Claude needs of a request, whichever format and provider it is reached through."""

import re
from base64 import b64decode
from collections.abc import Mapping
from functools import lru_cache, partial
from itertools import chain, count, repeat
from struct import error as StructError
from struct import unpack_from
from typing import Any

from attrs import evolve

from ...values.config import ModelSpec, ToolSpec
from ...values.exchange import Request, Response
from ...values.jsontext import dump, parse
from ...values.messages import (
    Attachment,
    Image,
    Message,
    Part,
    ToolCall,
    is_from_model,
    is_picture,
    thinned,
)
from ..shapes import Json
from . import is_blank, wire_schema

_VERSION = re.compile(r"claude-(?:opus|sonnet|haiku|fable|mythos)-(\d)(?:[-.](\d))?(?!\d)")


def is_claude(model: ModelSpec) -> bool:
    return model.provider == "anthropic" or "claude" in model.name.lower()


def may_be_claude(model: ModelSpec) -> bool:
    """A gateway's alias, or an inference profile of Bedrock's, hides the name."""
    return model.dialect in ("anthropic", "bedrock") or is_claude(model)


def output_tokens(model: ModelSpec, stream: bool) -> int:
    """The limit that Anthropic advises, or a modest one for a model that may not allow it.

    A reply that is not streamed gets less, as it must be whole before the connection times out.
    """
    found = _VERSION.search(model.name)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    if version < (4, 0):
        return 8192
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


# Arguments whose names Claude refuses, such as `$top`, go by others on the wire


_NOT_IN_A_KEY = re.compile(r"[^A-Za-z0-9_.-]")


@lru_cache(maxsize=1024)
def _plain_keys(tool: ToolSpec) -> dict[str, str]:
    """The name on the wire, for each argument that needs another."""
    own = wire_schema(tool)["properties"]
    taken, plain = set(own), {}
    for name in own:
        if (stem := _NOT_IN_A_KEY.sub("_", name)[:64] or "_") != name:
            numbered = (f"{stem[:58]}{number}" for number in count(2))
            plain[name] = next(it for it in chain([stem], numbered) if it not in taken)
            taken.add(plain[name])
    return plain


def with_plain_keys(tool: ToolSpec) -> ToolSpec:
    if not (plain := _plain_keys(tool)):
        return tool
    schema = wire_schema(tool)
    shapes, schema["properties"] = schema["properties"], {}
    for name, shape in shapes.items():
        is_titled = name in plain and isinstance(shape, dict)  # so the model still reads its name
        schema["properties"][plain.get(name, name)] = (
            shape | {"title": name} if is_titled else shape
        )
    if "required" in schema:
        schema["required"] = [plain.get(name, name) for name in schema["required"]]
    return evolve(tool, schema=dump(schema))


def for_the_wire(request: Request) -> Request:
    """With plain names for its tools' arguments, in the calls of its history too."""
    if not (odd := tuple([tool for tool in request.tools if _plain_keys(tool)])):
        return request
    names = {tool.name: _plain_keys(tool) for tool in odd}
    rename = partial(_renamed, names)
    messages = [it.derive(odd, rename) if it.role == "tool_call" else it for it in request.messages]
    return evolve(request, tools=tuple(map(with_plain_keys, request.tools)), messages=messages)


def from_the_wire(response: Response, tools: tuple[ToolSpec, ...]) -> Response:
    """With its calls' arguments under the names that their tools know."""
    called = {call.name for call in response.message.tool_calls}
    odd = [tool for tool in tools if tool.name in called and _plain_keys(tool)]
    names = {it.name: {plain: own for own, plain in _plain_keys(it).items()} for it in odd}
    return evolve(response, message=_renamed(names, response.message)) if odd else response


def _renamed(names: Mapping[str, Mapping[str, str]], reply: Message) -> Message:
    def rename(part: Part) -> Part:
        if not isinstance(part, ToolCall) or part.name not in names or part.arguments_error:
            return part
        new = names[part.name]
        return evolve(part, arguments={new.get(key, key): it for key, it in part.arguments.items()})

    return Message(reply.role, tuple(map(rename, reply.parts)))


# The images that Claude takes


_MOST_IMAGES = 100
_MOST_WITH_A_LARGE_ONE = 20
_LARGE_SIDE, _LARGEST_SIDE = 2000, 8000  # pixels
_LARGEST_IMAGE = 5 * 2**20 * 3 // 4  # bytes, which are 5 MiB as base64

_LEFT_OUT = "[An older image was left out here, as the request had too many.]"
_TOO_LARGE = "[An image was left out here: this model takes none over 3.9 MB or 8,000 pixels.]"


def within_image_limit(messages: list[Message], most: int = _MOST_IMAGES) -> list[Message]:
    """The history without any image that is too large, and without the oldest of too many.

    Those leave in batches, so that most requests still begin as the one before them did.
    """
    unfit = {at: it.derive("unfit", _unfit) for at, it in enumerate(messages) if it.attachments}
    if not unfit:
        return messages
    messages = thinned(messages, {at: notes for at, notes in unfit.items() if any(notes)}, 0)
    holders = [at for at in unfit if not is_from_model(messages[at])]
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


def _unfit(message: Message) -> tuple[str | None, ...]:
    def is_unfit(image: Attachment) -> bool:
        return image.size > _LARGEST_IMAGE or _longest_side(image) > _LARGEST_SIDE

    each = message.attachments
    return tuple(_TOO_LARGE if is_picture(it) and is_unfit(it) else None for it in each)


def _which_are_large(message: Message) -> list[bool]:
    """Data whose size cannot be read counts as large. A link does not, as we never fetch it."""
    images = (each for each in message.attachments if isinstance(each, Image))
    return [not it.url and not 0 < _longest_side(it) <= _LARGE_SIDE for it in images]


def _longest_side(image: Attachment) -> int:
    try:
        return max(_sides(b64decode(image.data)))
    except (ValueError, StructError):
        return 0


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
