"""Folding the events of a Responses stream."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response

from ..folding import ReplyFold
from ..resent import SentCall, in_place
from ..shapes import Json, as_object, peek, word


class ResponsesFold(ReplyFold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._items: list[tuple[int, Json]] = []
        self._response: Json | None = None

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self.counts = peek(event, "response", "usage") or self.counts
        match name := kind.removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                return [Delta("text", word(event, "delta"))]
            case "reasoning_text.delta" | "reasoning_summary_text.delta" | "reasoning.delta":
                return [Delta("reasoning", word(event, "delta"))]
            case "output_item.done":
                index = event.get("output_index")  # llama.cpp gives none
                place = index if isinstance(index, int) else len(self._items)
                self._items.append((place, as_object(event.get("item"), "an item")))
            case "completed" | "incomplete" | "failed" | "done":
                response = as_object(event.get("response"), "the response")
                ending = {"status": name} if name in ("incomplete", "failed") else {}
                self._response, self.finished = response | ending, True
        return ()

    def body(self) -> Json | None:
        if self._response is None:
            return None
        output = _once_each(sorted(self._items, key=lambda placed: placed[0]))
        listed = self._response.get("output")
        # The last event's list only serves where items never got their own, as when cut short.
        if isinstance(listed, list) and len(listed) > len(output):
            output = _once_each(enumerate(listed))
        return self._response | {"output": output}


def _once_each(placed: Iterable[tuple[int, Any]]) -> list[Json]:
    items: list[Json | SentCall] = []
    seen: dict[str, Json] = {}
    for index, item in placed:
        if word(item, "type") == "function_call":
            call = SentCall(word(item, "call_id"), word(item, "name"), index, fields=item)
            call.add(item.get("arguments"))
            items.append(call)
        elif not word(item, "id") or seen.get(item["id"]) != item:
            seen[word(item, "id")] = item
            items.append(item)
    return in_place(items, lambda call: {"arguments": call.arguments})
