"""What each action on a group comes to, as a function of the state."""

from turnfold.core.values.config import Config
from turnfold.core.values.events import Event
from turnfold.core.values.jsontext import clean

from .. import intents as conversation
from . import events as g
from .state import GroupState


def introduce(state: GroupState, topic: str) -> list[Event]:
    """What an object appends before anything else."""
    return [] if state.seq and state.topic == topic else [g.TopicSet(topic)]


def begin(state: GroupState, config: Config, prompt: str, purpose: g.Purpose) -> list[Event]:
    """Start an episode and its turn together, so that whoever comes next can finish it."""
    pieces = clean(prompt).split(state.transcript) if state.history else [clean(prompt)]
    opening = conversation.answer(config, history=())  # the reducer supplies the prompt
    return [g.EpisodeStarted(config.name, tuple(pieces), purpose), *map(g.GroupStep, opening)]


def cancel(state: GroupState, seq: int | None = None) -> list[Event]:
    """End the running episode with its calls answered, unless one at another `seq` was meant."""
    if state.episode is None or seq not in (None, state.episode.seq):
        return []
    return [g.GroupStep(event) for event in conversation.cancel(state.episode.state)]


def reset(state: GroupState) -> list[Event]:
    return [*cancel(state), g.GroupReset()]
