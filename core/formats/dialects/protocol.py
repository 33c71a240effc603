"""What every wire format offers."""

from collections.abc import Container, Mapping, Sequence
from typing import Any, Protocol

from returns.result import Result

from turnfold.core.values.config import ToolSpec
from turnfold.core.values.exchange import Delta, Fault, Response
from turnfold.core.values.messages import Message
from turnfold.core.values.problem import Problem


class StreamFold(Protocol):
    """Gathers the events of one streamed reply."""

    @property
    def finished(self) -> bool:
        """Whether the outcome is settled, so that later events change nothing."""

    def feed(self, event: str, data: str) -> Sequence[Delta]:
        """Take one server-sent event, and give what can be shown of it."""

    def result(self) -> Result[Response, Fault]:
        """The reply, once the stream has ended. One that stopped short is a transient fault."""


class Dialect(Protocol):
    """One wire format. `origin` names the provider that opaque parts come from and may go to."""

    def read_response(self, body: Mapping[str, Any], origin: str) -> Result[Response, Fault]:
        """Read a whole reply. Call ids are left as the provider gave them."""

    def stream(self, origin: str) -> StreamFold:
        """Start reading a streamed reply."""

    def write_messages(
        self, messages: Sequence[Message], origin: str, *, keep_ids: Container[str] = ()
    ) -> list[dict[str, Any]]:
        """Fresh dicts to append to a transcript: a reply, the results of one step, or a note.

        Ids that the format forbids are mapped, except `keep_ids`: those of calls that the
        transcript already holds.
        """

    def read_messages(
        self, dicts: Sequence[Any], origin: str
    ) -> Result[tuple[Message, ...], Problem]:
        """Read a transcript, in order, with one message for each tool result."""

    def tool_definition(self, spec: ToolSpec) -> dict[str, Any]:
        """A tool as the `tools` of a request list it."""
