"""Reading Gemini's format."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from attrs import evolve

from ...values.exchange import Delta, Fault, Response
from ...values.jsontext import MAX_DEPTH, dump
from ...values.messages import (
    Attachment,
    Document,
    Image,
    Message,
    Opaque,
    Part,
    Role,
    Text,
    ToolCall,
    ToolResult,
    from_model,
    from_tool,
    said,
)
from ...values.problem import Problem
from ..protocol import Reader
from ..shapes import (
    Json,
    as_id,
    as_object,
    as_objects,
    as_text,
    camel_case,
    count,
    items,
    kept,
    other_fields,
    peek,
    preview,
    tool_call,
    usual_base64,
    word,
)
from . import accounted, ended
from .streams import Fold, Pieces, Read, extend, joined

SIGNATURE = "thoughtSignature"
# What a candidate says of its sources. It is kept in the log, and is no part to send back.
SOURCES = ("groundingMetadata", "citationMetadata", "urlContextMetadata")
_BY_MODALITY = {
    "promptTokensDetails": "input_{}_tokens",
    "cacheTokensDetails": "cache_{}_read_tokens",
    "candidatesTokensDetails": "output_{}_tokens",
}


def is_before_gemini_3(model: str) -> bool:
    return bool(re.search(r"gemini-[12]\b", model))


def _token_counts(metadata: Any) -> Json:
    """In Chat Completions' terms. What a server's tool read is input, and thoughts are output."""
    counts = camel_case(metadata) if isinstance(metadata, dict) else {}
    prompt = count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount")
    output = count(counts, "candidatesTokenCount") + count(counts, "thoughtsTokenCount")
    tier, units = word(counts, "trafficType"), {}
    for name, unit in _BY_MODALITY.items():
        for each in items(counts, name):
            if (kind := word(each, "modality").lower()) in ("audio", "image", "video"):
                units[unit.format(kind)] = count(each, "tokenCount")
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": count(counts, "totalTokenCount"),
        "cached_tokens": count(counts, "cachedContentTokenCount"),
        "reasoning_tokens": counts.get("thoughtsTokenCount"),
        "service_tier": tier.removeprefix("ON_DEMAND_") or word(counts, "serviceTier"),
        "units": units,
    }


def _searches(body: Json) -> int:
    """Before version 3, a reply pays once however many searches it made."""
    first = next(iter(items(body, "candidates")), None)
    made = len(items(first, "groundingMetadata", "webSearchQueries"))
    return min(made, 1) if is_before_gemini_3(word(body, "modelVersion")) else made


def _first_candidate(body: Json) -> Json | None:
    candidates = as_objects(body.get("candidates"), "candidates")
    return next((camel_case(each) for each in candidates if not count(each, "index")), None)


def _read_response(body: Json, origin: str) -> Response | Fault:
    body = camel_case(body)
    about = {"id": body.get("responseId"), "model": body.get("modelVersion")}
    counts = _token_counts(body.get("usageMetadata"))
    counts["units"]["web_searches"] = _searches(body)
    return _read(body | about | {"usage": counts}, origin)


@accounted
def _read(body: Json, origin: str) -> Response | Fault:
    candidate = _first_candidate(body)
    if candidate is None:
        return _blocked(camel_case(as_object(body.get("promptFeedback") or {}, "promptFeedback")))
    reason = as_text(candidate.get("finishReason"), "finishReason")
    parts = _read_parts(_parts_in(as_object(candidate.get("content") or {}, "content")), origin)
    if not parts and not reason:
        raise ValueError("its candidate has neither content nor a finishReason")
    if sources := kept({name: candidate[name] for name in SOURCES if candidate.get(name)}, origin):
        parts += (sources,)
    outcome = ended(reason, from_model(parts))
    if isinstance(outcome, Response):
        has_looked_up = count(body, "usageMetadata", "toolUsePromptTokenCount")
        prompt = count(body, "usageMetadata", "promptTokenCount") if has_looked_up else None
        return evolve(outcome, context_tokens=prompt)
    detail = preview(word(candidate, "finishMessage"), 1000)
    message = ": ".join(filter(None, (outcome.problem.message, detail)))
    return evolve(outcome, problem=Problem(outcome.problem.kind, message))


def _blocked(feedback: Json) -> Fault:
    if not (reason := word(feedback, "blockReason")):
        raise ValueError("it has no candidates")
    detail = preview(word(feedback, "blockReasonMessage"))
    why = f"the provider blocked the prompt ({preview(reason, 60)}). {detail}".strip()
    return Fault(Problem("refused", why), "rejected")


def _read_message(entry: Json, origin: str) -> list[Message]:
    role = entry.get("role") or "user"
    if role not in ("user", "model", "assistant", "system", "function", "tool"):
        raise ValueError(f"the role {role!r} is not user or model")
    is_reply = role in ("model", "assistant")
    side: Role = "system" if role == "system" else "user"
    if "parts" not in entry and isinstance(text := entry.get("content"), str):
        return [said("assistant" if is_reply else side, text)]
    if entry.get("parts") is None:
        raise ValueError("it has no parts")
    parts = _parts_in(entry)
    if is_reply:
        return [from_model(tuple(map(_with_an_id, _read_parts(parts, origin))))]
    if any("functionCall" in part for part in parts):
        raise ValueError("only the model may call a tool")
    answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
    others = [part for part in parts if "functionResponse" not in part]
    content = tuple([read for part in others for read in _read_parts([part], origin)])
    results = [from_tool(_result(as_object(each, "a result"))) for each in answers]
    return [*results, Message(side, content)] if content or not results else results


def _with_an_id(part: Part) -> Part:
    """Older models give no ids, and a result then answers the next call of its name."""
    if isinstance(part, ToolCall) and not part.id:
        return evolve(part, id=part.name)
    return part


def _result(answer: Json) -> ToolResult:
    if not (call_id := as_id(answer.get("id")) or word(answer, "name")):
        raise ValueError("a tool result does not name its call")
    response = as_object(answer.get("response") or {}, "a result's response")
    is_wrapped = len(response) == 1 and response.keys() <= {"output", "error", "result"}
    content = next(iter(response.values())) if is_wrapped else dump(response) if response else ""
    media = tuple(filter(None, map(_read_media, _parts_in(answer))))
    return ToolResult(call_id, content, bool(response.get("error")), attachments=media)


def _parts_in(holder: Json) -> list[Json]:
    """Google takes its fields' names in snake case too, and its SDK writes unset ones as null."""
    return [other_fields(camel_case(part), ()) for part in as_objects(holder.get("parts"), "parts")]


