"""Folding Converse's stream of content blocks."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from typing import Any

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.jsontext import parse

from ..folding import ReplyFold
from ..shapes import Json, as_object, as_objects, as_text, count, other_fields, word
from .read import token_counts


class _Block:
    def __init__(self, kind: str, start: Json) -> None:
        self.kind, self.start = kind, start
        self.deltas: list[Any] = []
        self.citations: list[Any] = []


class ConverseFold(ReplyFold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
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
                self.counts = token_counts(self._reply.get("usage"))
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
            content = [item for items in block.deltas for item in items]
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
