"""Reading OpenAI's Chat Completions format, as the many servers that speak it write it."""

from collections.abc import Sequence
from typing import Any

from ...values.exchange import Delta, Fault, Response
from ...values.jsontext import dump
from ...values.messages import Message, Opaque, Part, Text, ToolCall, from_model, from_tool
from ..faults import fault_in
from ..protocol import Reader
from ..shapes import (
    Json,
    as_id,
    as_object,
    as_objects,
    as_text,
    count,
    kept,
    media_at,
    other_fields,
    peek,
    refuse_hidden_content,
    tool_call,
    tool_result,
    word,
)
from ..usage import counts_in
from . import accounted, content_of, ended, is_bad_call, role_of, stopped_well
from .streams import Fold, Read, SentCall, extend, joined, once_each

_MESSAGE_FIELDS = ("role", "content", "tool_calls", "function_call", "refusal", "type")


@accounted
def _read_response(body: Json, origin: str) -> Response | Fault:
    choices = as_objects(body.get("choices"), "choices")
    if not choices:
        raise ValueError("it has no choices")
    choice = choices[0]
    # OpenRouter turns the reasons that it has no name for into `stop` or `error`.
    native = word(choice, "native_finish_reason")
    reason = native if is_bad_call(native) else word(choice, "finish_reason")
    if not is_bad_call(reason) and (fault := fault_in(choice)):
        return fault
    message = choice.get("message")
    if message is not None or stopped_well(reason):
        message = as_object(message, "the message")
    return ended("refusal" if peek(message, "refusal") else reason, _reply(message or {}, origin))


def _read_message(entry: Json, origin: str) -> list[Message]:
    role = role_of(entry, "system", "developer", "user", "assistant", "function", "tool")
    if role in ("user", "assistant") and not (
        entry.get("tool_calls") or entry.get("function_call")
    ):
        refuse_hidden_content(entry)
    if role == "function":  # the answer to a `function_call`, which has no id
        return [from_tool(tool_result("", _parts(entry.get("content"), origin)))]
    if role == "assistant":
        return [_reply(entry, origin)]
    if role == "tool":
        content = _parts(entry.get("content"), origin)
        return [from_tool(tool_result(entry.get("tool_call_id"), content))]
    parts = tuple(_parts(content_of(entry), origin))
    return [Message("user" if role == "user" else "system", parts)]


def _reply(message: Json, origin: str) -> Message:
    parts: list[Part] = [*_own_fields(message, origin), *_parts(message.get("content"), origin)]
    if refusal := word(message, "refusal"):
        parts.append(Text(refusal))
    if not message.get("content") and (spoken := word(message, "audio", "transcript")):
        parts.append(Text(spoken))
    calls = as_objects(message.get("tool_calls"), "tool_calls")
    if not calls and word(message, "function_call", "name"):  # the form before `tool_calls`
        calls = [{"function": message["function_call"]}]
    return from_model((*parts, *(_call(call, origin) for call in calls)))


def _own_fields(message: Json, origin: str) -> list[Opaque]:
    """The fields that we do not read. Those that carry Claude's signed thinking are kept apart."""
    fields = other_fields(message, _MESSAGE_FIELDS)
    if fields.get("annotations") == []:
        del fields["annotations"]
    if audio_id := word(fields, "audio", "id"):
        fields["audio"] = {"id": audio_id}  # all that a request may say of it
    signed = {}
    details = fields.get("reasoning_details")
    if isinstance(details, list) and any(map(_is_signed_by_claude, details)):
        signed = {k: fields.pop(k) for k in ("reasoning", "reasoning_details") if k in fields}
    groups = ((fields, False), (signed, True))
    return [Opaque(origin, dump(group), bound) for group, bound in groups if group]


def _is_signed_by_claude(detail: Any) -> bool:
    form = word(detail, "format")
    return form.startswith("anthropic") or (
        form in ("", "unknown") and bool(peek(detail, "signature"))
    )


def _call(call: Json, origin: str) -> ToolCall:
    function = as_object(call.get("function") or call.get("custom"), "a call's function")
    extra = other_fields(call, ("id", "type", "index", "function", "custom"))
    if more := other_fields(function, ("name", "arguments", "input")):
        extra["function"] = more
    arguments = function.get("arguments", function.get("input"))
    return tool_call(call.get("id"), function.get("name"), arguments, kept(extra, origin))