def _read_parts(parts: list[Json], origin: str) -> tuple[Part, ...]:
    return tuple([read for part in _with_text_joined(parts) for read in _read_part(part, origin)])


def _with_text_joined(parts: list[Json]) -> list[Json]:
    """Gemini cuts text anywhere, and may sign it in an empty part. Two signatures stay apart."""
    whole: list[Json] = []
    for part in parts:
        last = whole[-1] if whole else {}
        is_more = "text" in part and "text" in last and part.get("thought") == last.get("thought")
        if is_more and not (SIGNATURE in part and SIGNATURE in last):
            extend(last, "text", as_text(part["text"], "a part's text"))
            last |= other_fields(part, ("text",))
        else:
            whole.append(dict(part))
    return [joined(part) if "text" in part else part for part in whole]


def _read_part(part: Json, origin: str) -> Iterator[Part]:
    if "functionCall" in part:
        call = as_object(part["functionCall"], "a call")
        if not word(call, "name"):
            raise ValueError("a call has no name")
        extra = kept(other_fields(part, ("functionCall",)), origin)
        yield tool_call(call.get("id"), call["name"], call.get("args"), extra)
    elif part.get("thought"):
        yield Opaque(origin, dump(part))
    elif text := as_text(part.get("text"), "a part's text"):
        yield Text(text, kept(other_fields(part, ("text", "thought")), origin))
    elif media := _read_media(part):
        if SIGNATURE in part:  # media has no place for it, so it goes just before
            yield Opaque(origin, dump({SIGNATURE: part[SIGNATURE]}))
        yield media
    elif part.keys() - {"text", "thought"}:
        yield Opaque(origin, dump({"text": ""} | part if part.keys() == {SIGNATURE} else part))


def _read_media(part: Json) -> Attachment | None:
    source: Any = part.get("inlineData") or part.get("fileData") or {}
    source = camel_case(as_object(source, "a part's media"))
    data = usual_base64(word(source, "data"))
    url, media_type = word(source, "fileUri"), word(source, "mimeType")
    if not (data or url):
        return None
    if media_type.startswith("image/"):
        return Image(data, media_type, url=url)
    return Document(data, media_type, url=url, name=word(source, "displayName"))


# Folding Gemini's stream, each event of which is a small reply.
#
# No event marks the end, and usage may follow the `finishReason`, so a stream is read to its close.


_STEP = re.compile(r"""\.([^.\[]+)|\[['"](.*?)['"]\]|\[(\d{1,9})\]""")


class _Fold(Fold):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        self._reply: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []
        self._calls: list[Json] = []
        self._open_call: Json | None = None  # one whose arguments come in pieces, as on Vertex

    def take(self, kind: str, event: Json) -> Sequence[Delta]:
        self._reply |= other_fields(event, ("candidates", "usageMetadata"))
        self._count(event.get("usageMetadata"))
        candidate = _first_candidate(event) or {}
        self._candidate |= {key: value for key, value in candidate.items() if value}
        self.has_stopped = "finishReason" in candidate
        parts = _parts_in(as_object(candidate.get("content") or {}, "content"))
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
            self.counts = _token_counts(self._reply["usageMetadata"])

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


READER = Reader(
    body=_read_response,
    fold=_Fold,
    entry=_read_message,
    is_one_reply=lambda messages: True,  # the SDK's chats keep each chunk of a stream on its own
)
