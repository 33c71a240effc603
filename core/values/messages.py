"""The one provider-neutral message model. Text is cleaned as each value is made.

These are what a long history is made of, so they have slots.
"""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from json import dumps, loads
from typing import Any, Literal, TypeVar

from attrs import Factory, evolve, field, frozen

from .jsontext import clean, dump, flag, mend_object, parse
from .text import decode, encoding_of

T = TypeVar("T")

# A model's reply is a `tool_call` message if it asks for tools, and an `assistant` one otherwise.
Role = Literal["system", "user", "assistant", "tool_call", "tool_result", "transfer"]
# Who speaks under the role `user`, if not the user: the application, or the loop itself.
Source = Literal["app", "loop"]


@frozen
class Opaque:
    """JSON that only its `origin` provider understands, and that goes back there unchanged.

    A `bound` part is signed over everything before it, so it is not sent once that has changed.
    """

    origin: str
    json: str = field(converter=clean)
    bound: bool = field(default=False, converter=flag)


@frozen
class Text:
    text: str = field(converter=clean)
    extra: Opaque | None = None  # the provider's other fields on this part, such as citations


class Blob:
    """An attachment's bytes. Their size and digest are known without loading them from a store."""

    __slots__ = ("_base64", "_digest", "size")

    def __init__(self, base64: str | Callable[[], str], size: int, digest: str = "") -> None:
        self._base64, self.size, self._digest = base64, size, digest

    @classmethod
    def of(cls, data: "bytes | str | Blob") -> "Blob":
        """From bytes, or base64 text."""
        if isinstance(data, Blob):
            return data
        text = data if isinstance(data, str) else b64encode(data).decode()
        if not text.isascii():
            raise ValueError("an attachment's data must be bytes or base64 text")
        text = "".join(text.split()) if "\n" in text else text  # as the `base64` command writes it
        return cls(text, len(text) * 3 // 4 - text[-2:].count("="))

    @classmethod
    def stored(cls, digest: str, size: int, load: Callable[[], str]) -> "Blob":
        """`load` gives the base64 text, when it is first used."""
        return cls(load, size, digest)

    @property
    def is_loaded(self) -> bool:
        return isinstance(self._base64, str)

    @property
    def base64(self) -> str:
        self._base64 = text = self.peek()
        return text

    def peek(self) -> str:
        """`base64` for one use: if it has to be loaded, it is not kept."""
        return self._base64 if isinstance(self._base64, str) else self._base64()

    @property
    def digest(self) -> str:
        """The SHA-256 of the bytes, in hex."""
        if self.size and not self._digest:
            try:
                self._digest = sha256(b64decode(self.base64, validate=True)).hexdigest()
            except ValueError:  # such data was stored too, and must not pass for a file's
                self._digest = sha256(self.base64.encode()).hexdigest()[::-1]
        return self._digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blob) and self.size == other.size and self.digest == other.digest

    def __hash__(self) -> int:
        return self.size

    def __repr__(self) -> str:
        return f"<{self.size:,} bytes>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Blob.of, (self.base64,)  # a copy may outlive the store


PDF = "application/pdf"
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    PDF: rb"(\xef\xbb\xbf)?\s*%PDF",
}
IMAGE_TYPES = frozenset(_SIGNATURES) - {PDF}
_IF_TEXT = {
    **dict.fromkeys(("", "application/octet-stream", "binary/octet-stream"), "text/plain"),
    "application/vnd.ms-excel": "text/csv",  # as browsers on Windows label one
    "video/mp2t": "text/plain",  # and TypeScript
}
_HEAD_CHARS = 2048


def _type_of(media: "_Media") -> str:
    """What the bytes are. The label counts only where they do not tell."""
    blob, label = media.blob, media.media_type.partition(";")[0].strip().lower()
    if not (blob.size and blob.is_loaded):  # a stored one's was settled on its way in
        return label
    try:
        head = b64decode(blob.base64[:_HEAD_CHARS])
    except ValueError:
        return label
    if signed := [kind for kind, start in _SIGNATURES.items() if re.match(start, head)]:
        return signed[0]
    is_text = isinstance(media, Document) and label in _IF_TEXT and encoding_of(head)
    return _IF_TEXT[label] if is_text else label


def _blob(data: bytes | str | Blob) -> Blob:
    return Blob.of(data)


