"""Writing Bedrock's Converse format."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import quote

from ...schema.subsets import NAME, for_claude
from ...values.config import ModelSpec, ToolSpec
from ...values.exchange import Request
from ...values.jsontext import dump, parse
from ...values.messages import (
    Attachment,
    Document,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    in_words,
    is_from_model,
)
from ..protocol import Options, Target, Writer
from ..reading.bedrock import FORMATS, TYPES, reasoning_kind
from ..shapes import Json, camel_case, peek, restored, word
from . import (
    ASSISTANT_BRIDGE,
    NO_TEXT,
    USER_BRIDGE,
    Side,
    bridged,
    claude,
    encoded,
    encoded_items,
    extended,
    in_turns,
    is_blank,
    nested_settings,
    output_of,
    result_text,
    tool_choice,
    user_content,
    wire_arguments,
    wire_id,
    wire_name,
    wire_schema,
)
from .claude import within_image_limit

_LEFT_OUT = "[An older document was left out here, as the request had too many.]"


class _Family(NamedTuple):
    """How the models behind Converse differ. Each refuses the blocks that it does not know.

    The defaults suit any model. Blocks are named by their one key, such as "image".
    """

    in_results: tuple[str, ...] = ()  # the media that a tool's result may hold
    beside_results: tuple[str, ...] = ()  # the blocks that may share a message with results
    has_error_status: bool = False
    takes_back: tuple[str, ...] = ()  # of signed, unsigned and redacted reasoning, and server_tools
    caches_after: tuple[str, ...] = ()  # the blocks that a cache point may follow
    reads_s3: bool = True
    has_native_output: bool = True


# An application's inference profile hides its model, which is then likely to be one and the same.
_UNKNOWN = _Family(has_error_status=True, takes_back=("signed", "redacted", "server_tools"))

_CLAUDE = _Family(
    in_results=("image", "document"),
    beside_results=("text", "image"),
    has_error_status=True,
    takes_back=("signed", "redacted"),
    caches_after=("text", "image", "toolResult", "toolSpec"),
    reads_s3=False,
)
_NOVA = _Family(
    in_results=("image", "video"),
    beside_results=("text", "image", "document", "video"),
    has_error_status=True,
    takes_back=("server_tools",),
    caches_after=("text",),
    has_native_output=False,
)

_OLDEST_CLAUDES = r"claude-(v\d|instant|3-(haiku|sonnet|opus)|3-5-sonnet-20240620)"
_FAMILIES = {
    rf"{_OLDEST_CLAUDES}|claude-3-5-sonnet": _CLAUDE._replace(
        caches_after=(), has_native_output=False
    ),
    r"claude-(3-|\w+-4-(1-)?20)": _CLAUDE._replace(has_native_output=False),
    r"claude": _CLAUDE,
    r"amazon\.nova": _NOVA,
    r"openai\.": _Family(takes_back=("unsigned", "redacted")),
    r"(moonshot\w*|minimax)\.": _Family(takes_back=("unsigned",)),
    r"(amazon|meta|cohere|ai21|writer)\.": _Family(has_native_output=False),
    r"[a-z]\.[a-z]": _Family(),  # any other maker's
}


@lru_cache(maxsize=256)
def _family_of(model: str) -> _Family:
    return next((family for name, family in _FAMILIES.items() if re.search(name, model)), _UNKNOWN)


def _tool_definition(spec: ToolSpec) -> Json:
    described = {} if is_blank(spec.description) else {"description": spec.description}
    schema = {"json": wire_schema(claude.with_plain_keys(spec))}
    return {"toolSpec": {"name": spec.name, **described, "inputSchema": schema}}


def _write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    """A transcript keeps all that the provider said. A request takes what its model can."""
    keeps_all = _UNKNOWN._replace(
        in_results=("image", "document", "video"), takes_back=(*_UNKNOWN.takes_back, "unsigned")
    )
    writer = _Blocks(target, keeps_all, count(1))
    written: list[Json] = []
    for side, turn in in_turns(piece for each in messages for piece in writer.pieces(each)):
        role, blocks = _role_of(side), [block for blocks in turn for block in blocks]
        earlier = written.pop()["content"] if written and written[-1]["role"] == role else []
        written.append({"role": role, "content": earlier + blocks})
    return written


def _role_of(side: Side) -> str:
    return "assistant" if side == "model" else "user"


class _Blocks(NamedTuple):
    target: Target
    family: _Family
    numbers: Iterator[int]  # one for each document, or 0 for one that is left out
    has_tools: bool = True  # blocks for calls and results are refused in a request without tools

    def pieces(self, message: Message) -> list[tuple[Side, list[Json]]]:
        """The message's blocks, by the side that says them."""
        if result := message.tool_result:
            return self._result(result)
        if not is_from_model(message):
            content = user_content(message, self.target, _text, self._media)
            return [("user", _with_text(content))]
        blocks = self._reply(message)
        while blocks and "reasoningContent" in blocks[-1]:  # as a truncated reply ends
            blocks.pop()
        return [("model", blocks)] if blocks else []

    def _reply(self, message: Message) -> list[Json]:
        blocks = []
        for part in message.parts:
            match part:
                case Text() if not is_blank(part.text):
                    blocks.append(_text(part))
                case ToolCall():
                    blocks.append(self._call(part))
                case Opaque() if self._takes_back(own := restored(part, self.target.origin)):
                    blocks.append(own)
        return blocks

    def _takes_back(self, block: Json) -> bool:
        if block.keys() & {"toolUse", "toolResult"}:
            return self.has_tools and "server_tools" in self.family.takes_back
        kind = reasoning_kind(block)
        return kind in self.family.takes_back if kind else len(block) == 1

    def _call(self, call: ToolCall) -> Json:
        id, name = wire_id(call.id, self.target), wire_name(call.name)
        if not self.has_tools:
            return {"text": f"[Call {id}: {name} {wire_arguments(call)}]"}
        return {"toolUse": {"toolUseId": id, "name": name, "input": call.arguments}}

    def _result(self, result: ToolResult) -> list[tuple[Side, list[Json]]]:
        id, media = wire_id(result.call_id, self.target), [*map(self._media, result.attachments)]
        if not self.has_tools:
            return [("user", [{"text": f"[Result of {id}: {result_text(result)}]"}, *media])]
        answer: Json = {"toolUseId": id, "content": [{"text": result_text(result)}]}
        if self.family.has_error_status:
            text = output_of(result)
            answer |= {"content": [{"text": text}], "status": _STATUSES[result.is_error]}
        inside = {"text", *(() if result.is_error else self.family.in_results)}
        answer["content"] += [block for block in media if block.keys() <= inside]
        pieces: list[tuple[Side, list[Json]]] = [("results", [{"toolResult": answer}])]
        if after := [block for block in media if not block.keys() <= inside]:
            pieces.append(("user", [{"text": f"From the result of {id}:"}, *after]))
        return pieces

    def _media(self, media: Attachment) -> Json:
        kind = _kind_of(media, self.family)
        if kind is None:
            return {"text": in_words(media)}
        number = next(self.numbers) if kind[0] == "document" else 1
        return _write_media(media, kind, number) if number else {"text": _LEFT_OUT}


