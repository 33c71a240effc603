"""Writing Anthropic's Messages format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ...schema.subsets import for_claude
from ...values.config import ModelSpec, ToolSpec
from ...values.exchange import Request
from ...values.jsontext import parse
from ...values.messages import (
    Attachment,
    Document,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    derive_all,
    in_words,
    is_from_model,
    is_picture,
)
from ..protocol import Options, Target, Writer
from ..reading.anthropic import THINKING
from ..shapes import Json, other_fields, restored, word
from . import (
    USER_BRIDGE,
    claude,
    encoded,
    encoded_items,
    extended,
    flat_fields,
    is_blank,
    is_pdf,
    output_of,
    user_content,
    wire_id,
    wire_name,
    wire_schema,
)
from .claude import within_image_limit

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")

_BRIDGE = encoded({"type": "text", "text": USER_BRIDGE})
_USER, _ASSISTANT = b'{"role":"user","content":[', b'{"role":"assistant","content":['
# What lies between the blocks of one side and those of the next. The user must speak first.
_TURNS = {
    ("", "user"): _USER,
    ("", "assistant"): _USER + _BRIDGE + b"]}," + _ASSISTANT,
    ("user", "assistant"): b"]}," + _ASSISTANT,
    ("assistant", "user"): b"]}," + _USER,
}


def _tool_definition(spec: ToolSpec) -> Json:
    schema = wire_schema(claude.with_plain_keys(spec))
    return {"name": spec.name, "description": spec.description, "input_schema": schema}


def _write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    written: list[Json] = []
    for message in messages:
        side, blocks = _side(message), _blocks(message, target)
        if written and written[-1]["role"] == side:
            written[-1]["content"] += blocks
        elif any(block["type"] not in THINKING for block in blocks):
            written.append({"role": side, "content": _without_last_thoughts(blocks)})
    return written


class _Piece(NamedTuple):
    """One message, encoded. A server's own call and its result may be in different replies."""

    side: str
    blocks: bytes
    halves: frozenset[str]  # the ids of the server calls that are not whole in this message


def _encode_history(
    system: str | list[Json], messages: Sequence[Message], target: Target
) -> list[bytes]:
    key, encode = f"anthropic {target.origin}", partial(_piece, target, frozenset())
    pieces = derive_all(messages, key, encode)
    for index, lone in _lone_halves(messages, pieces, target):
        pieces[index] = messages[index].derive((key, lone), partial(_piece, target, lone))
    body = [b'"system":%b,' % encoded(system) if system else b"", b'"messages":[']
    last = ""
    for side, blocks, _ in pieces:
        if blocks:
            body += (b"," if side == last else _TURNS[last, side], blocks)
            last = side
    if last != "user" and not (pieces and pieces[-1].blocks and _is_own(messages[-1], target)):
        body += (_TURNS[last, "user"], _BRIDGE)
    return [*body, b"]}]"]


def _is_own(reply: Message, target: Target) -> bool:
    """A paused reply goes back as the last word, but only to the server that paused."""
    origins = {part.origin for part in reply.parts if isinstance(part, Opaque)}
    return origins <= {target.origin} or any(map(_server_call, _blocks(reply, target)))


def _piece(target: Target, leave_out: frozenset[str], message: Message) -> _Piece:
    blocks = [block for block in _blocks(message, target) if _server_call(block) not in leave_out]
    mentions = Counter(filter(None, map(_server_call, blocks)))
    halves = frozenset(call_id for call_id, times in mentions.items() if times == 1)
    return _Piece(_side(message), encoded_items(_without_last_thoughts(blocks)), halves)


def _server_call(block: Json) -> str:
    """The id of the server's own call that this block makes or answers, if any."""
    if block["type"] in _SERVER_CALLS:
        return word(block, "id")
    return "" if block["type"] == "tool_result" else word(block, "tool_use_id")


def _lone_halves(
    messages: Sequence[Message], pieces: list[_Piece], target: Target
) -> Iterator[tuple[int, frozenset[str]]]:
    """Results whose call a window has cut off, and calls whose result can no longer come."""
    split = [(index, piece.halves) for index, piece in enumerate(pieces) if piece.halves]
    mentions = Counter(call_id for _, halves in split for call_id in halves)
    for index, halves in split:
        lone = {call_id for call_id in halves if mentions[call_id] == 1}
        later = (messages[at] for at in range(index + 1, len(messages)))
        if lone and all(message.role == "tool_result" for message in later):
            lone -= {word(block, "id") for block in _blocks(messages[index], target)}  # still open
        if lone:
            yield index, frozenset(lone)


def _without_last_thoughts(blocks: list[Json]) -> list[Json]:
    """A message may not end in thinking, as a truncated reply does."""
    while blocks and blocks[-1]["type"] in THINKING:
        blocks.pop()
    return blocks


def _side(message: Message) -> str:
    return "assistant" if is_from_model(message) else "user"


