"""What a wire format consists of: a `Writer` from `writing/`, and a `Reader` from `reading/`."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

from attrs import frozen
from returns.result import Failure, Result, Success

from ..values.config import DialectName, ModelSpec, ToolSpec
from ..values.exchange import Fault, Request, Response
from ..values.messages import MOST_ATTACHED_BYTES, Message, from_model, is_from_model
from ..values.problem import Problem
from .faults import fault_in, invalid_response
from .reading.streams import Fold, Framing, Read, ServerSentEvents
from .shapes import Json, as_object, plain


class Target(NamedTuple):
    """How one provider differs from others of its format. The writers hold the behaviour."""

    origin: str = ""  # whose opaque parts it is sent
    valid_id: Callable[[str], object] = re.compile(r"[A-Za-z0-9_-]{1,64}").fullmatch
    defaults: Mapping[str, Any] = {}  # fields of the body, unless a setting says otherwise
    max_tokens_field: str = "max_tokens"
    reports_usage_unasked: bool = False  # and so may refuse `stream_options`
    user_first: bool = False
    alternates: bool = False  # no side speaks twice, and the user never follows a tool
    system_anywhere: bool = False
    most_attached: int = MOST_ATTACHED_BYTES
    documents: Literal["file", "file_or_link", "document_url"] | None = None
    # How it takes an answer's schema: only in OpenAI's subset, as it is, or as a grammar, which
    # the model never sees, and which leaves no way to call a tool.
    schemas: Literal["strict", "any", "grammar"] = "any"
    echoes: frozenset[str] | None = None  # the only fields of its own replies that it takes back
    caller_defaults: Mapping[str, Any] = {}  # fields that a message with calls must have
    first_call_defaults: Mapping[str, Any] = {}


def origin_of(model: ModelSpec) -> str:
    """Whose opaque parts it makes. What OpenAI writes in one format, it refuses in the other."""
    maker = model.provider.partition("-")[0]
    if maker not in ("openai", "azure"):
        return model.provider
    return f"{maker}-responses" if model.dialect == "openai-responses" else maker


class Options(NamedTuple):
    """The part of a request that seldom changes, and so is encoded once."""

    model: ModelSpec
    tools: tuple[ToolSpec, ...]
    stream: bool
    has_called: bool
    output_schema: str | None


def _bearer(api_key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {api_key}"} if api_key else {}


@frozen(kw_only=True)
class Writer:
    path: Callable[[str, str, bool], str]  # from the base URL's path, the model and `stream`
    headers: Callable[[str], dict[str, str]] = _bearer  # from the API key, which may be empty
    target: Callable[[str], Target] = Target  # from an origin
    tool_definition: Callable[[ToolSpec], Json]
    fields: Callable[[Options, Target], Json]  # all of the body but its history
    history: Callable[[Request, str, list[Message], Target], list[bytes]]
    transcript: Callable[[Sequence[Message], Target], list[Json]]  # for a caller's own list
    # Whether the provider can enforce an answer's schema, in a request with tools or without.
    has_native_output: Callable[[ModelSpec, bool], bool] = lambda model, has_tools: True


@frozen(kw_only=True)
class Reader:
    body: Callable[[Json, str], Response | Fault]
    id_header: str = ""  # for a format whose body does not hold the reply's id
    framing: Callable[[], Framing] = ServerSentEvents
    fold: Callable[[Read], Fold]
    entry: Callable[[Json, str], list[Message]]  # of a caller's own list
    # Whether the model's messages that follow each other there are the pieces of one reply.
    is_one_reply: Callable[[Sequence[Message]], bool] = lambda messages: False


@frozen
class Dialect:
    """One wire format. `origin` names the provider that opaque parts come from and may go to."""

    name: DialectName
    reader: Reader
    writer: Writer

    def tool_definition(self, spec: ToolSpec) -> Json:
        return self.writer.tool_definition(spec)

    def read_response(self, body: Mapping[str, Any], origin: str) -> Result[Response, Fault]:
        """Read a whole reply. Call ids are left as the provider gave them."""
        try:
            read = fault_in(body) or self.reader.body(as_object(body, "the body"), origin)
        except (ValueError, TypeError) as error:  # TypeError: a value that JSON cannot hold
            read = invalid_response(str(error))
        return Failure(read) if isinstance(read, Fault) else Success(read)

    def stream(self, origin: str) -> Fold:
        """Start reading a streamed reply."""
        return self.reader.fold(lambda body: self.read_response(body, origin))

    def write_messages(
        self, messages: Sequence[Message], origin: str, *, keep_ids: Container[str] = ()
    ) -> list[Json]:
        """Fresh dicts to append to a transcript: a reply, the results of one step, or a note.

        Ids that the format forbids are mapped, except `keep_ids`: those of calls that the
        transcript already holds.
        """
        target = self.writer.target(origin)
        is_valid = target.valid_id
        target = target._replace(valid_id=lambda id: id in keep_ids or is_valid(id))
        return self.writer.transcript(messages, target)

    def read_messages(
        self, dicts: Sequence[Any], origin: str
    ) -> Result[tuple[Message, ...], Problem]:
        """Read a transcript, in order, with one message for each tool result."""
        read: list[Message] = []
        for index, entry in enumerate(dicts):
            try:
                read += self.reader.entry(as_object(plain(entry), "it"), origin)
            except ValueError as error:
                return Failure(Problem("invalid_input", f"messages[{index}]: {error}"))
        messages: list[Message] = []
        for is_reply, group in groupby(read, is_from_model):
            run = list(group)
            if is_reply and self.reader.is_one_reply(run):
                run = [from_model(tuple([part for item in run for part in item.parts]))]
            messages += run
        return Success(tuple(messages))
