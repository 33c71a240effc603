"""What a group's events add up to."""

from attrs import field, frozen

from turnfold.core.values.exchange import NO_USAGE, Usage
from turnfold.core.values.vector import EMPTY, Vector

from ..state import State
from .events import Purpose

SUMMARY_SPEAKER = "summary"


@frozen(slots=False)
class Entry:
    """One line of a group's transcript."""

    speaker: str
    text: str

    def __str__(self) -> str:
        """Further lines are indented, so that nobody can put words in another's mouth.

        Logs leave the transcript out of prompts, so this layout is part of their format.
        """
        return "\n  ".join(f"{self.speaker}: {self.text}".splitlines())


@frozen(slots=False)
class Episode:
    """A speech or a request for a summary, and the conversation in which it takes place."""

    seq: int  # of its `EpisodeStarted`
    speaker: str
    purpose: Purpose
    prompt: str
    state: State = field(default=State())
    usage_before: Usage = NO_USAGE  # the group's


@frozen(slots=False)
class GroupState:
    """`GroupState()` is the empty group.

    `seq`, `topic`, `history`, `full_history`, `last_response` and `usage` are public.
    """

    seq: int = 0
    topic: str = ""
    history: Vector[Entry] = EMPTY
    full_history: Vector[Entry] = EMPTY
    last_response: str | None = None
    usage: Usage = NO_USAGE

    rendered: tuple[str, int] = ("", 0)  # the latest episode's transcript, and its entries
    words: int = 0  # in `history`
    memories: dict[str, Entry] = field(factory=dict, hash=False)  # each agent's latest speech
    episode: Episode | None = None  # the latest, which may have ended

    @property
    def transcript(self) -> str:
        """`history` as a model reads it. Only the entries since the last episode cost any work."""
        text, count = self.rendered
        newer = (str(self.history[at]) for at in range(count, len(self.history)))
        return "\n".join([text, *newer] if count else newer)

    @property
    def open_speech(self) -> Episode | None:
        """The speech that is being made, or that a crash has interrupted."""
        episode = self.episode
        return episode if episode and episode.purpose == "speech" and episode.state.turn else None

    def __repr__(self) -> str:
        return f"<GroupState seq={self.seq} entries={len(self.history)}>"