_STATUSES = {False: "success", True: "error"}


def _text(part: Text) -> Json:
    return {"text": part.text}


def _with_text(blocks: list[Json]) -> list[Json]:
    """A document must have some text beside it."""
    keys = {key for block in blocks for key in block}
    return [{"text": NO_TEXT}, *blocks] if "document" in keys and "text" not in keys else blocks


def _kind_of(media: Attachment, family: _Family) -> tuple[str, str] | None:
    """Its block's key and format, or None if it must go as words. Bedrock fetches from S3 only."""
    if media.url and not (family.reads_s3 and media.url.startswith("s3://")):
        return None
    if media.data and media.media_type.startswith("text/"):  # documents are few, and text is not
        return None
    found = FORMATS.get(media.media_type or TYPES.get(media.url.rpartition(".")[2].lower(), ""))
    is_unwatchable = found and found[0] == "video" and "video" not in family.in_results
    return None if is_unwatchable else found


def _write_media(media: Attachment, kind: tuple[str, str], number: int) -> Json:
    """A document's `number` keeps its name apart from the others in the request."""
    source = {"s3Location": {"uri": media.url}} if media.url else {"bytes": media.data}
    key, form = kind
    if key != "document":
        return {key: {"format": form, "source": source}}
    given = media.name if isinstance(media, Document) else ""
    name = re.sub(r"[^A-Za-z0-9()\[\]-]+", " ", given[:150]).strip() or "Document"
    return {key: {"format": form, "name": f"{name} ({number})", "source": source}}


