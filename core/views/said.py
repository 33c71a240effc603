"""What was said in a conversation: the one rule behind chats, transcripts, memory and search.

A user's message is said when a turn takes it, and so in the words that the guards let through.
The assistant says its replies, the answer of a final tool, and what a person adds in its place.
The loop's own prompts and the talk of subagents are not said. An answer that is sent back to the
model is unsaid again, and so is everything before a reset or an import.
"""

from collections.abc import Iterable, Sequence
from itertools import count, zip_longest
from typing import Literal

from attrs import frozen
from returns.result import Result

from ..machine import reducer
from ..machine.state import State
from ..machine.transitions import Impossible
from ..values import events as e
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

    @property
    def speaker(self) -> Speaker:
        return speaker_of(self.message)

    @property
    def text(self) -> str:
        return self.message.text


def said_in(before: State, event: e.Event, after: State) -> list[Said]:
    """What one event adds, in order."""
    match event:
        case e.TurnStarted() | e.Steered():
            return [_of_input(each) for each in taken_inputs(before, after)]
        case e.MessageAdded(message, author):
            taken = map(_of_input, taken_inputs(before, after))
            return [*taken, Said(message, after.seq, after.at, author=author)]
        case e.ModelReplied(message):
            messages: Sequence[Message] = [message]
        case e.Answered(text):
            messages = [said("assistant", text)]
        case e.Imported():
            messages = without_sent_back(event.messages)
        case _:
            return []
    return [Said(message, after.seq, after.at) for message in messages if is_said(message)]


def takes_back(before: State, event: e.Event) -> bool:
    """Whether anything that was said before this event no longer counts."""
    return restarts(event) or sent_back(before, event) is not None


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
    is_agent_known = state.setup.agent is not None
    return [
        _of_input(each)
        for each in (state.inbox if is_agent_known else ())
        if each.guarded or each.call_id or "input" not in state.config.guards
    ]


def dialogue(events: Iterable[e.Event]) -> Result[list[Said], reducer.Rejected]:
    """All that counts as said at the end of a log."""
    so_far: list[Said] = []

    def step(before: State, event: e.Event) -> State | Impossible:
        if not isinstance(after := reducer.step(before, event), Impossible):
            if restarts(event):
                so_far.clear()
            elif answer := sent_back(before, event):
                del so_far[next(at for at in count(-1, -1) if so_far[at].message == answer)]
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
    return Said(queued.message, queued.seq, queued.at, queued.key)
