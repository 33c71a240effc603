"""What every writer shares, so that whatever is in a history can be sent anywhere."""

import re
from collections.abc import Callable, Iterable, Mapping
from hashlib import blake2b
from typing import Any, Literal, TypeVar

from attrs import frozen

from ...schema import well_formed
from ...schema.subsets import as_one_object, with_items
from ...values.config import ModelSpec, ToolSpec
from ...values.jsontext import dump, parse
from ...values.messages import (
    PDF,
    Attachment,
    Document,
    Image,
    Message,
    Opaque,
    Text,
    ToolCall,
    ToolResult,
    Transfer,
)
from ...values.results import NO_OUTPUT
from ..protocol import Options, Target
from ..shapes import Json, camel_case, other_fields, peek, restored, word

# What stands in where a provider wants a message or some content, and the history has none.
USER_BRIDGE = "Continue."
ASSISTANT_BRIDGE = "OK."
NO_TEXT = "(empty message)"

_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


def encoded(value: Any) -> bytes:
    return dump(value).encode()


def encoded_items(values: list[Json]) -> bytes:
    """The inside of a JSON array, ready to be joined to others."""
    return encoded(values)[1:-1]


def is_blank(text: str) -> bool:
    return not text or text.isspace()


def wire_id(call_id: str, target: Target) -> str:
    """The id itself if the target takes it, else nine alphanumerics that depend on it alone."""
    if target.valid_id(call_id):
        return call_id
    number = int.from_bytes(blake2b(call_id.encode(), digest_size=16).digest())
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    return "".join(digits[number // 62**place % 62] for place in range(9))


def wire_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name[:64]) or "unnamed"


def wire_arguments(call: ToolCall) -> str:
    if call.arguments_error:
        return "{}"
    may_hide_a_surrogate = "\\ud" in call.arguments_json or "\\uD" in call.arguments_json
    return dump(call.arguments) if may_hide_a_surrogate else call.arguments_json


def output_of(result: ToolResult) -> str:
    return NO_OUTPUT if is_blank(result.content) else result.content


def result_text(result: ToolResult) -> str:
    """A result for a format with no error flag."""
    text = output_of(result)
    return f"Error: {text}" if result.is_error and not text.startswith("Error") else text


def user_content(
    message: Message,
    target: Target,
    text: Callable[[Text], Json],
    media: Callable[[Attachment], Json],
) -> list[Json]:
    """A user's message, a system note or a transfer as content on the user's side. Never empty."""
    content = []
    for part in message.parts:
        match part:
            case Text() if not is_blank(part.text):
                is_note = message.role == "system"
                content.append(text(Text(f"<system>{part.text}</system>") if is_note else part))
            case Image() | Document():
                content.append(media(part))
            case Transfer(giver, taker):
                content.append(text(Text(f"[{giver} handed this conversation to {taker}.]")))
            case Opaque() if word(own := restored(part, target.origin), "type"):
                content.append(own)
    return content or [text(Text(NO_TEXT))]


def is_instruction(message: Message) -> bool:
    return message.role == "system" and all(isinstance(part, Text) for part in message.parts)


def data_url(media: Attachment) -> str:
    return media.url or f"data:{media.media_type};base64,{media.data}"


def is_pdf(media: Attachment) -> bool:
    """A link of no stated type is taken for one: that is what providers fetch."""
    return media.media_type == PDF or not media.media_type


def pdf_name(media: Attachment) -> str:
    """OpenAI tells a file's type from its name."""
    name = (media.name if isinstance(media, Document) else "") or "document"
    return name if name.lower().endswith(".pdf") else f"{name}.pdf"


def wire_schema(spec: ToolSpec) -> Json:
    schema = parse(spec.schema)
    return as_one_object(with_items(well_formed(schema)) if isinstance(schema, dict) else {})


# Gathering content into turns, for the formats whose messages are lists of blocks.


T = TypeVar("T")

Side = Literal["user", "model", "results"]


def in_turns(pieces: Iterable[tuple[Side, T]]) -> list[tuple[Side, list[T]]]:
    """No side speaks twice, and a step's results stay together, ahead of their attachments."""
    turns: list[tuple[Side, list[T]]] = []
    for side, piece in pieces:
        if turns and turns[-1][0] == side:
            turns[-1][1].append(piece)
        elif side == "results" and len(turns) > 1 and turns[-1][0] == "user":
            turns[-2][1].append(piece)
        else:
            turns.append((side, [piece]))
    return turns


def bridged(turns: list[tuple[Side, list[T]]], bridge: T) -> list[tuple[Side, list[T]]]:
    """The user speaks first, and the model does not speak last."""
    filler: list[tuple[Side, list[T]]] = [("user", [bridge])]
    turns = turns if turns and turns[0][0] == "user" else filler + turns
    return turns + filler if turns[-1][0] == "model" else turns


# Putting encoded messages in an order that the provider takes, for both of OpenAI's formats.


@frozen
class Piece:
    """One message, encoded. Its user content is also kept apart, so that it can be merged."""

    side: Literal["system", "user", "assistant", "tool"]
    wire: bytes  # empty if nothing is left of the message
    parts: bytes = b""  # of a user's message, or the attachments that must follow a result
    text: bytes = b""  # of a user's message that is only text: a JSON string without its quotes


def system_note(message: Message, target: Target) -> list[Json] | None:
    """It as a system message, if it is one and the target takes one here."""
    if not (target.system_anywhere and is_instruction(message)):
        return None
    return [] if is_blank(message.text) else [{"role": "system", "content": message.text}]


def user_message(parts: list[Json]) -> Json:
    """Plain text goes as a string, which is all that some servers take."""
    if all(len(part) == 2 and word(part, "text") for part in parts):
        return {"role": "user", "content": "\n".join([part["text"] for part in parts])}
    return {"role": "user", "content": parts}


def user_piece(parts: list[Json]) -> Piece:
    message = user_message(parts)
    text = encoded(message["content"])[1:-1] if isinstance(message["content"], str) else b""
    return Piece("user", encoded(message), encoded_items(parts), text)


def arrange(pieces: Iterable[Piece], target: Target, nod: bytes) -> list[bytes]:
    """Merge and bridge where the target needs it. `nod` is a short message of the assistant's."""
    wire: list[bytes] = []
    waiting: list[Piece] = []  # user content, held until the results or the user's run are over
    last = ""
    alternates = target.alternates
    # After which sides, or "" for none, the user must speak before anyone else does.
    needs_a_user = ["assistant"] * alternates + [""] * target.user_first

    def flush() -> None:
        if alternates and last == "tool":
            wire.append(nod)
        if alternates:
            wire.append(_merged(waiting))
        else:
            attachments = [piece for piece in waiting if piece.side == "tool"]
            wire.extend([_merged(attachments)] if attachments else [])
            wire.extend([piece.wire for piece in waiting if piece.side == "user"])
        waiting.clear()

    for piece in pieces:
        if (side := piece.side) == "tool":
            wire.append(piece.wire)
            last = side
        elif side != "user" and piece.wire:
            if waiting:
                flush()
            elif last in needs_a_user:
                wire.append(_BRIDGE)
            wire.append(piece.wire)
            last = side
        if piece.parts:
            waiting.append(piece)
    if waiting:
        flush()
    elif last in ("", "assistant"):
        wire.append(_BRIDGE)
    return wire


def _merged(run: list[Piece]) -> bytes:
    if len(run) == 1 and run[0].side == "user":
        return run[0].wire
    if all(piece.text for piece in run):
        return b'{"role":"user","content":"%b"}' % b"\\n\\n".join([piece.text for piece in run])
    return b'{"role":"user","content":[%b]}' % b",".join([piece.parts for piece in run])


_BRIDGE = encoded({"role": "user", "content": USER_BRIDGE})


# Merging a model's settings into the body of a request.


def flat_fields(options: Options, target: Target, define: Callable[[ToolSpec], Json]) -> Json:
    """The fields of a format that keeps the model, its settings and its tools side by side."""
    renamed = {"max_tokens": target.max_tokens_field}
    given = parse(options.model.settings)
    settings = {renamed.get(key, key): value for key, value in given.items()}
    tools = [*map(define, options.tools), *(settings.pop("tools", None) or ())]
    fields = {"model": options.model.name, **target.defaults, **settings, "tools": tools or None}
    if not tools:  # these are refused in a request without tools, such as a summary's
        fields |= {"tool_choice": None, "parallel_tool_calls": None}
    return fields | ({"stream": True} if options.stream else {"stream_options": None})


def nested_settings(model: ModelSpec, group: str, moved: Mapping[str, str]) -> Json:
    """The settings in camel case, with those that are `moved` put under `group` and renamed."""
    settings = camel_case(parse(model.settings))
    inner = {name: settings.pop(key) for key, name in moved.items() if key in settings}
    return settings | {group: other_fields(inner | camel_case(settings.get(group)), ()) or None}


def tool_choice(choice: Any) -> tuple[str, str]:
    """A `tool_choice` of Anthropic's or OpenAI's: its mode, and the tool that it names, if any."""
    name = word(choice, "name") or word(choice, "function", "name")
    mode = word(choice) or word(choice, "type")
    return "any" if name or mode.lower() == "required" else mode, name


def extended(known: Any, more: Json) -> Json:
    """An object that a setting may have begun, with more fields."""
    return known | more if isinstance(known, dict) else more


def unforced_openai_choice(choice: Any) -> Any:
    """A `tool_choice` of either of OpenAI's formats that leaves the model free to answer."""
    if word(choice, "type") != "allowed_tools":
        return choice if choice in (None, "none") else "auto"
    if nested := peek(choice, "allowed_tools"):
        return choice | {"allowed_tools": extended(nested, {"mode": "auto"})}
    return choice | {"mode": "auto"}