# The whole body


_MOST_IMAGES = 20
_MOST_DOCUMENTS = 5

# Settings that may be given at the top level, with their names in `inferenceConfig`.
_INFERENCE = {
    "stop": "stopSequences",
    **{name: name for name in ("maxTokens", "temperature", "topP", "stopSequences")},
}


def _fields(options: Options, target: Target) -> Json:
    body, config = _settings(options.model, options.tools)
    if limit := _reply_limit(options, body):
        body["inferenceConfig"] = {"maxTokens": limit} | (body["inferenceConfig"] or {})
    choice = camel_case(config.pop("toolChoice", None)) or _choice(body.get("toolChoice"))
    if choice and not (options.has_called and choice.keys() & {"any", "tool"}):
        config["toolChoice"] = choice
    if options.output_schema:
        schema = dump(for_claude(options.output_schema))
        structure = {"jsonSchema": {"name": NAME, "schema": schema}}
        form = {"type": "json_schema", "structure": structure}
        body["outputConfig"] = extended(body.get("outputConfig"), {"textFormat": form})
    ours = {"toolChoice": None, "cacheControl": None}
    return body | ours | {"toolConfig": config if config["tools"] else None}


def _reply_limit(options: Options, body: Json) -> int | None:
    """Unasked, Bedrock stops Claude at 4,096 tokens, which is all that the oldest can write."""
    model, settings = options.model, parse(options.model.settings)
    is_set = "max_tokens" in settings or peek(body, "additionalModelRequestFields", "max_tokens")
    if is_set or not claude.is_claude(model) or re.search(_OLDEST_CLAUDES, model.name):
        return None
    return claude.output_tokens(model, options.stream)


def _settings(model: ModelSpec, tools: tuple[ToolSpec, ...]) -> tuple[Json, Json]:
    """The body that the settings make, and apart from it the `toolConfig`, with all the tools."""
    body = nested_settings(model, "inferenceConfig", _INFERENCE)
    config = camel_case(body.pop("toolConfig", None))
    own = [*(body.pop("tools", None) or ()), *(config.get("tools") or ())]
    return body, config | {"tools": [*map(_tool_definition, tools), *own]}


def _choice(choice: Any) -> Json:
    """The `tool_choice` of the other formats, in Converse's terms."""
    mode, name = tool_choice(choice)
    return {"tool": {"name": name}} if name else {mode: {}} if mode else camel_case(choice)


class _Piece(NamedTuple):
    blocks: bytes
    keys: tuple[str, ...]


def _piece(blocks: list[Json]) -> _Piece:
    return _Piece(encoded_items(blocks), tuple([key for block in blocks for key in block]))


_USER_BRIDGE, _ASSISTANT_BRIDGE = (
    _piece([{"text": text}]) for text in (USER_BRIDGE, ASSISTANT_BRIDGE)
)