@frozen
class _Media:
    blob: Blob = field(alias="data", default=Blob("", 0), converter=_blob)
    media_type: str = field(default=Factory(lambda _: "", takes_self=True), converter=clean)
    url: str = field(default="", converter=clean, kw_only=True)
    name: str = field(default="", converter=clean, kw_only=True)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "media_type", _type_of(self))
        kind = type(self).__name__
        if self.size and self.url:
            raise ValueError(f"{kind} takes either data or a url")
        if not (self.size or self.url):
            raise ValueError(f"the {kind.lower()} is empty: it has no bytes of data, and no url")
        if self.size and not self.media_type:
            raise ValueError(f"{kind} data is of no known type: give its media_type")

    @property
    def data(self) -> str:
        """As base64 text. A store loads it on first use."""
        return self.blob.base64

    @property
    def size(self) -> int:
        return self.blob.size

    @property
    def digest(self) -> str:
        return self.blob.digest


@frozen
class Image(_Media):
    """A picture, as bytes, base64 text or `url=`. PNG, JPEG, GIF and WebP are recognised."""


@frozen
class Document(_Media):
    """A file, as bytes, base64 text or `url=`. PDF and text are recognised."""


Attachment = Image | Document


def is_picture(media: Attachment) -> bool:
    return media.media_type in IMAGE_TYPES or (isinstance(media, Image) and bool(media.url))


def _arguments_text(arguments: Mapping[str, Any] | str | None) -> str:
    text = mend_object(clean(arguments)) if isinstance(arguments, str) else dump(arguments)
    return "{}" if text.strip() in ("", "null") else text


@frozen
class ToolCall:
    """A model's request to run a tool. `arguments` may be given as a mapping or as JSON text."""

    id: str = field(converter=clean)
    name: str = field(converter=clean)
    arguments_json: str = field(alias="arguments", default="{}", converter=_arguments_text)
    extra: Opaque | None = field(default=None, kw_only=True)
    # For its approver, on a pending call.
    warning: str = field(default="", kw_only=True, eq=False, repr=False)
    # Text has been taken out of its arguments, so nobody can tell which call would repeat it.
    is_redacted: bool = field(default=False, kw_only=True, eq=False, repr=False)
    # Set once the call is screened: what the function will get, as JSON.
    _checked_json: str | None = field(default=None, kw_only=True, eq=False, repr=False)

    @property
    def checked_arguments(self) -> dict[str, Any]:
        """What the function will get, defaults included. Before screening, the `arguments`."""
        checked: dict[str, Any] = (
            self.arguments if self._checked_json is None else parse(self._checked_json)
        )
        return checked

    @property
    def arguments(self) -> dict[str, Any]:
        """A fresh copy of the arguments; empty if the model wrote no JSON object."""
        try:
            arguments = parse(self.arguments_json)
        except ValueError:
            return {}
        return arguments if isinstance(arguments, dict) else {}

    @property
    def arguments_error(self) -> str | None:
        """Why the model's text is not a JSON object, if it is not."""
        try:
            return None if isinstance(parse(self.arguments_json), dict) else "not an object"
        except ValueError as error:
            return str(error)


def _result_text(content: object) -> str:
    return clean(content) if isinstance(content, str) else dump(content)


def _media(attachments: Iterable[Image | Document] | None) -> tuple[Image | Document, ...]:
    return tuple(attachments or ())


@frozen
class ToolResult:
    """The answer to one call. JSON data becomes text."""

    call_id: str = field(converter=clean)
    content: str = field(converter=_result_text)
    is_error: bool = field(default=False, converter=flag)
    attachments: tuple[Image | Document, ...] = field(default=(), kw_only=True, converter=_media)
    # `content` is a value's JSON, and not text.
    is_json: bool = field(default=False, kw_only=True, eq=False, converter=flag)
    # An error that stands for a result: the call may have done its work.
    is_lost: bool = field(default=False, kw_only=True, eq=False, converter=flag)


@frozen
class Transfer:
    from_agent: str = field(converter=clean)
    to_agent: str = field(converter=clean)


Part = Text | Image | Document | ToolCall | ToolResult | Transfer | Opaque
Content = str | Image | Document | Sequence[str | Image | Document]  # what a user may send


def _attachments(message: "Message") -> tuple[Attachment, ...]:
    found: tuple[Attachment, ...] = ()
    for part in message.parts:
        if isinstance(part, ToolResult):
            found += part.attachments
        elif isinstance(part, _Media):
            found += (part,)
    return found


