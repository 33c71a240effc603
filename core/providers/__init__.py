"""Pure translation between the neutral messages and each wire format.

Writers make requests that are valid by construction. Readers take whatever real servers send,
and keep what they do not understand so that it can go back unchanged.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, get_args

from attrs import evolve
from returns.result import Failure, Result, Success

from ..context.request import Window
from ..schema import is_recursive
from ..values.config import DialectName, ModelSpec
from ..values.exchange import Delta, Fault, Request, Response
from ..values.jsontext import parse
from ..values.messages import (
    MOST_ATTACHED_BYTES,
    Message,
    in_words,
    is_picture,
    unsigned,
    with_notes,
    within_budget,
)
from .faults import CUT_SHORT, fault_in, http_fault, interrupted, invalid_response, judged, reported
from .protocol import Dialect, Options, origin_of
from .reading.streams import EVENT_STARTS
from .shapes import field_of, peek, plain, preview
from .writing import encoded, is_blank, is_instruction
from .writing.claude import for_the_wire, from_the_wire, is_claude, may_be_claude

__all__ = [
    "ReplyReader",
    "addressed_to",
    "dialect",
    "dialect_of_messages",
    "dialect_of_response",
    "encode_request",
    "has_native_output",
    "http_fault",
    "most_events",
    "origin_of",
    "outcome_of",
    "read_any_response",
    "why_not_native",
]

_AFTER_THE_HISTORY = ("stream", "stream_options")


@cache
def dialect(name: DialectName | None) -> Dialect:
    """Imported on first use, since most programs speak one format."""
    match name:
        case "anthropic":
            from .reading.anthropic import READER
            from .writing.anthropic import WRITER
        case "openai":
            from .reading.chat import READER
            from .writing.chat import WRITER
        case "openai-responses":
            from .reading.responses import READER
            from .writing.responses import WRITER
        case "google":
            from .reading.google import READER
            from .writing.google import WRITER
        case "bedrock":
            from .reading.bedrock import READER
            from .writing.bedrock import WRITER
        case _:
            known = ", ".join(get_args(DialectName))
            raise ValueError(f"{name!r} is not a wire format: use one of {known}")
    return Dialect(name, READER, WRITER)


def has_native_output(spec: ModelSpec) -> bool:
    """Whether the provider itself can hold an answer to a JSON Schema."""
    return spec.dialect is not None and dialect(spec.dialect).writer.has_native_output(spec, False)


def why_not_native(spec: ModelSpec, schema: str, has_tools: bool) -> str | None:
    """Why the provider would refuse to enforce this JSON Schema of an answer, if it would."""
    if spec.dialect is None:  # a model of the user's own does with the schema as it can
        return None
    if not has_native_output(spec):
        return f"{spec} has no native structured output"
    if not dialect(spec.dialect).writer.has_native_output(spec, has_tools):
        return f"{spec} has no native structured output together with tools"
    if is_claude(spec) and is_recursive(parse(schema)):
        return f"{spec} takes no recursive type as native structured output"
    return None


def encode_request(request: Request) -> bytes:
    """The whole body. What seldom changes comes first, so successive bodies share a prefix."""
    model = request.model
    request = for_the_wire(request) if may_be_claude(model) else request
    form, messages = dialect(model.dialect).writer, list(request.messages)
    target = form.target(origin_of(model))
    if request.without_images:
        messages = [
            it.derive("blind", _without_images) if it.attachments else it for it in messages
        ]
    if target.most_attached < MOST_ATTACHED_BYTES or not isinstance(request.messages, Window):
        messages = within_budget(messages, target.most_attached)  # a window has kept to the usual
    opening = next(
        (at for at, item in enumerate(messages) if not is_instruction(item)), len(messages)
    )
    instructions = [request.system, *(message.text for message in messages[:opening])]
    system = "\n\n".join([text for text in instructions if not is_blank(text)])
    history = form.history(request, system, messages[opening:], target)
    head, tail = _around_the_history(
        Options(model, request.tools, request.stream, request.has_called, request.output_schema)
    )
    return b"".join([head, *history, tail])


def _without_images(message: Message) -> Message:
    notes = [in_words(each) if is_picture(each) else None for each in message.attachments]
    return with_notes(message, notes)


def addressed_to(model: ModelSpec, request: Request) -> Request:
    """A request that was built for another model, under this one's name and settings."""
    if request.model == model:
        return request
    is_another = str(request.model) != str(model)
    messages = [*map(unsigned, request.messages)] if is_another else request.messages
    return evolve(request, model=model, messages=messages, without_images=False)


