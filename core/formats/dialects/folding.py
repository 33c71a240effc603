"""What the streams of Anthropic's and OpenAI's formats share, beyond their framing."""

from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve
from returns.result import Result

from turnfold.core.values.exchange import NO_USAGE, Delta, Fault, Response

from .shapes import Json
from .streams import Fold
from .thoughts import ThoughtSplitter
from .usage import read_usage


class ReplyFold(Fold):
    """Shows tagged reasoning as reasoning, and bills a stream that fails for what it reported."""

    def __init__(self, read: Callable[[Json], Result[Response, Fault]]) -> None:
        super().__init__(read)
        self.counts: Any = None  # the latest usage in the stream
        self.has_stopped = False  # the text is over, though the stream may go on
        self._thoughts = ThoughtSplitter()

    def feed(self, event: str, data: str) -> Sequence[Delta]:
        shown: list[Delta] = []
        for delta in super().feed(event, data):
            shown += self._thoughts.feed(delta.text) if delta.type == "text" else [delta]
        if self.finished or self.has_stopped:
            shown += self._thoughts.flush()
        return [delta for delta in shown if delta.text or delta.type == "reset"]

    def result(self) -> Result[Response, Fault]:
        return super().result().alt(self._billed)

    def _billed(self, fault: Fault) -> Fault:
        return evolve(fault, usage=read_usage(self.counts)) if fault.usage == NO_USAGE else fault
