"""Folding Gemini's stream, each event of which is a small reply.

No event marks the end, and usage may follow the `finishReason`, so a stream is read to its close.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.jsontext import MAX_DEPTH

from ..folding import ReplyFold
from ..shapes import Json, as_object, as_objects, count, other_fields, peek, word
from ..streams import Pieces, joined
from .parts import parts_in
from .read import first_candidate, token_counts

_STEP = re.compile(r"""\.([^.\[]+)|\[['"](.*?)['"]\]|\[(\d{1,9})\]""")


class GeminiFold(ReplyFold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._reply: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._calls: list[Json] = []
        self._open_call: Json | None = None  # one whose arguments come in pieces, as on Vertex

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self._reply |= other_fields(event, ("candidates", "usageMetadata"))
        self._count(event.get("usageMetadata"))
        candidate = first_candidate(event) or {}
        self._candidate |= {key: value for key, value in candidate.items() if value}
        self.has_stopped = "finishReason" in candidate
        parts = parts_in(as_object(candidate.get("content") or {}, "content"))
        for part in parts:
            if "functionCall" in part:
                self._take_call(part)
            else:
                self._parts.append(part)
        return [
            Delta("reasoning" if it.get("thought") else "text", word(it, "text")) for it in parts
        ]

    def _count(self, usage: Any) -> None:
        """The counts are cumulative, but the cache's may be in an early event only."""
        if count(usage, "totalTokenCount") or count(usage, "promptTokenCount"):
            cached = count(self._reply, "usageMetadata", "cachedContentTokenCount")
            self._reply["usageMetadata"] = {"cachedContentTokenCount": cached} | usage
            self.counts = token_counts(self._reply["usageMetadata"])

    def _take_call(self, part: Json) -> None:
        call = as_object(part["functionCall"], "a call")
        if self._open_call is not None and word(call, "name"):
            raise ValueError("a call began before the last one had ended")
        whole = self._open_call or part
        whole |= other_fields(part, ("functionCall",))
        for piece in as_objects(call.pop("partialArgs", None), "partialArgs"):
            _set_argument(whole["functionCall"], piece)
        self._open_call = whole if call.pop("willContinue", False) else None
        if self._open_call is None:
            whole = joined(whole)
            is_resent = whole["functionCall"].get("id") and whole["functionCall"] in self._calls
            if not is_resent:
                self._calls.append(whole["functionCall"])
                self._parts.append(whole)

    def body(self) -> Json | None:
        if peek(self._reply, "promptFeedback", "blockReason"):
            return self._reply
        reason = self._candidate.get("finishReason")
        if not reason or (self._open_call is not None and reason == "STOP"):
            return None
        return self._reply | {"candidates": [self._candidate | {"content": {"parts": self._parts}}]}


def _set_argument(call: Json, piece: Json) -> None:
    """Put a value at its JSON path. Text for the same path is joined."""
    found = _STEP.findall(word(piece, "jsonPath"))
    steps = [int(index) if index else name or quoted for name, quoted, index in found]
    if not 0 < len(steps) < MAX_DEPTH:
        raise ValueError("a piece of a call's arguments has no usable path")
    holder: Any = call
    place: str | int = "args"
    for step in steps:
        if _at(holder, place) is None:
            holder[place] = [] if isinstance(step, int) else {}
        holder, place = holder[place], step
    known = _at(holder, place)
    if "stringValue" not in piece:
        holder[place] = piece.get("numberValue", piece.get("boolValue"))
    elif isinstance(known, Pieces):
        known.append(word(piece, "stringValue"))
    else:
        holder[place] = Pieces([word(piece, "stringValue")])


def _at(holder: Any, place: str | int) -> Any:
    """What is there, if anything. An array grows by one item at a time."""
    if isinstance(holder, dict) and isinstance(place, str):
        return holder.get(place)
    if type(holder) is not list or not isinstance(place, int) or place > len(holder):
        raise ValueError("the pieces of a call's arguments do not fit together")
    if place == len(holder):
        holder.append(None)
    return holder[place]
