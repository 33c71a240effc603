"""Reading OpenAI's Chat Completions format, as the many servers that speak it write it."""

from typing import Any

from turnfold.core.values.exchange import Fault, Response
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import (
    Message,
    Opaque,
    Part,
    Text,
    ToolCall,
    from_model,
    from_tool,
)

from ..endings import accounted, ended, is_bad_call, stopped_well
from ..faults import fault_in
from ..shapes import (
    Json,
    as_object,
    as_objects,
    as_text,
    kept,
    media_at,
    other_fields,
    peek,
    refuse_hidden_content,
    tool_call,
    tool_result,
    word,
)

_MESSAGE_FIELDS = ("role", "content", "tool_calls", "function_call", "refusal", "type")


@accounted
def read_response(body: Json, origin: str) -> Response | Fault:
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


def read_message(entry: Json, origin: str) -> list[Message]:
    role = entry.get("role")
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
    if role not in ("user", "system", "developer"):
        raise ValueError(f"the role {role!r} is not system, developer, user, assistant or tool")
    if entry.get("content") is None:
        raise ValueError("it has no content")
    parts = tuple(_parts(entry["content"], origin))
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
