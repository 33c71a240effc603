"""How each event changes a group.

The conversation's own reducer judges the events of an episode. A speech joins the history with
the very event that ends its turn, so no crash can come between the two. A speech may have run
tools, so it must end before another episode starts. A request for a summary has no effects, and
one that was interrupted is simply left behind.
"""

from turnfold.core.values import events as e
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import said
from turnfold.core.values.vector import EMPTY

from .. import reducer as conversation
from ..transitions import Impossible
from . import events as g
from .state import SUMMARY_SPEAKER, Entry, Episode, GroupState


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
    usage = episode.usage_before + after.analytics.usage
    state = copy_with(state, episode=copy_with(episode, state=after), usage=usage)
    is_spoken = isinstance(event, e.TurnEnded) and event.problem is None
    if not is_spoken or episode.purpose != "speech" or after.last_turn is None:
        return state
    line = Entry(episode.speaker, after.last_turn.answer_text)
    memories = state.memories | {line.speaker: line}
    return copy_with(_say(state, line), last_response=line.text, memories=memories)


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
