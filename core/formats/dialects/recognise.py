"""Telling which format a user's own response or transcript is in."""

from collections.abc import Iterable
from typing import Any

from returns.result import Failure, Result

from turnfold.core.values.config import DialectName
from turnfold.core.values.exchange import Fault, Response

from .faults import fault_in, invalid_response, reported
from .registry import dialect
from .shapes import field_of, peek, plain, preview

_PART_TYPES: dict[DialectName, tuple[str, ...]] = {
    "anthropic": (
        *("tool_use", "tool_result", "redacted_thinking", "server_tool_use"),
        *("image", "document", "search_result"),
    ),
    "openai": ("image_url", "input_audio", "file", "document_url"),
    "openai-responses": ("input_text", "output_text", "input_image", "input_file"),
}
# These two give a part no `type`: the name of its data tells it.
_GOOGLE_DATA = (
    *("text", "functionCall", "functionResponse", "inlineData", "fileData", "executableCode"),
    *("function_call", "function_response", "inline_data", "file_data", "executable_code"),
)
_BEDROCK_BLOCKS = {
    *("text", "image", "document", "video", "toolUse", "toolResult"),
    *("reasoningContent", "guardContent"),
}


def dialect_of_response(body: object) -> DialectName | None:
    for name in ("candidates", "promptFeedback", "prompt_feedback"):
        if peek(body, name) is not None:
            return "google"
    if peek(body, "output", "message") is not None or peek(body, "stopReason") is not None:
        return "bedrock"
    if peek(body, "choices") is not None:
        return "openai"
    if isinstance(peek(body, "output"), list) or peek(body, "object") == "response":
        return "openai-responses"
    content = peek(body, "content")
    is_labelled = peek(body, "type") == "message" or peek(body, "stop_reason") is not None
    # A bare Chat Completions message also has `content`; to take it would lose its calls.
    if peek(body, "tool_calls") or not (isinstance(content, list) or is_labelled):
        return None
    return "anthropic"


def dialect_of_messages(dicts: Iterable[object]) -> DialectName | None:
    """The format of the first message that shows one. Plain text fits them all."""
    return next(filter(None, map(_dialect_of_message, dicts)), None)


def _dialect_of_message(message: object) -> DialectName | None:
    role, content, parts = (field_of(message, name) for name in ("role", "content", "parts"))
    if isinstance(parts, list) and any(map(_is_googles, parts)):
        return "google"
    if isinstance(content, list) and any(map(_is_bedrocks, content)):
        return "bedrock"
    if role in ("tool", "function") or field_of(message, "tool_calls"):
        return "openai"
    if field_of(message, "function_call"):
        return "openai"
    kind = field_of(message, "type")
    if isinstance(kind, str) and kind != "message" and not (role and content):
        return "openai-responses"
    for part in content if isinstance(content, list | tuple) else ():
        if field_of(part, "type") == "thinking":  # Mistral's is a list of parts
            return "openai" if isinstance(field_of(part, "thinking"), list) else "anthropic"
        for name, kinds in _PART_TYPES.items():
            if field_of(part, "type") in kinds:
                return name
    return None


def _is_googles(part: object) -> bool:
    has_data = any(field_of(part, name) is not None for name in _GOOGLE_DATA)
    return has_data and field_of(part, "type") is None


def _is_bedrocks(block: object) -> bool:
    return isinstance(block, dict) and len(block) == 1 and block.keys() <= _BEDROCK_BLOCKS


def read_any_response(response: object) -> Result[tuple[DialectName, Response], Fault]:
    """Read a dict or an SDK's response object. The format's name serves as the origin."""
    try:
        body = plain(response)
    except ValueError as error:
        return Failure(invalid_response(str(error)))
    name = dialect_of_response(body)
    if name is None:
        return Failure(fault_in(body) or unknown_shape(body))
    return dialect(name).read_response(body, name).map(lambda reply: (name, reply))


def unknown_shape(body: Any) -> Fault:
    if isinstance(peek(body, "message"), str) or peek(body, "detail"):  # Mistral's errors
        return reported(body)
    return invalid_response(f"it is in no known format: {preview(body)}")