def _blocks(message: Message, target: Target) -> list[Json]:
    if message.role == "tool_result":
        return [_result(part, target) for part in message.parts if isinstance(part, ToolResult)]
    if _side(message) == "user":
        return user_content(message, target, lambda part: _text(part, target), _media)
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
        "name": wire_name(call.name),
        "input": call.arguments,
    }
    return block | restored(call.extra, target.origin) | block


def _result(result: ToolResult, target: Target) -> Json:
    text = output_of(result)
    content: str | list[Json] = text
    if result.attachments:
        words = [] if is_blank(result.content) else [{"type": "text", "text": text}]
        content = [*words, *map(_media, result.attachments)]
        if result.is_error:  # an error result may hold only text
            content = "\n".join([text, *map(in_words, result.attachments)])
    return {
        "type": "tool_result",
        "tool_use_id": wire_id(result.call_id, target),
        "content": content,
        "is_error": result.is_error,
    }


def _media(media: Attachment) -> Json:
    source = (
        {"type": "url", "url": media.url}
        if media.url
        else {"type": "base64", "media_type": media.media_type, "data": media.data}
    )
    if is_picture(media):
        return {"type": "image", "source": source}
    if is_pdf(media):
        title = {"title": media.name} if isinstance(media, Document) and media.name else {}
        return {"type": "document", "source": source} | title
    return {"type": "text", "text": in_words(media)}


# The rest of the body


_SPARE = 2  # of the four cache breakpoints that a request may have, beside our own two


def _fields(options: Options, target: Target) -> Json:
    limit = claude.output_tokens(options.model, options.stream)
    defaults = {"max_tokens": limit, "cache_control": {"type": "ephemeral"}}
    body = flat_fields(options, target._replace(defaults=defaults), _tool_definition)
    body |= {"tools": None, "container": None}  # these depend on the history, and go with it
    if options.has_called and word(body, "tool_choice", "type") in ("any", "tool"):
        body["tool_choice"] = other_fields(body["tool_choice"], ("name",)) | {"type": "auto"}
    if options.output_schema:
        form = {"type": "json_schema", "schema": for_claude(options.output_schema)}
        body["output_config"] = extended(body.get("output_config"), {"format": form})
    return body


def _history(request: Request, system: str, messages: list[Message], target: Target) -> list[bytes]:
    model, mark = request.model, None
    if claude.is_claude(model):
        messages = within_image_limit(messages)
        if sum(each.derive("breakpoints", _breakpoints) for each in messages) <= _SPARE:
            mark = claude.cache_mark(model)
    blocks = claude.system_blocks(system, request.volatile_system, mark) if mark else []
    ends_with_tools = bool(mark) and not any("cache_control" in block for block in blocks)
    container = _container(parse(model.settings), _last_container(messages, target))
    return [
        _tools(model, request.tools, ends_with_tools),
        b'"container":%b,' % encoded(container) if container else b"",
        *_encode_history(blocks or system, messages, target),
    ]


@lru_cache(maxsize=256)
def _tools(model: ModelSpec, tools: tuple[ToolSpec, ...], is_marked: bool) -> bytes:
    """Where there are no instructions, the last tool has the cache breakpoint."""
    listed = [*map(_tool_definition, tools), *(parse(model.settings).get("tools") or ())]
    if listed and is_marked:
        listed[-1] = {"cache_control": claude.cache_mark(model)} | listed[-1]
    return b'"tools":%b,' % encoded(listed) if listed else b""


def _breakpoints(message: Message) -> int:
    """How many the caller's own transcript has put in this message."""
    kept = [part.extra if isinstance(part, Text | ToolCall) else part for part in message.parts]
    return sum(isinstance(each, Opaque) and '"cache_control":' in each.json for each in kept)


def _container(settings: Json, latest: str) -> Any:
    """A setting may name another container, none, or the skills of this one."""
    given = settings.get("container", latest)
    return {"id": latest} | given if latest and isinstance(given, dict) else given


def _last_container(messages: Sequence[Message], target: Target) -> str:
    """The sandbox in which the server last ran code.

    It may have expired, so it is given up once a user's message has gone unanswered.
    """
    unanswered = 0
    for message in reversed(messages):
        if is_from_model(message):
            unanswered = 0
            last = message.parts[-1] if message.parts else None  # where the reader puts it
            if isinstance(last, Opaque) and (
                found := word(restored(last, target.origin), "container")
            ):
                return found
        elif message.role == "user" and (unanswered := unanswered + 1) > 1:
            break
    return ""


def _path(base: str, model: str, stream: bool) -> str:
    return base.removesuffix("/v1/messages").removesuffix("/v1") + "/v1/messages"


def _headers(api_key: str) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01"} | ({"x-api-key": api_key} if api_key else {})


WRITER = Writer(
    path=_path,
    headers=_headers,
    tool_definition=_tool_definition,
    fields=_fields,
    history=_history,
    transcript=_write_messages,
)
