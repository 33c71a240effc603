"""The AI SDK's messages: those of its UI in version 4 and later, and those for a model."""

from typing import Any

from ..providers.shapes import Json, as_objects, as_text, items, media_at, peek, tool_call, word
from ..values.messages import (
    Attachment,
    Document,
    Image,
    Message,
    Part,
    Text,
    ToolResult,
    from_model,
    from_tool,
)

# What only a page shows, or only the provider that wrote it could take back.
_NOT_CONVERSATION = ("step-start", "reasoning", "redacted-reasoning", "source", "data-")
_APPROVALS = ("tool-approval-request", "tool-approval-response")
_ITS_OWN = ("tool-", "dynamic-tool", "step-start", "source-", "data-")
_ITS_FIELDS = {
    "reasoning": ("text", "reasoning"),
    "image": ("image",),
    "file": ("mediaType", "mimeType"),
}
_DENIED = "This call was not run, because approval was denied."


def wrote(row: Any) -> bool:
    if any(peek(row, key) is not None for key in ("toolInvocations", "experimental_attachments")):
        return True
    if peek(row, "tool_calls") or peek(row, "toolCalls"):  # it has its calls in another's place
        return False
    return any(map(_is_its_own, (*items(row, "parts"), *items(row, "content"))))


def _is_its_own(part: Any) -> bool:
    kind = word(part, "type")
    return kind.startswith(_ITS_OWN) or any(word(part, key) for key in _ITS_FIELDS.get(kind, ()))


def read(row: Json) -> list[Message]:
    role, pieces = row.get("role"), _pieces(row)
    if role in ("user", "system"):
        return [Message(role, tuple(_content(piece) for piece in pieces if _is_said(piece)))]
    if role not in ("assistant", "tool"):
        raise ValueError(f"the AI SDK's {role!r} is no role that we know")
    # One message of the UI's holds a whole turn, with each result inside its call.
    messages: list[Message] = []
    said: list[Part] = []
    results: list[ToolResult] = []

    def end_step() -> None:
        messages.extend([*([from_model(tuple(said))] if said else []), *map(from_tool, results)])
        said.clear()
        results.clear()

    for piece in pieces:
        kind = word(piece, "type")
        is_tool = kind.startswith(("tool-", "dynamic-tool"))
        if kind == "step-start" or (results and not is_tool):
            end_step()
        if _is_said(piece) and is_tool:
            _take_tool(kind, piece.get("toolInvocation") or piece, said, results)
        elif _is_said(piece):
            said.append(_content(piece))
    end_step()
    return messages


def _pieces(row: Json) -> list[Json]:
    """Version 4 may keep its calls and files beside its parts, or in place of them."""
    content = row.get("content")
    text = [{"type": "text", "text": content}] if isinstance(content, str) else content
    pieces = as_objects(row.get("parts") or text, "parts")
    known = {word(piece, "toolInvocation", "toolCallId") for piece in pieces}
    calls, step = list[Json](), 0
    for call in as_objects(row.get("toolInvocations"), "toolInvocations"):
        if word(call, "toolCallId") not in known - {""}:
            calls += [{"type": "step-start"}] if call.get("step", step) != step else []
            calls.append({"type": "tool-invocation", "toolInvocation": call})
            step = call.get("step", step)
    files = as_objects(row.get("experimental_attachments"), "experimental_attachments")
    return [*calls, *pieces, *(file | {"type": "file"} for file in files)]


def _is_said(piece: Json) -> bool:
    kind = word(piece, "type")
    return not (kind.startswith(_NOT_CONVERSATION) or kind in _APPROVALS or piece.get("text") == "")


def _take_tool(kind: str, fields: Any, said: list[Part], results: list[ToolResult]) -> None:
    id, state = as_text(peek(fields, "toolCallId"), "a call's id"), word(fields, "state")
    if kind != "tool-result" or state:
        name = word(fields, "toolName") or kind.removeprefix("tool-")
        said.append(tool_call(id, name, peek(fields, "args") or peek(fields, "input"), None))
    if state in ("output-error", "output-denied"):
        results.append(ToolResult(id, word(fields, "errorText") or _DENIED, True))
    elif "result" in fields or state == "output-available":
        value = fields.get("result", fields.get("output"))
        results.append(ToolResult(id, value, bool(fields.get("isError"))))
    elif kind == "tool-result" and not state:
        results.append(_typed_result(id, fields.get("output")))


def _typed_result(id: str, output: Any) -> ToolResult:
    kind = word(output, "type")
    if kind == "execution-denied":
        return ToolResult(id, word(output, "reason") or _DENIED, True)
    if kind != "content":
        return ToolResult(id, output.get("value") if kind else output, kind.startswith("error"))
    parts = [_content(piece) for piece in as_objects(output.get("value"), "a result")]
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    return ToolResult(id, text, attachments=[it for it in parts if not isinstance(it, Text)])


def _content(piece: Json) -> Text | Attachment:
    kind = word(piece, "type")
    if kind == "text":
        return Text(as_text(piece.get("text"), "a part's text"))
    source = word(piece, "url") or word(piece, "data") or word(piece, "image")
    if not source:
        raise ValueError(f"the AI SDK's part of type {kind!r} cannot be read")
    media_type = word(piece, "mediaType") or word(piece, "mimeType") or word(piece, "contentType")
    is_image = kind.startswith("image") or media_type.startswith("image/")
    name = word(piece, "filename") or word(piece, "name")
    if ":" in source[:10]:  # a URL, as base64 has no colon
        return media_at(source, name=None if is_image else name)
    return (Image if is_image else Document)(source, media_type, name=name)
