"""Reading Bedrock's Converse format."""

from base64 import b64decode, b64encode
from binascii import crc32
from collections.abc import Sequence
from struct import unpack_from
from typing import Any

from ...values.exchange import Delta, Fault, Response
from ...values.jsontext import dump, parse
from ...values.messages import (
    IMAGE_TYPES,
    PDF,
    Attachment,
    Document,
    Image,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    from_model,
    from_tool,
)
from ..protocol import Reader
from ..shapes import (
    Json,
    as_object,
    as_objects,
    as_text,
    count,
    items,
    kept,
    other_fields,
    peek,
    tool_call,
    tool_result,
    word,
)
from . import accounted, content_of, ended, role_of
from .streams import Fold, Read

_OFFICE = "application/vnd.openxmlformats-officedocument"
FORMATS = {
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
TYPES = {form: media_type for media_type, (_, form) in FORMATS.items()} | {"jpg": "image/jpeg"}


def _token_counts(usage: Any) -> Json:
    """In Chat Completions' terms, where the prompt includes the cache."""
    read, written = count(usage, "cacheReadInputTokens"), count(usage, "cacheWriteInputTokens")
    for_an_hour = (it for it in items(usage, "cacheDetails") if word(it, "ttl") == "1h")
    return {
        "prompt_tokens": count(usage, "inputTokens") + read + written,
        "completion_tokens": count(usage, "outputTokens"),
        "total_tokens": count(usage, "totalTokens"),
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "units": {"cache_write_1h_tokens": sum(count(it, "inputTokens") for it in for_an_hour)},
    }


def _read_response(body: Json, origin: str) -> Response | Fault:
    """The id is in a header, and only a prompt router names the model."""
    about = {
        "id": peek(body, "ResponseMetadata", "RequestId"),
        "model": peek(body, "trace", "promptRouter", "invokedModelId"),
        "usage": _token_counts(body.get("usage")),
        "service_tier": peek(body, "serviceTier", "type"),
        "speed": peek(body, "performanceConfig", "latency"),
    }
    return _read(body | about, origin)


@accounted
def _read(body: Json, origin: str) -> Response | Fault:
    message = as_object(peek(body, "output", "message"), "the output's message")
    reason = as_text(body.get("stopReason"), "stopReason")
    return ended(reason, from_model(_parts(message.get("content"), origin)))


def _read_message(entry: Json, origin: str) -> list[Message]:
    role: Role = role_of(entry, "user", "assistant", "system")
    if role == "assistant":
        return [from_model(_parts(content_of(entry), origin))]
    blocks = _blocks(content_of(entry))
    if any("toolUse" in block for block in blocks):
        raise ValueError("only the assistant may call a tool")
    results = [_result(block["toolResult"], origin) for block in blocks if "toolResult" in block]
    content = _parts([block for block in blocks if "toolResult" not in block], origin)
    return [*results, Message(role, content)] if content or not results else results


def _result(fields: Any, origin: str) -> Message:
    blocks = _blocks(as_object(fields, "a result").get("content"))
    content = _parts([{"text": dump(it["json"])} if "json" in it else it for it in blocks], origin)
    return from_tool(tool_result(fields.get("toolUseId"), content, fields.get("status") == "error"))


def _blocks(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"text": content}]
    return [other_fields(block, ("cachePoint",)) for block in as_objects(content, "content")]


def _parts(content: Any, origin: str) -> tuple[Part, ...]:
    return tuple([_part(it, origin) for it in _blocks(content) if it not in ({}, {"text": ""})])


def _part(block: Json, origin: str) -> Part:
    if "text" in block:
        return Text(as_text(block["text"], "a block's text"))
    if guarded := word(block, "guardContent", "text", "text"):
        return Text(guarded)
    if "toolUse" in block and word(block, "toolUse", "type") != "server_tool_use":
        call = as_object(block["toolUse"], "a call")
        return tool_call(call.get("toolUseId"), call.get("name"), call.get("input"), None)
    if "citationsContent" in block:
        cited = as_object(block["citationsContent"], "cited content")
        text = "".join([word(each, "text") for each in as_objects(cited.get("content"), "content")])
        return Text(text, kept(other_fields(cited, ("content",)), origin))
    is_signed = reasoning_kind(block) in ("signed", "redacted")
    return _read_media(block) or Opaque(origin, dump(block), bound=is_signed)