@frozen
class Message:
    """One item of a history. A `tool_result` message holds exactly one result."""

    role: Role
    parts: tuple[Part, ...]
    source: Source | None = field(default=None, kw_only=True, eq=False)
    # Its own, and those of its result.
    attachments: tuple[Attachment, ...] = field(
        init=False, default=Factory(_attachments, takes_self=True), eq=False, repr=False
    )
    _derived: dict[Hashable, Any] = field(init=False, factory=dict, eq=False, repr=False)

    @property
    def text(self) -> str:
        """The prose, with a newline between separate blocks."""
        return "\n".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return tuple([part for part in self.parts if isinstance(part, ToolCall)])

    @property
    def tool_result(self) -> ToolResult | None:
        for part in self.parts:
            if isinstance(part, ToolResult):
                return part
        return None

    @property
    def content(self) -> str:
        """The message as one string: its prose, or JSON for calls, a result or a transfer."""
        if self.role in ("user", "assistant", "system"):
            return self.text
        if len(self.parts) == 1:
            row = None if isinstance(self.parts[0], Text) else _row(self.parts[0])
            return dump(row) if row else self.text  # a malformed row stays as it was given
        rows = [row for part in self.parts if (row := _row(part))]
        return dump(rows[0] if len(rows) == 1 else rows)

    def derive(self, key: Hashable, compute: Callable[["Message"], T]) -> T:
        """Remember a pure function of this message, so that it is encoded only once."""
        try:
            known: T = self._derived[key]
        except KeyError:
            known = self._derived[key] = compute(self)
        return known


def derive_all(
    messages: Iterable[Message], key: Hashable, compute: Callable[[Message], T]
) -> list[T]:
    """`derive` for each message of a request. All but the latest few have it already."""
    return [it._derived.get(key) or it.derive(key, compute) for it in messages]


