"""Expected failures."""

from attrs import field, frozen

from .jsontext import clean


@frozen
class Problem:
    """An expected failure. It is a value, not an exception, so states that hold one compare."""

    kind: str = field(converter=str)
    message: str = field(converter=clean)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def words_of(error: BaseException) -> str:
    """What a user's exception says. Its `__str__` is their code too, and may raise."""
    try:
        return str(error)
    except Exception:
        return "(its message cannot be written)"


def kind_and_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {words_of(error)}"


ENDED = Problem("ended", "the conversation has ended")
RESET = Problem("cancelled", "the conversation was reset")
FORKED = Problem("forked", "the conversation was forked")
LEFT = Problem("cancelled", "the turn was cancelled, as its caller stopped waiting")
