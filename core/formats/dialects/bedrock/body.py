"""The body of a request to Converse."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from turnfold.core.values.config import ModelSpec, ToolSpec
from turnfold.core.values.exchange import Request
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Document, Image, Message, ToolResult, is_from_model

from .. import claude, output_schemas
from ..images import within_image_limit
from ..portable import ASSISTANT_BRIDGE, USER_BRIDGE, encoded, encoded_items
from ..protocol import Options
from ..quirks import Target
from ..settings import extended, forced_tool, nested_settings
from ..shapes import Json, camel_case, word
from ..sides import Side, bridged, in_turns
from .families import Family, family_of
from .media import kind_of
from .write import Writer, role_of, tool_definition

MOST_IMAGES = 20
MOST_DOCUMENTS = 5

# Settings that may be given at the top level, with their names in `inferenceConfig`.
_INFERENCE = {
    "stop": "stopSequences",
    **{name: name for name in ("maxTokens", "temperature", "topP", "stopSequences")},
}


def fields(options: Options, target: Target) -> Json:
    body, config = _settings(options.model, options.tools)
    choice = camel_case(config.pop("toolChoice", None)) or _choice(body.get("toolChoice"))
    if choice and not (options.has_called and choice.keys() & {"any", "tool"}):
        config["toolChoice"] = choice
    if options.output_schema:
        schema = dump(output_schemas.for_claude(options.output_schema))
        structure = {"jsonSchema": {"name": output_schemas.NAME, "schema": schema}}
        form = {"type": "json_schema", "structure": structure}
        body["outputConfig"] = extended(body.get("outputConfig"), {"textFormat": form})
    ours = {"toolChoice": None, "cacheControl": None}
    return body | ours | {"toolConfig": config if config["tools"] else None}


def _settings(model: ModelSpec, tools: tuple[ToolSpec, ...]) -> tuple[Json, Json]:
    """The body that the settings make, and apart from it the `toolConfig`, with all the tools."""
    body = nested_settings(model, "inferenceConfig", _INFERENCE)
    config = camel_case(body.pop("toolConfig", None))
    own = [*(body.pop("tools", None) or ()), *(config.get("tools") or ())]
    return body, config | {"tools": [*map(tool_definition, tools), *own]}


def _choice(choice: Any) -> Json:
    """The `tool_choice` of the other formats, in Converse's terms."""
    if name := forced_tool(choice):
        return {"tool": {"name": name}}
    mode = word(choice) or word(choice, "type")
    return {"any" if mode == "required" else mode: {}} if mode else camel_case(choice)


class _Piece(NamedTuple):
    blocks: bytes
    keys: tuple[str, ...]


def _piece(blocks: list[Json]) -> _Piece:
    return _Piece(encoded_items(blocks), tuple([key for block in blocks for key in block]))


_USER_BRIDGE, _ASSISTANT_BRIDGE = (
    _piece([{"text": text}]) for text in (USER_BRIDGE, ASSISTANT_BRIDGE)
)


def history(
    request: Request, system: str, messages: Sequence[Message], target: Target
) -> list[bytes]:
    family = family_of(request.model.name)
    has_tools = bool(request.tools or _settings(request.model, ())[1]["tools"])
    pieces = _pieces(within_image_limit(messages, MOST_IMAGES), target, family, has_tools)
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
    messages: Sequence[Message], target: Target, family: Family, has_tools: bool
) -> Iterator[tuple[Side, _Piece]]:
    """The oldest documents leave if there are too many, and with them what was signed over them."""
    key = f"bedrock {target.origin} {family} {has_tools}"
    counts = [
        message.derive((key, "documents"), partial(_documents, family)) for message in messages
    ]
    total, seen = sum(counts), 0
    leaving = total - MOST_DOCUMENTS
    signs_nothing = family._replace(takes_back=tuple({*family.takes_back} - {"signed", "redacted"}))

    def encode(
        numbers: tuple[int, ...], is_edited: bool, message: Message
    ) -> list[tuple[Side, _Piece]]:
        writer = Writer(target, signs_nothing if is_edited else family, iter(numbers), has_tools)
        return [(side, _piece(blocks)) for side, blocks in writer.pieces(message)]

    is_flattened = not has_tools and any(message.role == "tool_call" for message in messages)
    for message, documents in zip(messages, counts, strict=True):
        numbers = tuple([n if n > leaving else 0 for n in range(seen + 1, seen + documents + 1)])
        seen += documents
        is_edited = is_flattened or (leaving > 0 and seen < total)
        yield from message.derive((key, numbers, is_edited), partial(encode, numbers, is_edited))


def _documents(family: Family, message: Message) -> int:
    if is_from_model(message):
        return 0
    parts = [it for part in message.parts for it in _media_or_itself(part)]
    kinds = [kind_of(it, family) for it in parts if isinstance(it, Image | Document)]
    return sum(kind is not None and kind[0] == "document" for kind in kinds)


def _media_or_itself(part: object) -> Sequence[object]:
    return part.attachments if isinstance(part, ToolResult) else (part,)


def _alternating(
    turns: list[tuple[Side, list[_Piece]]], family: Family
) -> list[tuple[str, list[_Piece]]]:
    """What follows results joins their message if the model allows, or else follows a nod."""
    messages: list[tuple[str, list[_Piece]]] = []
    for side, turn in turns:
        if side == "user" and messages and messages[-1][0] == "user":
            if all(key in family.beside_results for piece in turn for key in piece.keys):
                messages[-1][1].extend(turn)
                continue
            messages.append(("assistant", [_ASSISTANT_BRIDGE]))
        messages.append((role_of(side), turn))
    return messages
