"""Reading Gemini's format."""

from typing import Any

from attrs import evolve

from turnfold.core.values.exchange import Fault, Response
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import (
    Message,
    Part,
    Role,
    ToolCall,
    ToolResult,
    from_model,
    from_tool,
    said,
)
from turnfold.core.values.problem import Problem

from ..endings import accounted, ended
from ..shapes import (
    Json,
    as_id,
    as_object,
    as_objects,
    as_text,
    camel_case,
    count,
    kept,
    preview,
    word,
)
from .parts import parts_in, read_media, read_parts

# What a candidate says of its sources. It is kept in the log, and is no part to send back.
SOURCES = ("groundingMetadata", "citationMetadata", "urlContextMetadata")


def token_counts(metadata: Any) -> Json:
    """In Chat Completions' terms. What a server's tool read is input, and thoughts are output."""
    counts = camel_case(metadata) if isinstance(metadata, dict) else {}
    prompt = count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount")
    output = count(counts, "candidatesTokenCount") + count(counts, "thoughtsTokenCount")
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": count(counts, "totalTokenCount"),
        "cached_tokens": count(counts, "cachedContentTokenCount"),
        "reasoning_tokens": counts.get("thoughtsTokenCount"),
    }


def first_candidate(body: Json) -> Json | None:
    candidates = as_objects(body.get("candidates"), "candidates")
    return next((camel_case(each) for each in candidates if not count(each, "index")), None)


def read_response(body: Json, origin: str) -> Response | Fault:
    body = camel_case(body)
    about = {"id": body.get("responseId"), "model": body.get("modelVersion")}
    return _read(body | about | {"usage": token_counts(body.get("usageMetadata"))}, origin)


@accounted
def _read(body: Json, origin: str) -> Response | Fault:
    candidate = first_candidate(body)
    if candidate is None:
        return _blocked(camel_case(as_object(body.get("promptFeedback") or {}, "promptFeedback")))
    reason = as_text(candidate.get("finishReason"), "finishReason")
    parts = read_parts(parts_in(as_object(candidate.get("content") or {}, "content")), origin)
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


def read_message(entry: Json, origin: str) -> list[Message]:
    role = entry.get("role") or "user"
    if role not in ("user", "model", "assistant", "system", "function", "tool"):
        raise ValueError(f"the role {role!r} is not user or model")
    is_reply = role in ("model", "assistant")
    side: Role = "system" if role == "system" else "user"
    if "parts" not in entry and isinstance(text := entry.get("content"), str):
        return [said("assistant" if is_reply else side, text)]
    if entry.get("parts") is None:
        raise ValueError("it has no parts")
    parts = parts_in(entry)
    if is_reply:
        return [from_model(tuple(map(_with_an_id, read_parts(parts, origin))))]
    if any("functionCall" in part for part in parts):
        raise ValueError("only the model may call a tool")
    answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
    others = [part for part in parts if "functionResponse" not in part]
    content = tuple([read for part in others for read in read_parts([part], origin)])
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
    media = tuple(filter(None, map(read_media, parts_in(answer))))
    return ToolResult(call_id, content, bool(response.get("error")), attachments=media)