def outcome_of(request: Request, read: Result[Response, Fault]) -> Result[Response, Fault]:
    """What a reply or an error comes to, given the request that it answers."""
    outcome = judged(request, read.failure() if isinstance(read, Failure) else read.unwrap())
    if isinstance(outcome, Fault):
        return Failure(outcome)
    return Success(
        from_the_wire(outcome, request.tools) if may_be_claude(request.model) else outcome
    )


@lru_cache(maxsize=256)
def _around_the_history(options: Options) -> tuple[bytes, bytes]:
    form = dialect(options.model.dialect).writer
    fields = form.fields(options, form.target(origin_of(options.model)))
    head = {key: value for key, value in fields.items() if value is not None}
    tail = {key: head.pop(key) for key in _AFTER_THE_HISTORY if key in head}
    return (
        encoded(head)[:-1] + b"," if head else b"{",
        b"," + encoded(tail)[1:] if tail else b"}",
    )


_PADDING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and what gateways send to keep alive
_HEAD_BYTES = 6  # enough to tell a stream from a whole reply
_MOST_EVENTS = 250_000  # about twice the tokens that models write at most


def most_events(model: ModelSpec) -> int:
    """Where a stream counts as endless. An event has a token or more, so a setting can raise it."""
    asked = re.findall(r'(?i)"max_?(?:output|completion)?_?tokens":\s*(\d{1,9})', model.settings)
    return max([_MOST_EVENTS, *(2 * int(tokens) for tokens in asked)])


class ReplyReader:
    """Reads a reply from its bytes, wherever they are split, be it JSON or a stream of events.

    It goes by the bytes themselves, as servers mislabel bodies and ignore what was asked for.
    """

    def __init__(self, name: DialectName, origin: str, most_events: int = _MOST_EVENTS) -> None:
        self._most_events, self._events = most_events, 0
        self._dialect, self._origin = dialect(name), origin
        self._framing, self._fold = self._dialect.reader.framing(), self._dialect.stream(origin)
        self._unread = bytearray()
        self._is_stream: bool | None = None

    @property
    def is_stream(self) -> bool:
        return bool(self._is_stream)

    @property
    def finished(self) -> bool:
        """Whether a stream has given its last event."""
        return self._fold.finished

    @property
    def progress(self) -> int:
        """A number that grows as the reply does, and stands still under keep-alives."""
        return self._fold.progress + len(self._unread)

    def feed(self, chunk: bytes) -> Sequence[Delta]:
        if self._is_stream is None:
            chunk = (bytes(self._unread) + chunk).lstrip(_PADDING)
            self._unread.clear()
            if len(chunk) >= _HEAD_BYTES:
                self._is_stream = self._framing.opens(chunk[:_HEAD_BYTES])
        if not self._is_stream or not chunk:
            self._unread += chunk
            return ()
        return self._take(self._framing.feed(chunk))

    def _take(self, events: Iterable[tuple[str, str]]) -> list[Delta]:
        deltas: list[Delta] = []
        for event, data in events:
            self._events += 1
            if self._events > self._most_events and not self.finished:
                why = f"it has gone on for more than {self._most_events:,} events"
                self._fold.fail(invalid_response(why))
            deltas += self._fold.feed(event, data)
        return deltas

    def result(self) -> Result[Response, Fault]:
        """The outcome, once the bytes have ended."""
        if not self._is_stream:
            return self._read_whole(bytes(self._unread))
        last_events = self._framing.end()
        if last_events is None and not self.finished:
            return Failure(CUT_SHORT)
        self._take(last_events or ())
        return self._fold.result()

    def _read_whole(self, text: bytes) -> Result[Response, Fault]:
        # No JSON starts with a zero byte, and every binary frame does.
        if text.startswith(b"\0") or any(start.startswith(text) for start in EVENT_STARTS):
            return Failure(interrupted("the provider's reply was empty"))
        try:
            body = parse(text)
        except ValueError as error:
            start = preview(text[:2000].decode("utf-8", "replace"))
            return Failure(invalid_response(f"it is not JSON ({error}): {start}"))
        if dialect_of_response(body) is None:
            return Failure(fault_in(body) or _unknown_shape(body))
        return self._dialect.read_response(body, self._origin)


# Telling which format a user's own response or transcript is in.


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
        return Failure(fault_in(body) or _unknown_shape(body))
    return dialect(name).read_response(body, name).map(lambda reply: (name, reply))


def _unknown_shape(body: Any) -> Fault:
    if isinstance(peek(body, "message"), str) or peek(body, "detail"):  # Mistral's errors
        return reported(body)
    return invalid_response(f"it is in no known format: {preview(body)}")
