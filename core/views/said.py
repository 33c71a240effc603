"""What was said in a conversation: the one rule behind chats, transcripts, memory and search.

A user's message is said when a turn takes it, and so in the words that the guards let through.
The assistant says its replies and the answer of a final tool. What is added or imported is said
once the agent's guards have passed it. The loop's own prompts and the talk of subagents are not
said. An answer that is sent back to the model is unsaid again, and so are what is rewound and
everything before a reset or an import.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, zip_longest
from typing import Literal

from attrs import frozen
from returns.result import Result

from ..context.history import Unguarded
from ..machine import reducer
from ..machine.decider import stage_of
from ..machine.state import State
from ..machine.transitions import Impossible
from ..machine.transitions.inputs import is_unsigned
from ..values import events as e
from ..values.config import Config
from ..values.messages import Message, is_from_model, said

# A notice is the application's, or a background call's result. It is nobody's own words.
Speaker = Literal["user", "assistant", "notice"]


@frozen
class Said:
    message: Message
    seq: int  # of the event that stored it
    at: int
    key: str | None = None
    author: str | None = None  # of a message that was added
    guarded: e.Guarded | None = None  # the verdict on a user's message

    @property
    def speaker(self) -> Speaker:
        return speaker_of(self.message)

    @property
    def text(self) -> str:
        return self.message.text


def said_in(before: State, event: e.Event, after: State) -> list[Said]:
    """What one event adds, in order."""
    spoken = [
        Said(message, seq, after.at)
        for seq, messages in released(before, event, after)
        for message in without_sent_back(messages)
    ]
    match event:
        case e.TurnStarted() | e.Steered():
            spoken += map(_of_input, taken_inputs(before, after))
        case e.MessageAdded(message, author):
            added = Said(message, after.seq, after.at, event.key, author, event.guarded)
            unseen = withheld(after)
            both = *map(_of_input, taken_inputs(before, after)), added
            spoken += (each for each in both if each.seq not in unseen)
        case e.ModelReplied(message):
            spoken.append(Said(message, after.seq, after.at))
        case e.Answered(text):
            spoken.append(Said(said("assistant", text), after.seq, after.at))
    return [each for each in spoken if is_said(each.message)]


def released(before: State, event: e.Event, after: State) -> list[tuple[int, Sequence[Message]]]:
    """The imported or added messages that may be shown from this event on, by their own `seq`."""
    if isinstance(event, e.Imported):
        return [] if after.seq in withheld(after) else [(after.seq, event.messages)]
    if not before.history.unguarded or restarts(event):
        return []
    history, still = after.history, withheld(after)
    found: list[tuple[int, Sequence[Message]]] = []
    for added in _unguarded(before, _config(before)):
        if added.seq not in still:
            # It may have found its place in the history with this very event.
            added = next((it for it in history.unguarded if it.seq == added.seq), added)
            places = range(added.start, added.stop)
            blocked = [] if added.is_held else [at for at in places if at in history.withdrawn]
            kept = zip(places, _messages(after, added), strict=False)
            found.append((added.seq, [message for at, message in kept if at not in blocked]))
    return found


def withheld(state: State) -> set[int]:
    """The `seq` of each event whose messages the agent's guards may yet keep out."""
    config = _config(state)
    seqs = {added.seq for added in _unguarded(state, config)}
    if config is None or "input" in config.guards:
        seqs.update(it.seq for it in state.inbox if it.call_id is None and is_unsigned(it.guarded))
        seqs.update(it.seq for it in state.timers if is_unsigned(it.guarded))
    return seqs


def takes_back(before: State, event: e.Event) -> bool:
    """Whether anything that was said before this event no longer counts."""
    return restarts(event) or bool(sent_back(before, event) or unsaid(before, event))


def unsaid(before: State, event: e.Event) -> Callable[[int], bool] | None:
    """Which messages, by their `seq`, are rewound, or must be put to a deploy's new guards."""
    if isinstance(event, e.Rewound):
        return event.takes_back
    if isinstance(event, e.Configured):
        seqs = {added.seq for added in _unguarded(before, event.config)} - withheld(before)
        return seqs.__contains__ if seqs else None
    return None


def restarts(event: e.Event) -> bool:
    return isinstance(event, e.Reset | e.Imported)


def sent_back(before: State, event: e.Event) -> Message | None:
    """The answer that this event returns to the model, to be given again."""
    answer = before.turn.step.answer if isinstance(event, e.Nudged) and before.turn else None
    return answer if answer is not None and is_said(answer) else None


def without_sent_back(history: Sequence[Message]) -> list[Message]:
    """In a history, an answer that was sent back is followed by the loop's own prompt."""
    return [
        message
        for message, following in zip_longest(history, history[1:])
        if not (message.role == "assistant" and following and following.source == "loop")
    ]


def queued(state: State) -> list[Said]:
    """What waits for a turn, less any message that the agent's guards may yet keep out."""
    unseen = withheld(state) if state.inbox else ()
    return [_of_input(each) for each in state.inbox if each.seq not in unseen]


def dialogue(events: Iterable[e.Event]) -> Result[list[Said], reducer.Rejected]:
    """All that counts as said at the end of a log."""
    so_far: list[Said] = []

    def step(before: State, event: e.Event) -> State | Impossible:
        if not isinstance(after := reducer.step(before, event), Impossible):
            if restarts(event):
                so_far.clear()
            elif answer := sent_back(before, event):
                del so_far[next(at for at in count(-1, -1) if so_far[at].message == answer)]
            elif is_unsaid := unsaid(before, event):
                so_far[:] = [each for each in so_far if not is_unsaid(each.seq)]
            so_far.extend(said_in(before, event, after))
        return after

    return reducer.fold(step, State(), events).map(lambda _: so_far)


def is_said(message: Message) -> bool:
    if is_from_model(message):
        return bool(message.text.strip())
    return message.role == "user" and message.source != "loop"


def speaker_of(message: Message) -> Speaker:
    if message.role != "user":
        return "assistant"
    return "user" if message.source is None else "notice"


def taken_inputs(before: State, after: State) -> list[e.InputQueued]:
    """Those that one event took from the inbox."""
    left = {each.seq for each in after.inbox}
    return [each for each in before.inbox if each.seq not in left]


def _of_input(queued: e.InputQueued) -> Said:
    return Said(queued.message, queued.seq, queued.at, queued.key, guarded=queued.guarded)


def _config(state: State) -> Config | None:
    """None until the agent is known, when it may have any guards."""
    return None if state.setup.agent is None else state.config


def _unguarded(state: State, config: Config | None) -> list[Unguarded]:
    """No turn begins before the guards have been asked, by its driver or by an older client."""
    turn = state.turn or state.last_turn
    return [
        added
        for added in state.history.unguarded
        if added.is_held or turn is None or added.stop > turn.start
        if config is None or any(stage_of(it) in config.guards for it in _messages(state, added))
    ]


def _messages(state: State, added: Unguarded) -> Sequence[Message]:
    if added.is_held:
        return state.history.held[added.start : added.stop]
    return state.history.between(added.start, added.stop)
