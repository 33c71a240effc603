"""A text that is too long for a model, taken chunk by chunk."""

from typing import NamedTuple

from ..values.problem import Problem

SMALLEST_CHUNK = 200


class Digest(NamedTuple):
    """A text on its way to a summary, chunk by chunk."""

    text: str  # what is left of it
    size: int
    summary: str | None = None  # of all that came before

    @property
    def chunk(self) -> str:
        """The next part to summarise, ending at a line where it can."""
        if len(self.text) <= self.size:
            return self.text
        return self.text[: self.text.rfind("\n", self.size // 2, self.size) + 1 or self.size]

    def after(self, answer: str | Problem) -> "Digest | str | Problem":
        """What to ask next, or else the outcome. A chunk that overflows is tried at half size."""
        taken = len(self.chunk)
        if isinstance(answer, Problem):
            can_shrink = answer.kind == "context_overflow" and taken // 2 >= SMALLEST_CHUNK
            return self._replace(size=taken // 2) if can_shrink else answer
        if not answer.strip():
            return Problem("invalid_response", "the summary was empty")
        return Digest(self.text[taken:], self.size, answer) if self.text[taken:] else answer
