"""Folding the chunks of a Chat Completions stream."""

from collections.abc import Callable, Sequence
from typing import Any

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response

from ..shapes import Json, as_id, as_object, as_objects, count, other_fields, peek, word
from ..streams import Fold, Pieces, extend, joined

# Fields that servers repeat whole in each chunk. Any other text is a piece to append.
_LABELS = frozenset({"role", "channel", "type", "id", "format", "name"})


class ChatFold(Fold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._choice: Json | None = None
        self._usage: Any = None
        self._fields: Json = {}
        self._content: list[Json] = []
        self._details: list[Json] = []
        self._calls: list[Json] = []
        self._call_at: dict[int, Json] = {}
        self._call_with: dict[str, Json] = {}

    def done(self) -> None:
        self.finished = True

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self._usage = event.get("usage") or peek(event, "x_groq", "usage") or self._usage
        shown: list[Delta] = []
        for choice in as_objects(event.get("choices"), "choices"):
            if count(choice, "index") == 0:
                ending = {key: choice[key] for key in ("finish_reason", "error") if choice.get(key)}
                self._choice = (self._choice or {}) | ending
                delta = choice.get("delta", choice.get("message"))
                shown += self._take_delta(as_object(delta or {}, "a delta"))
        return shown

    def _take_delta(self, delta: Json) -> list[Delta]:
        shown = [Delta("reasoning", word(delta, "reasoning_content") or word(delta, "reasoning"))]
        content = delta.get("content")
        if isinstance(content, str):
            content = [{"type": "text", "text": content}] if content else []
        for part in as_objects(content, "content"):
            shown.append(_shown(part))
            _add_part(self._content, part)
        shown.append(Delta("text", word(delta, "refusal")))
        for call in as_objects(delta.get("tool_calls"), "tool_calls"):
            self._take_call(call)
        for detail in as_objects(delta.get("reasoning_details"), "reasoning_details"):
            _add_detail(self._details, detail)
        _merge(self._fields, other_fields(delta, ("content", "tool_calls", "reasoning_details")))
        return shown

    def _take_call(self, delta: Json) -> None:
        """A new id opens a call. A delta without one continues its index, else the latest call."""
        call_id, name = as_id(delta.get("id")), word(delta, "function", "name")
        index = delta["index"] if isinstance(delta.get("index"), int) else None
        latest = self._calls[-1] if self._calls else None
        call = latest if index is None else self._call_at.get(index, None if name else latest)
        if call is not None and call.get("id") != call_id:
            call = self._call_with.get(call_id, call)
        if call is None or _starts_another(call, call_id, delta):
            call = {"function": {}}
            self._calls.append(call)
        if index is not None:
            self._call_at[index] = call
        if call_id:
            self._call_with[call_id] = call
        function = as_object(delta.get("function") or {}, "a call's function")
        known = word(call, "function", "name")
        _merge(call, other_fields(delta, ("index", "function")))
        _merge(call["function"], function)
        if known and name and not name.startswith(known):  # the name itself came in pieces
            call["function"]["name"] = known + name

    def body(self) -> Json | None:
        if self._choice is None:
            return {"choices": []} if self.finished else None
        if not self.finished and not self._choice:
            return None
        message = self._fields | {"content": self._content, "tool_calls": self._calls}
        if self._details:
            message["reasoning_details"] = self._details
        return {"choices": [self._choice | {"message": joined(message)}], "usage": self._usage}


def _starts_another(call: Json, call_id: str, delta: Json) -> bool:
    if call_id and call.get("id") and call_id != as_id(call["id"]):
        return True
    # Where ids and indexes repeat or are missing, a name after finished arguments opens a call.
    name, more = word(delta, "function", "name"), peek(delta, "function", "arguments")
    arguments = call["function"].get("arguments")
    if not name or arguments is None or not call["function"].get("name"):
        return False
    last = arguments[-1].rstrip() if isinstance(arguments, Pieces) else "}"
    if name != call["function"]["name"]:
        return last.endswith("}") or "type" in delta
    opens = isinstance(more, dict) or (isinstance(more, str) and more.lstrip().startswith("{"))
    return last.endswith("}") and (opens or (not call_id and "type" in delta and "id" in delta))


def _merge(fields: Json, delta: Json) -> None:
    for key, value in delta.items():
        known = fields.get(key)
        if value is None or (value == "" and known is not None):
            continue
        if isinstance(value, str) and key not in _LABELS:
            extend(fields, key, value)
        elif isinstance(value, dict) and isinstance(known, dict):
            _merge(known, value)
        elif isinstance(value, list) and type(known) is list:
            known += value
        else:
            fields[key] = value


def _shown(part: Json) -> Delta:
    thoughts = part.get("thinking")
    if isinstance(thoughts, list):
        return Delta("reasoning", "".join([word(thought, "text") for thought in thoughts]))
    return Delta("text", word(part, "text") if part.get("type") == "text" else "")


def _add_part(parts: list[Json], part: Json) -> None:
    """Pieces of text, or of Mistral's thinking, that follow each other make one part."""
    kind = part.get("type")
    if not parts or kind not in ("text", "thinking") or peek(parts[-1], "type") != kind:
        parts.append(part)
        return
    thoughts = parts[-1].get("thinking")
    if type(thoughts) is list and isinstance(part.get("thinking"), list):
        for thought in as_objects(part.pop("thinking"), "thinking"):
            _add_part(thoughts, thought)
    _merge(parts[-1], part)


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams each block of reasoning in pieces, and its signature last."""
    last = details[-1] if details else {}
    same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
    if details and same_block and "data" not in detail and not last.get("signature"):
        _merge(last, detail)
    else:
        details.append(detail)
