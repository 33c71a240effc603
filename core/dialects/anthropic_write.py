"""Writing Anthropic's Messages format."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from ..config import ToolSpec
from ..messages import Document, Image, Message, Opaque, Text, ToolCall, ToolResult
from . import portable
from .portable import encoded, encoded_items, is_blank, wire_id
from .quirks import Target
from .shapes import Json, restored, word

THINKING = ("thinking", "redacted_thinking")
SERVER_CALLS = ("server_tool_use", "mcp_tool_use")

_BRIDGE = ("user", encoded({"type": "text", "text": portable.USER_BRIDGE}))


def tool_definition(spec: ToolSpec) -> Json:
    schema = portable.wire_schema(spec)
    return {"name": spec.name, "description": spec.description, "input_schema": schema}


def write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    written: list[Json] = []
    for message in messages:
        side, blocks = _side(message), _blocks(message, target)
        if written and written[-1]["role"] == side:
            written[-1]["content"] += blocks
        elif any(block["type"] not in THINKING for block in blocks):
            written.append({"role": side, "content": _without_last_thoughts(blocks)})
    return written


def encode_history(system: str, messages: Sequence[Message], target: Target) -> list[bytes]:
    key = f"anthropic {target.origin}"

    def encode(message: Message) -> tuple[str, bytes]:
        blocks = _blocks(message, target)
        if message.role == "assistant":
            blocks = _without_last_thoughts(_without_unanswered(blocks))
        return _side(message), encoded_items(blocks)

    pieces = [message.derive(key, encode) for message in messages]
    # A paused reply goes back as it came: the next reply holds the results of its server calls.
    for index in _paused(messages):
        pieces[index] = messages[index].derive(
            f"{key} paused", lambda reply: ("assistant", encoded_items(_blocks(reply, target)))
        )
    if pieces and pieces[0][0] == "assistant":
        pieces[0] = _opening(messages, target) or pieces[0]
    pieces = [piece for piece in pieces if piece[1]]
    if not pieces or pieces[0][0] != "user":
        pieces.insert(0, _BRIDGE)
    turns = [
        b'{"role":"%b","content":[%b]}' % (side.encode(), b",".join([blocks for _, blocks in run]))
        for side, run in groupby(pieces, itemgetter(0))
    ]
    head = b'"system":%b,' % encoded(system) if system else b""
    return [head, b'"messages":[', b",".join(turns), b"]"]


def _paused(messages: Sequence[Message]) -> list[int]:
    """The plain replies that nobody but the model has spoken after."""
    last = len(messages) - 1
    return [
        index
        for index, message in enumerate(messages)
        if message.role == "assistant"
        and (index == last or _continues(messages[index + 1], message))
    ]


def _continues(message: Message, earlier: Message) -> bool:
    """Whether `message` could hold the result of a server call that `earlier` left open."""
    return _side(message) == "assistant" and all(
        any(isinstance(part, Opaque) for part in reply.parts) for reply in (message, earlier)
    )


def _opening(messages: Sequence[Message], target: Target) -> tuple[str, bytes] | None:
    """The first reply after a cut, if it holds server results whose calls were cut off."""
    blocks = _blocks(messages[0], target)
    calls = {word(block, "id") for block in blocks} | {""}
    whole = [block for block in blocks if word(block, "tool_use_id") in calls]
    if len(whole) == len(blocks):
        return None
    if messages[0].role == "assistant" and 0 not in _paused(messages):
        whole = _without_last_thoughts(_without_unanswered(whole))
    return "assistant", encoded_items(whole)


def _without_unanswered(blocks: list[Json]) -> list[Json]:
    answered = {word(block, "tool_use_id") for block in blocks}
    return [b for b in blocks if b["type"] not in SERVER_CALLS or word(b, "id") in answered]


def _without_last_thoughts(blocks: list[Json]) -> list[Json]:
    """A message may not end in thinking, as a truncated reply does."""
    while blocks and blocks[-1]["type"] in THINKING:
        blocks.pop()
    return blocks


def _side(message: Message) -> str:
    return "assistant" if message.role in ("assistant", "tool_call") else "user"


def _blocks(message: Message, target: Target) -> list[Json]:
    if message.role == "tool_result":
        return [_result(part, target) for part in message.parts if isinstance(part, ToolResult)]
    if _side(message) == "user":
        return portable.user_content(message, lambda part: _text(part, target), _media)
    blocks = []
    for part in message.parts:
        match part:
            case Text() if not is_blank(part.text):
                blocks.append(_text(part, target))
            case ToolCall():
                blocks.append(_call(part, target))
            case Opaque() if _is_block(block := restored(part, target.origin)):
                blocks.append(block)
    return blocks


def _is_block(block: Json) -> bool:
    """Not so a part that the same server wrote in another format."""
    return word(block, "type") not in ("", "reasoning")


def _text(part: Text, target: Target) -> Json:
    return {"type": "text", "text": part.text} | restored(part.extra, target.origin)


def _call(call: ToolCall, target: Target) -> Json:
    block = {
        "type": "tool_use",
        "id": wire_id(call.id, target),
        "name": portable.wire_name(call.name),
        "input": call.arguments,
    }
    return block | restored(call.extra, target.origin) | block


def _result(result: ToolResult, target: Target) -> Json:
    text = portable.NO_OUTPUT if is_blank(result.content) else result.content
    content: str | list[Json] = text
    if result.attachments:
        words = [] if is_blank(result.content) else [{"type": "text", "text": text}]
        content = [*words, *map(_media, result.attachments)]
        if result.is_error:  # an error result may hold only text
            content = "\n".join([text, *map(portable.as_words, result.attachments)])
    return {
        "type": "tool_result",
        "tool_use_id": wire_id(result.call_id, target),
        "content": content,
        "is_error": result.is_error,
    }


def _media(media: Image | Document) -> Json:
    source = (
        {"type": "url", "url": media.url}
        if media.url
        else {"type": "base64", "media_type": media.media_type, "data": media.data}
    )
    if portable.is_picture(media):
        return {"type": "image", "source": source}
    if portable.is_pdf(media):
        title = {"title": media.name} if isinstance(media, Document) and media.name else {}
        return {"type": "document", "source": source} | title
    return {"type": "text", "text": portable.as_words(media)}
