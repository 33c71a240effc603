"""Folding Anthropic's stream of content blocks."""

from collections.abc import Callable, Sequence

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.jsontext import parse

from ..shapes import Json, as_list, as_object, as_objects, count, other_fields, word
from ..streams import Fold, extend, joined


class AnthropicFold(Fold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: list[Json] = []
        self._open: dict[int, Json] = {}

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        match kind:
            case "message_start":
                self._message = as_object(event.get("message"), "the message")
                self._blocks = as_objects(self._message.get("content"), "content")
                self._count(self._message)
            case "content_block_start":
                block = as_object(event.get("content_block"), "a content block")
                self._blocks.append(block)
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
            self._usage |= other_fields(usage, ())  # the counts are cumulative

    def body(self) -> Json | None:
        if not self.finished:
            return None
        content = [_closed(joined(block)) for block in self._blocks]
        return self._message | {"content": content, "usage": self._usage}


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
    if block.get("type") == "tool_use":  # kept as text, so that an error result can quote it
        return block | {"input": arguments}
    try:
        return block | {"input": parse(arguments)}
    except ValueError:
        return block
