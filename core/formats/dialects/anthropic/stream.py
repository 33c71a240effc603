"""Folding Anthropic's stream of content blocks."""

from collections.abc import Callable, Sequence

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.jsontext import parse

from ..folding import ReplyFold
from ..resent import SentCall, in_place
from ..shapes import Json, as_list, as_object, as_objects, count, other_fields, word
from ..streams import Pieces, extend, joined


class AnthropicFold(ReplyFold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._message: Json = {}
        self.counts = {}
        self._blocks: list[tuple[int | None, Json]] = []
        self._open: dict[int, Json] = {}

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        match kind:
            case "message_start":
                self._message = as_object(event.get("message"), "the message")
                given = as_objects(self._message.get("content"), "content")
                self._blocks = [(None, block) for block in given]
                self._count(self._message)
            case "content_block_start":
                block = as_object(event.get("content_block"), "a content block")
                self._blocks.append((count(event, "index"), block))
                self._open[count(event, "index")] = block
                return _shown(block)
            case "content_block_delta":
                block = as_object(self._open.get(count(event, "index")), "a delta's block")
                delta = as_object(event.get("delta"), "a delta")
                _apply(delta, block)
                return _shown(delta)
            case "message_delta":
                self._message |= other_fields(as_object(event.get("delta"), "a delta"), ())
                self._count(event)
            case "message_stop":
                self.finished = True
        return ()

    def _count(self, holder: Json) -> None:
        if isinstance(usage := holder.get("usage"), dict):
            self.counts |= other_fields(usage, ())  # the counts are cumulative

    def body(self) -> Json | None:
        if not self.finished:
            return None
        blocks: list[Json | SentCall] = [
            _sent(index, block) if block.get("type") == "tool_use" else _closed(joined(block))
            for index, block in self._blocks
        ]
        content = in_place(blocks, lambda call: {"input": call.arguments})
        return self._message | {"content": content, "usage": self.counts}


def _sent(index: int | None, block: Json) -> SentCall:
    """Its arguments stay text, so that an error result can quote them."""
    fields = joined(other_fields(block, ("input", "partial_json")))
    call = SentCall(word(fields, "id"), word(fields, "name"), index, fields=fields)
    pieces = block.get("partial_json")
    if isinstance(pieces, Pieces) and any(map(str.strip, pieces)):
        call.pieces = ["", *pieces]  # the block's start was a piece too
    else:
        call.add(joined(block.get("input")))
    return call


def _shown(fields: Json) -> list[Delta]:
    return [Delta("reasoning", word(fields, "thinking")), Delta("text", word(fields, "text"))]


def _apply(delta: Json, block: Json) -> None:
    for key, value in other_fields(delta, ("type",)).items():
        if key == "citation":
            block["citations"] = as_list(block.get("citations"), "citations")
            block["citations"].append(value)
        elif isinstance(value, str):
            extend(block, key, value)
        else:
            block[key] = value


def _closed(block: Json) -> Json:
    arguments = block.pop("partial_json", None)
    if not isinstance(arguments, str) or not arguments.strip():
        return block
    try:
        return block | {"input": parse(arguments)}
    except ValueError:
        return block
