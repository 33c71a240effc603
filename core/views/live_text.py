"""Keeping the text that a watcher is shown true to the log."""

from typing import NamedTuple

from ..values import events as e
from ..values.exchange import Delta

_RESET = Delta("reset")


def ends_attempt(event: e.Event) -> bool:
    """Whether no model call of the root that began before this event can still be answered."""
    return isinstance(event, e.ModelCalled | e.TurnEnded | e.DriverStarted)


class ShownText(NamedTuple):
    """What a watcher has been shown of the latest model call."""

    text: str | None = None  # of the attempt in flight; None until any piece has been shown
    is_answer: bool = False  # the call is over, and gave an answer that may yet be sent back

    def plus(self, piece: Delta) -> "ShownText":
        if piece.type == "reset":
            return ShownText()
        return ShownText((self.text or "") + (piece.text if piece.type == "text" else ""))

    def before(self, event: e.Event) -> tuple["ShownText", list[Delta]]:
        """The deltas that must come before this event, and what has been shown after it."""
        match event:
            case e.ModelReplied(message, stop):
                is_answer = stop == "complete" and not message.tool_calls
                return ShownText(is_answer=is_answer), self._completed(message.text)
            case e.Answered(text):
                return ShownText(is_answer=True), self._completed(text)
            case e.Nudged() if self.is_answer:
                return ShownText(), [_RESET]
            case _ if ends_attempt(event):
                is_answer = self.is_answer and isinstance(event, e.DriverStarted)
                return ShownText(is_answer=is_answer), [] if self.text is None else [_RESET]
            case _:
                return self, []

    def _completed(self, whole: str) -> list[Delta]:
        shown = self.text or ""
        if not whole.startswith(shown):
            return [_RESET, *ShownText()._completed(whole)]
        return [Delta("text", whole[len(shown) :])] if whole != shown else []
