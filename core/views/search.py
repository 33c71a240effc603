"""What a log gives to memory's search and to a store's: what was said, and the tools called."""

from collections.abc import Sequence
from typing import NamedTuple

from returns.result import Failure

from ..context.memory import Passage, passages_of
from ..machine import reducer, tree
from ..machine.state import State
from ..machine.transitions import Impossible
from ..values import events as e
from ..values.frozen import copy_with
from .said import Said, dialogue, restarts, said_in, takes_back, withheld

TITLE_CHARACTERS = 100


class Harvest(NamedTuple):
    # Of turns that have ended. The model sees the running one already, and in a search of its
    # memory a question would be its own best match.
    settled: list[Passage]
    everything: list[Passage]
    tools: set[str]
    settled_seq: int
    rest: State  # where to go on from: a state between turns, less its history

    @property
    def title(self) -> str:
        first = next((each.text for each in self.everything if each.role == "user"), "")
        return " ".join(first.split())[:TITLE_CHARACTERS]


def harvest(events: Sequence[e.Event]) -> Harvest:
    """Of a whole log, as far as it can be folded."""
    found, is_final = _fold(State(), events)
    if is_final:
        return found
    if isinstance(folded := reducer.fold(reducer.step, State(), events), Failure):
        events = events[: folded.failure().event.seq - 1]
    settled, everything = (dialogue(it).unwrap() for it in (events[: found.settled_seq], events))
    return found._replace(settled=_passages(settled), everything=_passages(everything))


def harvest_more(rest: State, events: Sequence[e.Event]) -> Harvest | None:
    """What the events after an earlier harvest's `rest` add. None if they do not only add."""
    if any(map(restarts, events)):
        return None
    found, is_final = _fold(rest, events)
    return found if is_final else None


def _fold(state: State, events: Sequence[e.Event]) -> tuple[Harvest, bool]:
    """And whether every event could be applied, and took nothing back."""
    so_far: list[Said] = []
    tools: set[str] = set()
    rest, settled, settled_seq, is_final = state, 0, state.seq, True
    for event in events:
        if isinstance(after := reducer.step(state, event), Impossible):
            is_final = False
            break
        is_final = is_final and not takes_back(state, event)
        so_far += said_in(state, event, after)
        if isinstance(reply := tree.unnest(event)[1], e.ModelReplied):
            tools.update(call.name for call in reply.message.tool_calls)
        if (state := after).turn is None:
            settled, settled_seq = len(so_far), state.seq
            if not (state.history.unguarded and withheld(state)):  # or it needs its history
                rest = state
    rest = copy_with(rest, history=rest.history.evict(rest.history.length, "", ()))
    ended = _passages(so_far[:settled])
    everything = ended + _passages(so_far[settled:])
    return Harvest(ended, everything, tools, settled_seq, rest), is_final


def _passages(spoken: Sequence[Said]) -> list[Passage]:
    return [
        passage
        for each in spoken
        if each.speaker != "notice"
        for passage in passages_of(each.speaker, each.text, each.at)
    ]
