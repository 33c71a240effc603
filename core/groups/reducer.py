"""What a group's events add up to, and how each changes it.

The conversation's own reducer judges the events of an episode. A speech joins the history with the
very event that ends its turn, so no crash can come between the two. A speech may have run tools, so
it must end before another episode starts. A request for a summary has no effects, and one that was
interrupted is simply left behind.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import field, frozen
from pyrsistent import PMap, pmap
from returns.result import Result

from ..machine import reducer as conversation
from ..machine.reducer import Rejected, fold
from ..machine.state import State
from ..machine.transitions import Impossible
from ..values import events as e
from ..values.events import GROUP_PREFIX, Event
from ..values.exchange import NO_USAGE, Usage
from ..values.frozen import EMPTY, Vector, copy_with
from ..values.messages import said
from . import events as g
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
    memories: PMap[str, Entry] = field(default=pmap())  # each agent's latest speech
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


def step(state: GroupState, event: e.Event) -> GroupState | Impossible:
    if event.seq and event.seq != state.seq + 1:
        return Impossible(f"the next position is {state.seq + 1}")
    state = copy_with(state, seq=state.seq + 1)
    match event:
        case g.TopicSet():
            return copy_with(state, topic=event.topic)
        case _ if state.seq == 1:
            return Impossible(
                "this is not a group's log; open a conversation's id with Conversation"
            )
        case e.Redacted():
            return state
        case g.GroupStep() if state.episode is not None:
            return _advance(state, state.episode, event)
        case g.LineAdded():
            return _say(state, Entry(event.speaker, event.text))
        case g.EpisodeStarted() | g.GroupReset() if state.open_speech is not None:
            return Impossible(f"{state.open_speech.speaker!r} has not finished speaking")
        case g.EpisodeStarted():
            return _begin(state, event)
        case g.GroupSummarized():
            return _condense(state, event)
        case g.GroupReset():
            return GroupState(
                seq=state.seq, topic=state.topic, full_history=state.full_history, usage=state.usage
            )
        case _:
            return Impossible("it cannot happen in a group now")


def _begin(state: GroupState, event: g.EpisodeStarted) -> GroupState:
    transcript = state.transcript
    prompt = transcript.join(event.prompt)
    episode = Episode(state.seq, event.speaker, event.purpose, prompt, usage_before=state.usage)
    return copy_with(state, episode=episode, rendered=(transcript, len(state.history)))


def unwrap(episode: Episode, wrapper: g.GroupStep) -> e.Event:
    """The event as the episode's own conversation sees it."""
    inner, seq = wrapper.event, episode.state.seq + 1
    event = copy_with(
        inner, seq=seq, id=wrapper.id, at=wrapper.at, epoch=inner.epoch or wrapper.epoch
    )
    if isinstance(event, e.Imported):
        return copy_with(event, messages=(said("user", episode.prompt),))
    return event


def _advance(state: GroupState, episode: Episode, wrapper: g.GroupStep) -> GroupState | Impossible:
    after = conversation.step(episode.state, event := unwrap(episode, wrapper))
    if isinstance(after, Impossible):
        return after
    if isinstance(event, e.TurnStarted):
        after = _asked_its_prompt(after)
    usage = episode.usage_before + after.analytics.usage
    state = copy_with(state, episode=copy_with(episode, state=after), usage=usage)
    is_spoken = isinstance(event, e.TurnEnded) and event.problem is None
    if not is_spoken or episode.purpose != "speech" or after.last_turn is None:
        return state
    line = Entry(episode.speaker, after.last_turn.answer_text)
    memories = state.memories.set(line.speaker, line)
    return copy_with(_say(state, line), last_response=line.text, memories=memories)


def _asked_its_prompt(state: State) -> State:
    """The prompt came as a history, but is what the turn was asked, so no summary replaces it."""
    assert state.turn is not None
    history = copy_with(state.history, turn_starts=EMPTY)
    return copy_with(state, turn=copy_with(state.turn, start=0), history=history)


def _say(state: GroupState, line: Entry) -> GroupState:
    return copy_with(
        state,
        history=state.history.extend((line,)),
        full_history=state.full_history.extend((line,)),
        words=state.words + len(line.text.split()),
    )


def _condense(state: GroupState, event: g.GroupSummarized) -> GroupState | Impossible:
    if not event.text.strip() or not 0 < event.upto <= len(state.history):
        return Impossible(f"the summary is empty, or the history has no entry {event.upto}")
    entries = (Entry(SUMMARY_SPEAKER, event.text), *state.history[event.upto :])
    words = sum(len(entry.text.split()) for entry in entries)
    return copy_with(state, history=EMPTY.extend(entries), rendered=("", 0), words=words)


def is_group_log(events: Sequence[Event]) -> bool:
    return bool(events) and getattr(events[0], "type", "").startswith(GROUP_PREFIX)


def replay(events: Iterable[Event]) -> Result[State | Any, Rejected]:
    """Fold a log from the empty state: a `State`, or a `GroupState` for a group's log.

    The latter is typed as `Any`, so that the usual caller need not narrow the result.
    """
    log = list(events)
    if is_group_log(log):
        return fold(step, GroupState(), log)
    return fold(conversation.step, State(), log)
