"""How each event changes a group.

The conversation's own reducer judges the events of an episode. A speech joins the history with
the very event that ends its turn, so no crash can come between the two. A speech may have run
tools, so it must end before another episode starts. A request for a summary has no effects, and
one that was interrupted is simply left behind.
"""

from pyrsistent import pvector

from turnfold.core.values import events as e
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import said

from .. import reducer as conversation
from . import events as g
from .state import SUMMARY_SPEAKER, Entry, Episode, GroupState


def step(state: GroupState, event: e.Event) -> GroupState | str:
    """The next state, or the reason why there is none."""
    if event.seq and event.seq != state.seq + 1:
        return f"the next position is {state.seq + 1}"
    state = copy_with(state, seq=state.seq + 1)
    match event:
        case g.TopicSet():
            return copy_with(state, topic=event.topic)
        case _ if state.seq == 1:
            return "this is not a group's log; open a conversation's id with Conversation"
        case g.GroupStep() if state.episode is not None:
            return _advance(state, state.episode, event)
        case g.LineAdded():
            return _say(state, Entry(event.speaker, event.text))
        case g.EpisodeStarted() | g.GroupReset() if state.open_speech is not None:
            return f"{state.open_speech.speaker!r} has not finished speaking"
        case g.EpisodeStarted():
            return _begin(state, event)
        case g.GroupSummarized():
            return _condense(state, event)
        case g.GroupReset():
            return GroupState(
                seq=state.seq, topic=state.topic, full_history=state.full_history, usage=state.usage
            )
        case _:
            return "it cannot happen in a group now"


def _begin(state: GroupState, event: g.EpisodeStarted) -> GroupState:
    transcript = state.transcript
    episode = Episode(state.seq, event.speaker, event.purpose, transcript.join(event.prompt))
    return copy_with(state, episode=episode, rendered=(transcript, len(state.history)))


def _advance(state: GroupState, episode: Episode, wrapper: g.GroupStep) -> GroupState | str:
    before = episode.state
    event = copy_with(wrapper.event, seq=before.seq + 1, id=wrapper.id, at=wrapper.at)
    if isinstance(event, e.Imported):
        event = copy_with(event, messages=(said("user", episode.prompt),))
    after = conversation.step(before, event)
    if isinstance(after, str):
        return after
    state = copy_with(
        state, episode=copy_with(episode, state=after, events=episode.events.append(event))
    )
    match event:
        case e.ModelReplied() | e.ToolFinished():  # a tool's usage is a subagent's
            return copy_with(state, usage=state.usage + event.usage)
        case e.TurnEnded(problem=None) if episode.purpose == "speech":
            answer = after.turns[-1].answer
            line = Entry(episode.speaker, answer.text if answer else "")
            memories = state.memories.set(line.speaker, line)
            return copy_with(_say(state, line), last_response=line.text, memories=memories)
        case _:
            return state


def _say(state: GroupState, line: Entry) -> GroupState:
    return copy_with(
        state,
        history=state.history.append(line),
        full_history=state.full_history.append(line),
        words=state.words + len(line.text.split()),
    )


def _condense(state: GroupState, event: g.GroupSummarized) -> GroupState | str:
    if not event.text.strip() or not 0 < event.upto <= len(state.history):
        return f"the summary is empty, or the history has no entry {event.upto}"
    entries = (Entry(SUMMARY_SPEAKER, event.text), *state.history[event.upto :])
    words = sum(len(entry.text.split()) for entry in entries)
    return copy_with(state, history=pvector(entries), rendered=("", 0), words=words)
