"""Folding the events of a Responses stream."""

from collections.abc import Callable, Sequence

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response

from ..shapes import Json, as_object, word
from ..streams import Fold


class ResponsesFold(Fold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._items: list[tuple[int, Json]] = []
        self._response: Json | None = None

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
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
        items = [item for _, item in sorted(self._items, key=lambda placed: placed[0])]
        listed = self._response.get("output")
        # The last event's list only serves where items never got their own, as when cut short.
        output = listed if isinstance(listed, list) and len(listed) > len(items) else items
        return self._response | {"output": output}
