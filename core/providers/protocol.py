"""What every wire format offers. Each format's folder fills in one `Dialect`."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

from attrs import frozen
from returns.result import Failure, Result, Success

from ..values.config import DialectName, ModelSpec, ToolSpec
from ..values.exchange import Delta, Fault, Request, Response
from ..values.messages import Message, from_model, is_from_model
from ..values.problem import Problem
from .faults import fault_in, invalid_response
from .quirks import Target
from .reading.streams import ServerSentEvents
from .shapes import Json, as_object, plain


class Framing(Protocol):
    """Cuts the bytes of one stream into events, each a name and its data."""

    def opens(self, head: bytes) -> bool:
        """Whether a reply whose first six bytes are `head` is such a stream."""

    def feed(self, chunk: bytes) -> Iterable[tuple[str, str]]:
        """The events that these bytes complete."""

    def end(self) -> Iterable[tuple[str, str]] | None:
        """Any events that are left when the bytes end, or None if they end inside one."""


class StreamFold(Protocol):
    """Gathers the events of one streamed reply."""

    @property
    def finished(self) -> bool:
        """Whether the outcome is settled, so that later events change nothing."""

    @property
    def progress(self) -> int:
        """How many events have come, other than those that only keep the connection alive."""

    def feed(self, event: str, data: str) -> Sequence[Delta]:
        """Take one event, and give what can be shown of it."""

    def result(self) -> Result[Response, Fault]:
        """The reply, once the stream has ended. One that stopped short is a transient fault."""


class Options(NamedTuple):
    """The part of a request that seldom changes, and so is encoded once."""

    model: ModelSpec
    tools: tuple[ToolSpec, ...]
    stream: bool
    has_called: bool
    output_schema: str | None


def bearer(api_key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {api_key}"} if api_key else {}


@frozen(kw_only=True)
class Dialect:
    """One wire format. `origin` names the provider that opaque parts come from and may go to."""

    name: DialectName

    # Reaching the server.
    path: Callable[[str, str, bool], str]  # from the base URL's path, the model and `stream`
    headers: Callable[[str], dict[str, str]] = bearer  # from the API key, which may be empty

    # Writing a request.
    target: Callable[[str], Target]  # how a provider of this format differs from the others
    tool_definition: Callable[[ToolSpec], Json]
    fields: Callable[[Options, Target], Json]  # all of the body but its history
    history: Callable[[Request, str, Sequence[Message], Target], list[bytes]]
    has_native_output: Callable[[ModelSpec], bool] = lambda model: True

    # Reading a reply. recognise.py tells the formats apart.
    read_body: Callable[[Json, str], Response | Fault]
    id_header: str = ""  # for a format whose body does not hold the reply's id
    framing: Callable[[], Framing] = ServerSentEvents
    fold: Callable[[Callable[[Json], Result[Response, Fault]]], StreamFold]

    # A caller's own transcript.
    write: Callable[[Sequence[Message], Target], list[Json]]
    read_entry: Callable[[Json, str], list[Message]]
    # Whether the model's messages that follow each other are the pieces of one reply.
    is_one_reply: Callable[[Sequence[Message]], bool] = lambda messages: False

    def read_response(self, body: Mapping[str, Any], origin: str) -> Result[Response, Fault]:
        """Read a whole reply. Call ids are left as the provider gave them."""
        try:
            read = fault_in(body) or self.read_body(as_object(body, "the body"), origin)
        except (ValueError, TypeError) as error:  # TypeError: a value that JSON cannot hold
            read = invalid_response(str(error))
        return Failure(read) if isinstance(read, Fault) else Success(read)

    def stream(self, origin: str) -> StreamFold:
        """Start reading a streamed reply."""
        return self.fold(lambda body: self.read_response(body, origin))

    def write_messages(
        self, messages: Sequence[Message], origin: str, *, keep_ids: Container[str] = ()
    ) -> list[Json]:
        """Fresh dicts to append to a transcript: a reply, the results of one step, or a note.

        Ids that the format forbids are mapped, except `keep_ids`: those of calls that the
        transcript already holds.
        """
        target = self.target(origin)
        if keep_ids:
            is_valid = target.valid_id
            target = target._replace(valid_id=lambda id: id in keep_ids or is_valid(id))
        return self.write(messages, target)

    def read_messages(
        self, dicts: Sequence[Any], origin: str
    ) -> Result[tuple[Message, ...], Problem]:
        """Read a transcript, in order, with one message for each tool result."""
        read: list[Message] = []
        for index, entry in enumerate(dicts):
            try:
                read += self.read_entry(as_object(plain(entry), "it"), origin)
            except ValueError as error:
                return Failure(Problem("invalid_input", f"messages[{index}]: {error}"))
        messages: list[Message] = []
        for is_reply, group in groupby(read, is_from_model):
            run = list(group)
            if is_reply and self.is_one_reply(run):
                run = [from_model(tuple([part for item in run for part in item.parts]))]
            messages += run
        return Success(tuple(messages))
