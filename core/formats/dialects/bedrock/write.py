"""Writing Bedrock's Converse format."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    is_from_model,
)
from turnfold.core.values.results import NO_OUTPUT

from .. import portable
from ..portable import is_blank, wire_id, wire_name
from ..quirks import Target
from ..shapes import Json, restored
from ..sides import Side, in_turns
from .families import UNKNOWN, Family
from .media import kind_of, write_media
from .read import reasoning_kind

_LEFT_OUT = "[An older document was left out here, as the request had too many.]"


def tool_definition(spec: ToolSpec) -> Json:
    described = {} if is_blank(spec.description) else {"description": spec.description}
    schema = {"json": portable.wire_schema(spec)}
    return {"toolSpec": {"name": spec.name, **described, "inputSchema": schema}}


def write_messages(messages: Sequence[Message], target: Target) -> list[Json]:
    """A transcript keeps all that the provider said. A request takes what its model can."""
    keeps_all = UNKNOWN._replace(
        in_results=("image", "document", "video"), takes_back=(*UNKNOWN.takes_back, "unsigned")
    )
    writer = Writer(target, keeps_all, count(1))
    written: list[Json] = []
    for side, turn in in_turns(piece for each in messages for piece in writer.pieces(each)):
        role, blocks = role_of(side), [block for blocks in turn for block in blocks]
        earlier = written.pop()["content"] if written and written[-1]["role"] == role else []
        written.append({"role": role, "content": earlier + blocks})
    return written


def role_of(side: Side) -> str:
    return "assistant" if side == "model" else "user"


class Writer(NamedTuple):
    target: Target
    family: Family
    numbers: Iterator[int]  # one for each document, or 0 for one that is left out
    has_tools: bool = True  # blocks for calls and results are refused in a request without tools

    def pieces(self, message: Message) -> list[tuple[Side, list[Json]]]:
        """The message's blocks, by the side that says them."""
        if result := message.tool_result:
            return self._result(result)
        if not is_from_model(message):
            content = portable.user_content(message, self.target, _text, self._media)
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
            return {"text": f"[Call {id}: {name} {portable.wire_arguments(call)}]"}
        return {"toolUse": {"toolUseId": id, "name": name, "input": call.arguments}}

    def _result(self, result: ToolResult) -> list[tuple[Side, list[Json]]]:
        id, media = wire_id(result.call_id, self.target), [*map(self._media, result.attachments)]
        if not self.has_tools:
            return [
                ("user", [{"text": f"[Result of {id}: {portable.result_text(result)}]"}, *media])
            ]
        answer: Json = {"toolUseId": id, "content": [{"text": portable.result_text(result)}]}
        if self.family.has_error_status:
            text = NO_OUTPUT if is_blank(result.content) else result.content
            answer |= {"content": [{"text": text}], "status": _STATUSES[result.is_error]}
        inside = {"text", *(() if result.is_error else self.family.in_results)}
        answer["content"] += [block for block in media if block.keys() <= inside]
        pieces: list[tuple[Side, list[Json]]] = [("results", [{"toolResult": answer}])]
        if after := [block for block in media if not block.keys() <= inside]:
            pieces.append(("user", [{"text": f"From the result of {id}:"}, *after]))
        return pieces

    def _media(self, media: Image | Document) -> Json:
        kind = kind_of(media, self.family)
        if kind is None:
            return {"text": portable.as_words(media)}
        number = next(self.numbers) if kind[0] == "document" else 1
        return write_media(media, kind, number) if number else {"text": _LEFT_OUT}


_STATUSES = {False: "success", True: "error"}


def _text(part: Text) -> Json:
    return {"text": part.text}


def _with_text(blocks: list[Json]) -> list[Json]:
    """A document must have some text beside it."""
    keys = {key for block in blocks for key in block}
    return (
        [{"text": portable.NO_TEXT}, *blocks]
        if "document" in keys and "text" not in keys
        else blocks
    )
