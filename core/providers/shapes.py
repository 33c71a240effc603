"""Looking into JSON that came from outside. A wrong shape raises `ValueError`, saying where."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Any

from ..values.jsontext import dump, parse
from ..values.messages import Attachment, Document, Image, Opaque, Part, Text, ToolCall, ToolResult

Json = dict[str, Any]

# Added to replies by the official SDKs' parsing helpers, and refused by the servers.
_SDK_ONLY = frozenset({"parsed", "parsed_arguments", "parsed_output", "__json_buf"})
_CONTENT_ELSEWHERE = (
    *("text", "message", "messages", "parts", "blocks", "value", "data", "body", "output"),
    *("contents", "toolCalls", "toolInvocations", "images"),
)
_IN_PLACE_OF_CONTENT = ("refusal", "audio", "reasoning", "reasoning_content", "reasoning_details")
_OBJECTS = (dict, Mapping)  # a dict is the usual one, and far quicker to recognise
_SNAKE = re.compile(r"_([a-z])")


def as_object(value: Any, what: str) -> Json:
    if isinstance(value, dict):
        return value
    raise _wrong(value, what, "an object")


def as_list(value: Any, what: str) -> list[Any]:
    """A list; one that is absent is empty."""
    if value is None or isinstance(value, list):
        return value or []
    raise _wrong(value, what, "a list")


def as_objects(value: Any, what: str) -> list[Json]:
    return [as_object(item, f"each item of {what}") for item in as_list(value, what)]


def as_text(value: Any, what: str) -> str:
    """Text; text that is absent is empty."""
    if value is None or isinstance(value, str):
        return value or ""
    raise _wrong(value, what, "text")


def _wrong(value: Any, what: str, wanted: str) -> ValueError:
    found = "missing" if value is None else type(value).__name__
    return ValueError(f"{what} must be {wanted}, but is {found}")


def peek(value: Any, *path: str) -> Any:
    """What lies at `path`, or None. For fields that a reply can do without."""
    for key in path:
        if value is None or not isinstance(value, _OBJECTS):
            return None
        value = value.get(key)
    return value


def field_of(value: object, name: str) -> Any:
    """People append an SDK's objects to their transcripts as they are."""
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def camel_case(fields: Any) -> Json:
    """A copy of an object with its own keys in camel case. Anything else gives an empty one."""
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {_SNAKE.sub(lambda found: found[1].upper(), key): value for key, value in pairs}


def word(value: Any, *path: str) -> str:
    found = peek(value, *path)
    return found if isinstance(found, str) else ""


def items(value: Any, *path: str) -> list[Any]:
    found = peek(value, *path)
    return found if isinstance(found, list) else []


def count(value: Any, *path: str) -> int:
    found = peek(value, *path)
    if isinstance(found, str) and found.isdecimal():
        found = float(found)
    return int(found) if isinstance(found, int | float) and 0 < found < 2**53 else 0


def other_fields(fields: Json, known: Container[str]) -> Json:
    return {
        key: value
        for key, value in fields.items()
        if value is not None and key not in known and key not in _SDK_ONLY
    }


def refuse_hidden_content(entry: Mapping[str, Any]) -> None:
    """A message that keeps its words under another name must not be read as an empty one."""
    if entry.get("content"):
        return
    if elsewhere := [key for key in _CONTENT_ELSEWHERE if entry.get(key)]:
        raise ValueError(f"it is in no known format: it has {elsewhere[0]!r}, and no content")
    if "content" not in entry and not any(entry.get(key) for key in _IN_PLACE_OF_CONTENT):
        raise ValueError("it has no content")


def kept(fields: Json, origin: str) -> Opaque | None:
    return Opaque(origin, dump(fields)) if fields else None


def restored(part: Opaque | None, origin: str) -> Json:
    """The fields that `kept` put away, if they are going back to where they came from."""
    if part is None or part.origin != origin:
        return {}
    try:
        fields = parse(part.json)
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def as_id(value: Any) -> str:
    return str(value) if isinstance(value, int) else as_text(value, "a call's id")


def tool_call(id: Any, name: Any, arguments: Any, extra: Opaque | None) -> ToolCall:
    return ToolCall(as_id(id), as_text(name, "a call's name"), arguments, extra=extra)


def tool_result(call_id: Any, content: Sequence[Part], is_error: bool = False) -> ToolResult:
    if call_id is None:
        raise ValueError("a tool result does not name its call")
    # A block of any other kind, such as a search result, is kept as its JSON.
    lines = [part for part in content if isinstance(part, Text | Opaque)]
    text = "\n".join([part.text if isinstance(part, Text) else part.json for part in lines])
    media = tuple([part for part in content if isinstance(part, Image | Document)])
    return ToolResult(as_id(call_id), text, is_error, attachments=media)


def usual_base64(text: str) -> str:
    """Some SDKs write it in the alphabet for URLs, which providers refuse."""
    return text.replace("-", "+").replace("_", "/")


def media_at(url: str, *, name: str | None = None) -> Attachment:
    """An image, or a document if it has a `name`, from a link or a `data:` URL."""
    header, is_inline, data = url.partition(";base64,")
    if is_inline and header.startswith("data:"):
        media_type = header.removeprefix("data:").partition(";")[0]
        return Image(data, media_type) if name is None else Document(data, media_type, name=name)
    return Image(url=url) if name is None else Document(url=url, name=name)


def plain(value: Any) -> Any:
    """A copy as JSON data. An SDK's object gives the fields that were on the wire."""
    try:
        return parse(dump(_dumped(value)))
    except Exception as error:  # a stranger's object may raise anything
        raise ValueError(f"it is not JSON data ({error})") from None


def _dumped(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return value.to_dict() if hasattr(value, "to_dict") else value


def preview(value: Any, limit: int = 300) -> str:
    """One short printable line of a stranger's text."""
    text = value if isinstance(value, str) else dump(value)
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: limit * 4]).split())
    if len(line) <= limit and len(text) <= limit * 4:
        return line
    # Only whole words, so that a key which the server echoed can still be found and hidden.
    return line[:limit].rstrip(_WORD_CHARACTERS) + "..."


_WORD_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+/=%&#;\\"