def _row(part: Part) -> dict[str, Any] | None:
    if isinstance(part, ToolResult):
        return {"call_id": part.call_id, "content": part.content, "is_error": part.is_error}
    if isinstance(part, ToolCall):
        return {"id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, Transfer):
        return {"from_agent": part.from_agent, "to_agent": part.to_agent}
    return {"text": part.text} if isinstance(part, Text) and part.text else None


def checked_json(call: ToolCall) -> str | None:
    """The arguments that were fixed when the call was screened, if any were."""
    return call._checked_json


def with_checked(call: ToolCall, json: str | None) -> ToolCall:
    return call if json == call._checked_json else evolve(call, checked_json=json)


def said(role: Role, text: str) -> Message:
    return Message(role, (Text(text),))


def user_message(content: Content, source: Source | None = None) -> Message:
    items = content if isinstance(content, list | tuple) else [content]
    parts: list[Any] = [Text(item) if isinstance(item, str) else item for item in items]
    for part in parts:
        if not isinstance(part, Text | Image | Document):
            raise TypeError(
                f"content is text, Image and Document values, not {type(part).__name__}"
            )
    return Message("user", tuple(parts), source=source)


def from_model(parts: tuple[Part, ...]) -> Message:
    """A model's reply, under the role that its parts call for."""
    for part in parts:
        if isinstance(part, ToolCall):
            return Message("tool_call", parts)
    return Message("assistant", parts)


def is_from_model(message: Message) -> bool:
    return message.role in ("assistant", "tool_call")


def reworded(message: Message, text: str) -> Message:
    """With other text. Its attachments and calls stay, and any thinking goes."""
    kept = (part for part in message.parts if not isinstance(part, Text | Opaque))
    return evolve(message, parts=(*([Text(text)] if text else []), *kept))


def is_blank(message: Message) -> bool:
    for part in message.parts:  # noqa: SIM110 (a generator costs more, on every step)
        if not isinstance(part, Text) or part.text.strip():
            return False
    return True


def from_tool(result: ToolResult) -> Message:
    return Message("tool_result", (result,))


# What a request leaves out.


MOST_ATTACHED_BYTES = 20_000_000

_SEAL = re.compile(r'(?i)"\w*(signature|encrypted\w*|redacted\w*|reasoning_details|rs_\w+)"')


def label_of(attachment: Attachment) -> str:
    name = attachment.name if isinstance(attachment, Document) else ""
    return " ".join(filter(None, (name, attachment.media_type, attachment.url)))


def text_of(attachment: Attachment) -> str | None:
    """Its content, if it is a text file, whatever its type says."""
    if not attachment.size or attachment.media_type in _SIGNATURES:
        return None
    try:
        data = b64decode(attachment.data)
    except ValueError:
        return None
    return decode(data) if encoding_of(data[:_HEAD_CHARS]) else None


def in_words(attachment: Attachment) -> str:
    """A text file's name and content, or else a note that there was an attachment."""
    if (text := text_of(attachment)) is not None:
        return f"[File: {label_of(attachment)}]\n{text}"
    return f"[An attachment that this model cannot be shown: {label_of(attachment)}]"


def with_notes(message: Message, notes: Sequence[str | None]) -> Message:
    """With a note in place of each of its attachments that has one. A result keeps its text."""
    if not any(notes):
        return message
    note_for = iter(notes)
    parts: list[Part] = []
    for part in message.parts:
        if isinstance(part, ToolResult):
            noted = [(each, next(note_for)) for each in part.attachments]
            lines = dict.fromkeys([part.content, *(note for _, note in noted)])
            text = "\n".join(filter(None, lines))
            part = evolve(part, content=text, attachments=[it for it, note in noted if not note])
        elif isinstance(part, _Media) and (note := next(note_for)):
            part = Text(note)
        parts.append(part)
    return evolve(message, parts=tuple(parts))


def without_attachments(message: Message) -> Message:
    refused = "[An attachment was left out here, as the provider would not take it: {}]"
    return with_notes(message, [refused.format(label_of(it)) for it in message.attachments])


def unsigned(message: Message) -> Message:
    """Without the thinking that is signed over all that came before it."""
    parts = tuple(part for part in message.parts if not (isinstance(part, Opaque) and part.bound))
    return message if len(parts) == len(message.parts) else evolve(message, parts=parts)


def unsealed(message: Message) -> Message:
    """Without any reasoning that is signed or encrypted, nor the fields that may refer to it."""
    own = (part.extra if isinstance(part, Text | ToolCall) else part for part in message.parts)
    if not any(isinstance(it, Opaque) and (it.bound or _SEAL.search(it.json)) for it in own):
        return message
    parts = (
        evolve(part, extra=None) if isinstance(part, Text | ToolCall) else part
        for part in message.parts
        if not isinstance(part, Opaque)
    )
    return evolve(message, parts=tuple(parts))


def thinned(
    messages: list[Message], notes: Mapping[int, tuple[str | None, ...]], edited_at: int
) -> list[Message]:
    """With these notes, by index. Thinking before `edited_at` was signed over a fuller history."""

    def thin(these: tuple[str | None, ...], message: Message) -> Message | None:
        thinner = unsigned(with_notes(message, these))
        if any(these):
            message._derived.clear()  # its encodings hold the bytes that are no longer sent
        return None if thinner is message else thinner

    edited = list(messages)
    for at in {*range(edited_at), *notes}:
        these = notes.get(at, ())
        edited[at] = messages[at].derive(("thinned", these), partial(thin, these)) or messages[at]
    return edited


def within_budget(messages: list[Message], most: int = MOST_ATTACHED_BYTES) -> list[Message]:
    """With the latest attachments that fit in `most` bytes, and a note for each of the others."""
    if not [it for it in messages if it.attachments]:
        return messages
    holders = [at for at, message in enumerate(messages) if message.attachments]
    notes: dict[int, tuple[str | None, ...]] = {}
    size = edited_at = 0
    for at in reversed(holders):
        these: list[str | None] = []
        for each in reversed(messages[at].attachments):
            size += each.size if each.size <= most else 0
            if each.size > most:
                these.append(f"[An attachment was left out here, as too large: {label_of(each)}]")
            elif each.size and size > most:
                these.append(f"[An older attachment was left out here: {label_of(each)}]")
                edited_at = holders[-1]
            else:
                these.append(None)
        if any(these):
            notes[at] = tuple(reversed(these))
    return thinned(messages, notes, edited_at) if notes else messages


# Short stand-ins for values that only need to be recognised again.


def digest(value: object) -> str:
    """The same for 10 and 10.0, which JSON does not tell apart."""
    value = loads(
        dumps(value), parse_float=lambda it: int(n) if (n := float(it)).is_integer() else n
    )
    return sha256(dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def digest_of_result(result: ToolResult) -> str:
    media = [each.digest or each.url for each in result.attachments]
    return digest([result.content, result.is_error, media])