def _parts(content: Any, origin: str) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)] if content else []
    return [_part(part, origin) for part in as_objects(content, "content")]


def _part(part: Json, origin: str) -> Part:
    kind = word(part, "type")
    if not kind:
        raise ValueError("a content part has no type")
    if kind in ("text", "refusal"):
        extra = kept(other_fields(part, ("type", kind)), origin)
        return Text(as_text(part.get(kind), "a part's text"), extra)
    if url := word(part, "image_url", "url") or word(part, "image_url"):
        return media_at(url)
    if url := word(part, "file", "file_data") or word(part, "document_url"):
        return media_at(url, name=word(part, "file", "filename"))
    return Opaque(origin, dump(part))


# Gathering the tool calls of a Chat Completions stream.


class _StreamedCalls:
    def __init__(self) -> None:
        self._calls: list[SentCall] = []
        self._at: dict[int, SentCall] = {}
        self._with_id: dict[str, SentCall] = {}

    def take(self, delta: Json) -> None:
        """A new id opens a call. A delta without one continues its index, else the latest call."""
        function = as_object(delta.get("function") or {}, "a call's function")
        call_id, name = as_id(delta.get("id")), word(function, "name")
        index = delta["index"] if isinstance(delta.get("index"), int) else None
        latest = self._calls[-1] if self._calls else None
        call = latest if index is None else self._at.get(index, None if name else latest)
        if call is not None and call.id != call_id:
            call = self._with_id.get(call_id, call)
        if call is None or _starts_another(call, call_id, delta):
            call = SentCall(index=index)
            self._calls.append(call)
        if index is not None:
            self._at[index] = call
        if call_id:
            call.id, self._with_id[call_id] = call_id, call
        call.name = name if name.startswith(call.name) else call.name + name  # it may be in pieces
        call.add(function.get("arguments"))
        call.fields |= other_fields(delta, ("index", "id", "function"))
        if more := other_fields(function, ("name", "arguments")):
            call.fields["function"] = call.fields.get("function", {}) | more

    def gathered(self) -> list[Json]:
        return [_written(call) for call in once_each(self._calls)]


def _written(call: SentCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return call.fields | {"id": call.id, "function": call.fields.get("function", {}) | function}


def _starts_another(call: SentCall, call_id: str, delta: Json) -> bool:
    if call_id and call.id and call_id != call.id:
        return True
    # Where ids and indexes repeat or are missing, a name after finished arguments opens a call.
    name, more = word(delta, "function", "name"), peek(delta, "function", "arguments")
    if not (name and call.name and call.pieces):
        return False
    is_closed = next(filter(str.strip, reversed(call.pieces)), "").rstrip().endswith("}")
    if name != call.name:
        return is_closed or "type" in delta
    opens = isinstance(more, dict) or (isinstance(more, str) and more.lstrip().startswith("{"))
    return is_closed and (opens or (not call_id and "type" in delta and "id" in delta))


# Folding the chunks of a Chat Completions stream.


# Fields that servers repeat whole in each chunk. Any other text is a piece to append.
_LABELS = frozenset({"role", "channel", "type", "id", "format", "name"})
_ABOUT = ("id", "model", "service_tier")
_ENDINGS = ("finish_reason", "native_finish_reason", "error")


class _Fold(Fold):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        self._choice: Json | None = None
        self._names: Json = {}
        self._fields: Json = {}
        self._content: list[Json] = []
        self._details: list[Json] = []
        self._calls = _StreamedCalls()

    def done(self) -> None:
        self.finished = True

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self.counts = counts_in(event) or self.counts
        self._names |= {key: event[key] for key in _ABOUT if event.get(key)}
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
        content = delta.get("content")
        goes_on = self._content and self._content[-1].get("type") == "text"
        if goes_on and len(delta) == 1 and isinstance(content, str):  # as most do
            extend(self._content[-1], "text", content)
            return [Delta("text", content)]
        shown = [Delta("reasoning", word(delta, "reasoning_content") or word(delta, "reasoning"))]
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


READER = Reader(body=_read_response, fold=_Fold, entry=_read_message)