def _history(request: Request, system: str, messages: list[Message], target: Target) -> list[bytes]:
    family = _family_of(request.model.name)
    has_tools = bool(request.tools or _settings(request.model, ())[1]["tools"])
    pieces = _pieces(within_image_limit(messages, _MOST_IMAGES), target, family, has_tools)
    turns = _alternating(bridged(in_turns(pieces), _USER_BRIDGE), family)
    prompt = [{"text": system}] if system else []
    if family.caches_after and (mark := claude.cache_mark(request.model)):
        lifetime = {"ttl": ttl} if (ttl := word(mark, "ttl")) else {}
        point = {"cachePoint": {"type": "default"} | lifetime}
        prompt = _cached_prompt(system, request.volatile_system, point)
        if (last := turns[-1][1])[-1].keys[-1] in family.caches_after:
            last.append(_piece([point]))
    written = [
        b'{"role":"%b","content":[%b]}' % (role.encode(), b",".join([it.blocks for it in turn]))
        for role, turn in turns
    ]
    head = b'"system":%b,' % encoded(prompt) if prompt else b""
    return [head, b'"messages":[', b",".join(written), b"]"]


def _cached_prompt(system: str, volatile: str, point: Json) -> list[Any]:
    """The point after the stable instructions covers the tools too, which come before them."""
    blocks: list[Json] = []
    for block in claude.system_blocks(system, volatile, point):
        blocks += [{"text": block["text"]}, *([point] if "cache_control" in block else [])]
    return blocks


def _pieces(
    messages: Sequence[Message], target: Target, family: _Family, has_tools: bool
) -> Iterator[tuple[Side, _Piece]]:
    """The oldest documents leave if there are too many, and with them what was signed over them."""
    key = f"bedrock {target.origin} {family} {has_tools}"
    counts = [
        message.derive((key, "documents"), partial(_documents, family)) for message in messages
    ]
    total, seen = sum(counts), 0
    leaving = total - _MOST_DOCUMENTS
    signs_nothing = family._replace(takes_back=tuple({*family.takes_back} - {"signed", "redacted"}))

    def encode(
        numbers: tuple[int, ...], is_edited: bool, message: Message
    ) -> list[tuple[Side, _Piece]]:
        writer = _Blocks(target, signs_nothing if is_edited else family, iter(numbers), has_tools)
        return [(side, _piece(blocks)) for side, blocks in writer.pieces(message)]

    is_flattened = not has_tools and any(message.role == "tool_call" for message in messages)
    for message, documents in zip(messages, counts, strict=True):
        numbers = tuple([n if n > leaving else 0 for n in range(seen + 1, seen + documents + 1)])
        seen += documents
        is_edited = is_flattened or (leaving > 0 and seen < total)
        yield from message.derive((key, numbers, is_edited), partial(encode, numbers, is_edited))


def _documents(family: _Family, message: Message) -> int:
    if is_from_model(message):
        return 0
    kinds = [_kind_of(each, family) for each in message.attachments]
    return sum(kind is not None and kind[0] == "document" for kind in kinds)


def _alternating(
    turns: list[tuple[Side, list[_Piece]]], family: _Family
) -> list[tuple[str, list[_Piece]]]:
    """What follows results joins their message if the model allows, or else follows a nod."""
    messages: list[tuple[str, list[_Piece]]] = []
    for side, turn in turns:
        if side == "user" and messages and messages[-1][0] == "user":
            if all(key in family.beside_results for piece in turn for key in piece.keys):
                messages[-1][1].extend(turn)
                continue
            messages.append(("assistant", [_ASSISTANT_BRIDGE]))
        messages.append((_role_of(side), turn))
    return messages


def _path(base: str, model: str, stream: bool) -> str:
    return f"{base}/model/{quote(model, safe='')}/{'converse-stream' if stream else 'converse'}"


WRITER = Writer(
    path=_path,
    target=lambda origin: Target(origin, most_attached=14_000_000),  # 20 MB, as base64
    tool_definition=_tool_definition,
    fields=_fields,
    history=_history,
    transcript=_write_messages,
    has_native_output=lambda model, has_tools: _family_of(model.name).has_native_output,
)