def _read_media(block: Json) -> Attachment | None:
    key = next((key for key in ("image", "document", "video") if key in block), "")
    fields = block.get(key)
    data = word(fields, "source", "bytes") or word(fields, "source", "text").encode()
    url = word(fields, "source", "s3Location", "uri")
    if not (data or url):
        return None
    media_type = TYPES.get(word(fields, "format") or "txt", f"{key}/{word(fields, 'format')}")
    if key == "image":
        return Image(data, media_type, url=url)
    return Document(data, media_type, url=url, name=word(fields, "name"))


def reasoning_kind(block: Json) -> str:
    if "reasoningContent" not in block:
        return ""
    if word(block, "reasoningContent", "redactedContent"):
        return "redacted"
    return "signed" if word(block, "reasoningContent", "reasoningText", "signature") else "unsigned"


# Folding Converse's stream of content blocks.


class _Block:
    def __init__(self, kind: str, start: Json) -> None:
        self.kind, self.start = kind, start
        self.deltas: list[Any] = []
        self.citations: list[Any] = []


class _Fold(Fold):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        self._reply: Json = {}
        self._blocks: list[_Block] = []
        # Text and reasoning come with no start, and some models give both the same index.
        self._open: dict[tuple[int, str], _Block] = {}

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        index = count(event, "contentBlockIndex")
        match kind:
            case "contentBlockStart":
                for name, start in as_object(event.get("start"), "a block's start").items():
                    self._start(index, name, as_object(start, "a block's start"))
            case "contentBlockDelta":
                delta = as_object(event.get("delta"), "a delta")
                for name, value in other_fields(delta, ()).items():
                    self._add(index, name, value)
                thought = word(delta, "reasoningContent", "text")
                return [Delta("reasoning", thought), Delta("text", word(delta, "text"))]
            case "messageStop" | "metadata":  # the usage follows the stop
                self._reply |= event
                self.counts = _token_counts(self._reply.get("usage"))
                self.has_stopped = "stopReason" in self._reply
                self.finished = self.has_stopped and kind == "metadata"
        return ()

    def _start(self, index: int, kind: str, start: Json) -> None:
        known = self._open.get((index, kind))
        if known is not None and known.start == start:  # it is being sent again
            known.deltas.clear()
            return
        self._open[index, kind] = block = _Block(kind, start)
        self._blocks.append(block)

    def _add(self, index: int, name: str, value: Any) -> None:
        kind = "text" if name == "citation" else name
        if (index, kind) not in self._open:
            if kind == "toolUse":
                raise ValueError("a call's arguments came before its name")
            self._start(index, kind, {})
        block = self._open[index, kind]
        (block.citations if name == "citation" else block.deltas).append(_checked(name, value))

    def body(self) -> Json | None:
        if not self.has_stopped:
            return None
        content = [_closed(block) for block in self._blocks]
        return self._reply | {"output": {"message": {"role": "assistant", "content": content}}}


def _checked(name: str, value: Any) -> Any:
    """A delta's value, with its binary data decoded: pieces of base64 cannot be joined."""
    match name:
        case "text":
            return as_text(value, "a delta's text")
        case "toolUse":
            return as_text(as_object(value, "a call").get("input"), "a call's arguments")
        case "toolResult":
            return as_objects(value, "a result")
        case "image":
            return b64decode(word(value, "source", "bytes"))
        case "reasoningContent" if hidden := word(value, "redactedContent"):
            return b64decode(hidden)
    return value


def _closed(block: _Block) -> Json:
    match block.kind:
        case "text" if block.citations:
            content = [{"text": "".join(block.deltas)}]
            return {"citationsContent": {"content": content, "citations": block.citations}}
        case "text":
            return {"text": "".join(block.deltas)}
        case "toolUse":
            return {"toolUse": block.start | {"input": _arguments(block)}}
        case "toolResult":
            content = [item for some in block.deltas for item in some]
            return {"toolResult": block.start | {"content": content}}
        case "image":
            return {"image": block.start | {"source": {"bytes": _base64(block.deltas)}}}
        case "reasoningContent":
            return {"reasoningContent": _reasoning(block.deltas)}
    return {block.kind: block.start | {"deltas": block.deltas}}


