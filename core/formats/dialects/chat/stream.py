"""Folding the chunks of a Chat Completions stream."""

from collections.abc import Callable, Sequence

from returns.result import Result

from turnfold.core.values.exchange import Delta, Fault, Response

from ..folding import ReplyFold
from ..shapes import Json, as_object, as_objects, count, other_fields, peek, word
from ..streams import extend, joined
from ..usage import counts_in
from .calls import StreamedCalls

# Fields that servers repeat whole in each chunk. Any other text is a piece to append.
_LABELS = frozenset({"role", "channel", "type", "id", "format", "name"})
_ENDINGS = ("finish_reason", "native_finish_reason", "error")


class ChatFold(ReplyFold):
    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self._choice: Json | None = None
        self._names: Json = {}
        self._fields: Json = {}
        self._content: list[Json] = []
        self._details: list[Json] = []
        self._calls = StreamedCalls()

    def done(self) -> None:
        self.finished = True

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self.counts = counts_in(event) or self.counts
        self._names |= {key: event[key] for key in ("id", "model") if event.get(key)}
        shown: list[Delta] = []
        for choice in as_objects(event.get("choices"), "choices"):
            if count(choice, "index") == 0:
                ending = {key: choice[key] for key in _ENDINGS if choice.get(key)}
                self._choice, self.has_stopped = (self._choice or {}) | ending, bool(ending)
                delta = choice.get("delta") or self._news(choice.get("message") or {})
                shown += self._take_delta(as_object(delta, "a delta"))
        return shown

    def _news(self, message: object) -> Json:
        """A `message` in place of a delta may repeat all the text so far."""
        news = dict(as_object(message, "a message"))
        for key, value in news.items():
            if isinstance(value, str) and key == "content":
                said = "".join([word(part, "text") for part in joined(self._content)])
                news[key] = value.removeprefix(said)
            elif isinstance(value, str) and key not in _LABELS:
                news[key] = value.removeprefix(str(joined(self._fields.get(key, ""))))
        return news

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
            self._calls.take(call)
        for detail in as_objects(delta.get("reasoning_details"), "reasoning_details"):
            _add_detail(self._details, detail)
        _merge(self._fields, other_fields(delta, ("content", "tool_calls", "reasoning_details")))
        return shown

    def body(self) -> Json | None:
        if self._choice is None:
            return {"choices": []} if self.finished else None
        if not self.finished and not self._choice:
            return None
        message = self._fields | {"content": self._content, "tool_calls": self._calls.gathered()}
        if self._details:
            message["reasoning_details"] = self._details
        choice = self._choice | {"message": joined(message)}
        return self._names | {"choices": [choice], "usage": self.counts}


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