def _arguments(block: _Block) -> Any:
    """Those of our own tools stay text, so that an error result can quote it."""
    text = "".join(block.deltas)
    try:
        return parse(text) if block.start.get("type") == "server_tool_use" else text
    except ValueError:
        return {}


def _reasoning(deltas: list[Any]) -> Json:
    if hidden := [delta for delta in deltas if isinstance(delta, bytes)]:
        return {"redactedContent": _base64(hidden)}
    text, signature = ("".join([word(it, key) for it in deltas]) for key in ("text", "signature"))
    return {"reasoningText": {"text": text} | ({"signature": signature} if signature else {})}


def _base64(pieces: list[bytes]) -> str:
    return b64encode(b"".join(pieces)).decode()


# Cutting bytes into the binary frames of an AWS event stream, wherever they are split.
#
# A frame is its length, its headers' length, a checksum of those, headers, data, and a checksum.


_PRELUDE = 12
_CHECKSUM = 4
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # other types give their own
_STATUSES = {
    "validationException": 400,
    "accessDeniedException": 403,
    "resourceNotFoundException": 404,
    "modelStreamErrorException": 424,
    "throttlingException": 429,
}


class _EventStream:
    def __init__(self) -> None:
        self._unread = bytearray()

    def opens(self, head: bytes) -> bool:
        return head.startswith(b"\0")  # no frame is as long as 16 MiB

    def feed(self, chunk: bytes) -> list[tuple[str, str]]:
        self._unread += chunk
        events: list[tuple[str, str]] = []
        while len(self._unread) >= _PRELUDE:
            length, headers_length, checksum = unpack_from(">III", self._unread)
            if checksum != crc32(self._unread[:8]) or length < _PRELUDE + _CHECKSUM:
                return [*events, _DAMAGED]
            if len(self._unread) < length:
                break
            frame = bytes(self._unread[:length])
            del self._unread[:length]
            events.append(_event(frame, _PRELUDE + headers_length))
        return events

    def end(self) -> list[tuple[str, str]] | None:
        return None if self._unread else []


def _event(frame: bytes, data_at: int) -> tuple[str, str]:
    if int.from_bytes(frame[-_CHECKSUM:]) != crc32(frame[:-_CHECKSUM]):
        return _DAMAGED
    headers = _headers(frame[_PRELUDE:data_at])
    data = frame[data_at:-_CHECKSUM].decode("utf-8", "replace")
    if headers.get(":message-type", "event") == "event":
        return headers.get(":event-type", ""), data
    try:
        fields = parse(data)
    except ValueError:
        fields = None
    said = [word(fields, name) for name in ("message", "Message", "originalMessage")]
    message = " ".join(filter(None, said)) or headers.get(":error-message", data)
    return _error(headers.get(":exception-type") or headers.get(":error-code", ""), message)


def _headers(data: bytes) -> dict[str, str]:
    headers = {}
    at = 0
    while at < len(data):
        type_at = at + 1 + data[at]
        name, start = data[at + 1 : type_at], type_at + 1
        size = _VALUE_SIZES.get(int.from_bytes(data[type_at:start]))
        if size is None:
            size, start = int.from_bytes(data[start : start + 2]), start + 2
        at = start + size
        headers[name.decode("utf-8", "replace")] = data[start:at].decode("utf-8", "replace")
    return headers


def _error(kind: str, message: str) -> tuple[str, str]:
    """With the status that it would have had, had it come before the stream began."""
    status = _STATUSES.get(kind[:1].lower() + kind[1:], 500)
    return "error", dump({"error": {"type": kind, "message": message, "status_code": status}})


_DAMAGED = _error("", "a frame of the stream is damaged")


READER = Reader(
    body=_read_response,
    id_header="x-amzn-requestid",
    framing=_EventStream,
    fold=_Fold,
    entry=_read_message,
)
