"""The fold from a log to the items of a chat.

An item is added once and may then change, as a call does. The transcript remembers when, so it can
say what a reader who stands at any earlier `seq` has missed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile

from attrs import evolve, field, frozen
from pyrsistent import pmap
from pyrsistent.typing import PMap
from returns.result import Result

from ...machine import ledger, reducer, tree
from ...machine.state import State
from ...machine.transitions import Impossible
from ...values import events as e
from ...values.frozen import EMPTY, NO_ENTRIES, Map, Vector, copy_with
from ...values.messages import Message, ToolCall, ToolResult
from ...values.problem import Problem
from ...values.results import EARLIER_ATTEMPT
from .. import said
from ..calls import CallStatus, status_of_call, status_of_ending
from ..progress import call_id_of

_KEY_PREFIX = "web:"


@frozen(kw_only=True)
class _Item:
    id: str = ""
    seq: int = 0  # of the event that stored it
    at: int = 0
    turn: int = 0  # 0 for what was added or imported
    reply: str = ""  # names the reply of the model that it is a part of
    is_discarded: bool = False  # it was sent back to the model, tried again or rewound


@frozen
class MessageItem(_Item):
    message: Message
    key: str | None = None
    author: str | None = None
    guarded: e.Guarded | None = None
    is_editable: bool = False  # it is the user's, and can be rewound


@frozen
class CallItem(_Item):
    call: ToolCall
    status: CallStatus = "running"
    is_new: bool = False  # it is yet to be screened or started, so its arguments may change
    is_unguarded: bool = False  # the agent has guards, which have not passed these arguments
    subagent: str | None = None  # the name of the one that made it
    is_client_tool: bool = False
    approval_id: str | None = None  # once approval has been asked for
    warning: str = ""  # to its approver, of an earlier attempt
    due_at: int | None = None
    by: str | None = None
    proposed: ToolCall | None = None  # as it was put to an approver who then edited it
    denial: str | None = None  # the reason, once it has been denied
    result: ToolResult | None = None
    is_credited: bool = False  # it did not run, and got the result of an equal call that had


@frozen
class ErrorItem(_Item):
    """A turn that ended without an answer."""

    problem: Problem
    unfinished: str = ""  # what had been shown of its reply


Item = MessageItem | CallItem | ErrorItem


@frozen(slots=False)
class Transcript:
    state: State = field(factory=State)
    event_id: str = ""  # of the latest event
    items: Vector[Item] = EMPTY
    changes: Vector[tuple[int, int]] = EMPTY  # the `seq` of each, and the position of its item
    calls: Map[int] = NO_ENTRIES  # each call's position, by its id
    # Of added messages, by `seq`, as they may show later.
    authors: PMap[int, str | None] = field(factory=pmap)
    next_reply: str = "r0"  # known ahead, so that a draft can go by the same name

    def after(self, events: Iterable[e.Event]) -> Result["Transcript", reducer.Rejected]:
        return reducer.fold(step, self, events)

    def changed_since(self, seq: int) -> list[Item]:
        recent = takewhile(lambda change: change[0] > seq, reversed(self.changes))
        return [self.items[position] for position in sorted({change[1] for change in recent})]

    def call(self, id: str) -> CallItem | None:
        item = self.items[self.calls[id]] if id in self.calls else None
        return item if isinstance(item, CallItem) else None

    def messages(self) -> Iterator[MessageItem]:
        """Those that still count, and then those that are queued."""
        for item in (*self.items, *self.queued()):
            if isinstance(item, MessageItem) and not item.is_discarded:
                yield item

    def message(self, name: str) -> MessageItem | None:
        """The user's message that has this id, or else this key of a web client's."""
        own = [it for it in self.messages() if said.speaker_of(it.message) == "user"]
        keyed = (it for it in own if it.key == stored_key(name))
        return next(keyed, None) or next((it for it in own if it.id == name), None)

    def input_of(self, key: str) -> int | None:
        """The `seq` of the message with this key of a web client's; 0 if it was taken back."""
        return ledger.KEYS.get(self.state, stored_key(key))

    def is_decided(self, approval_id: str) -> bool:
        return ledger.VERDICTS.get(self.state, approval_id) is not None

    def versions(self, name: str) -> list[MessageItem]:
        """Each message of the user's that has gone by this name, even if it was taken back."""
        return [
            item
            for item in (*self.items, *self.queued())
            if isinstance(item, MessageItem) and said.speaker_of(item.message) == "user"
            if item.key == stored_key(name) or item.id == name
        ]

    def queued(self) -> list[MessageItem]:
        return [_message(each) for each in said.queued(self.state)]

    def waiting_calls(self) -> list[CallItem]:
        found = (self.call(call.request.id) for call in self.state.waiting_calls())
        return [item for item in found if item is not None]


def stored_key(key: str) -> str:
    """A client's keys are kept apart, so that it cannot use up one of the application's."""
    return _KEY_PREFIX + key


def client_key(key: str | None) -> str | None:
    return key.removeprefix(_KEY_PREFIX) if key and key.startswith(_KEY_PREFIX) else None


def is_drafting(state: State) -> bool:
    """Whether a delta can belong to a reply that is yet to be stored."""
    return state.turn is not None and not state.turn.calls and state.turn.step.answer is None


def step(transcript: Transcript, event: e.Event) -> Transcript | Impossible:
    before = transcript.state
    if isinstance(after := reducer.step(before, event), Impossible):
        return after
    if said.restarts(event):
        transcript = Transcript(next_reply=f"r{after.seq}")
    transcript = copy_with(transcript, state=after, event_id=event.id)
    path, inner = tree.unnest(event)
    if isinstance(inner, e.CallEvent):
        return _follow_call(transcript, before, inner)
    return _note_in_child(transcript, path, inner) if path else _note(transcript, before, event)


def _note(transcript: Transcript, before: State, event: e.Event) -> Transcript:
    state, released = transcript.state, dict(said.released(before, event, transcript.state))
    for seq, messages in released.items():
        transcript = _add_history(transcript, seq, messages)
    new = (each for each in said.said_in(before, event, state) if each.seq not in released)
    spoken = [_message(each) for each in new]
    match event:
        case e.ModelReplied(message):
            return _add_reply(transcript, [*spoken, *_calls_in(message, state)])
        case e.Answered():
            return _add_reply(transcript, spoken)
        case e.Nudged() if said.sent_back(before, event):
            return _discard_reply(transcript)
        case _ if is_unsaid := said.unsaid(before, event):
            return _discard(transcript, lambda it: is_unsaid(it.seq))
        case e.Unqueued(seqs):  # they are kept, as a client may post one of them again
            gone = (_message(each) for each in said.queued(before) if each.seq in seqs)
            return _add(transcript, (evolve(item, is_discarded=True) for item in gone))
        case e.TurnEnded(number, problem) if problem is not None:
            return _add(transcript, [ErrorItem(problem, event.unfinished)], number)
        case e.ProgramFailed(problem):
            return _add(transcript, [ErrorItem(problem)], state.turns_begun)
        case e.Resumed() if (turn := state.turn) is not None:  # its error is being tried again
            return _discard(
                transcript, lambda it: isinstance(it, ErrorItem) and it.turn == turn.number
            )
        case e.MessageAdded(_, author):
            authors = transcript.authors.set(state.seq, author)
            return _add(copy_with(transcript, authors=authors), spoken)
        case _:
            return _add(transcript, spoken, state.turns_begun)


def _add_reply(transcript: Transcript, items: Iterable[Item]) -> Transcript:
    state = transcript.state
    added = _add(transcript, items, state.turns_begun, transcript.next_reply)
    return copy_with(added, next_reply=f"r{state.seq}")


def _message(spoken: said.Said) -> MessageItem:
    """It has the same id in the queue, and once a turn has taken it."""
    return MessageItem(
        spoken.message,
        spoken.key,
        spoken.author,
        spoken.guarded,
        is_editable=spoken.speaker == "user",
        id=f"e{spoken.seq}",
        seq=spoken.seq,
        at=spoken.at,
    )


def _note_in_child(transcript: Transcript, path: tree.Path, event: e.Event) -> Transcript:
    """Of a subagent, only the calls are shown."""
    state = transcript.state
    if not isinstance(event, e.ModelReplied) or (child := tree.at_path(state, path)) is None:
        return transcript
    calls = _calls_in(event.message, child)
    named = (evolve(call, subagent=child.config.name, is_client_tool=False) for call in calls)
    return _add(transcript, named, state.turns_begun)


def _calls_in(message: Message, state: State) -> Iterator[CallItem]:
    for call in message.tool_calls:
        tool = state.config.tool(call.name)
        yield CallItem(
            call,
            is_new=True,
            is_unguarded="call" in state.config.guards,
            is_client_tool=tool is not None and tool.client,
        )


def _add_history(transcript: Transcript, seq: int, messages: Sequence[Message]) -> Transcript:
    author = transcript.authors.get(seq)
    for number, message in enumerate(said.without_sent_back(messages)):
        if (result := message.tool_result) and (item := transcript.call(result.call_id)):
            status: CallStatus = "failed" if result.is_error else "done"
            transcript = _put_call(transcript, evolve(item, status=status, result=result))
        else:
            spoken: list[Item] = (
                [MessageItem(message, author=author)] if said.is_said(message) else []
            )
            items = [evolve(it, seq=seq) for it in (*spoken, *_calls_in(message, State()))]
            reply = "" if message.role == "user" else f"r{seq}-{number}"
            transcript = _add(transcript, items, 0, reply)
    return transcript


def _follow_call(transcript: Transcript, before: State, event: e.CallEvent) -> Transcript:
    found = tree.find_call(before, call_id_of(event))
    item = transcript.call(found[1].request.id) if found else None
    assert item is not None  # or the event would have been rejected
    if isinstance(event, e.CallApproved | e.CallDenied):
        denial = event.reason if isinstance(event, e.CallDenied) else None
        item = evolve(item, by=event.by, denial=denial)
    if isinstance(event, e.CallApproved) and event.arguments is not None:
        item = evolve(item, proposed=item.call)
    if isinstance(event, e.ToolFinished):
        status = status_of_ending(event, is_denied=item.denial is not None)
        item = evolve(
            item,
            status=status,
            result=event.result,
            due_at=None,
            is_credited=event.credit is not None,
        )
    else:
        path, call = tree.find_call(transcript.state, item.call.id) or ((), None)
        assert call is not None  # only finishing closes a call
        tool = None if path else transcript.state.tool_of(call)
        if isinstance(event, e.ToolStarted):  # a new deploy may have taken its name since
            item = evolve(item, is_client_tool=tool is not None and tool.client)
        item = evolve(
            item,
            call=call.request,
            status=status_of_call(call),
            is_unguarded=False,
            approval_id=call.approval.id if call.approval else None,
            warning=EARLIER_ATTEMPT if call.approval and call.approval.warned_of else "",
            due_at=call.due_at,
        )
    return _put_call(transcript, item)


def _discard(transcript: Transcript, is_one: Callable[[Item], bool]) -> Transcript:
    for position, item in enumerate(transcript.items):
        if is_one(item) and not item.is_discarded:
            transcript = _put(transcript, position, evolve(item, is_discarded=True))
    return transcript


def _discard_reply(transcript: Transcript) -> Transcript:
    items = transcript.items
    replies = (at for at in reversed(range(len(items))) if items[at].reply)
    position = next(at for at in replies if isinstance(items[at], MessageItem))
    return _put(transcript, position, evolve(items[position], is_discarded=True))


def _add(
    transcript: Transcript, items: Iterable[Item], turn: int = 0, reply: str = ""
) -> Transcript:
    state = transcript.state
    for item in items:
        position, calls = len(transcript.items), transcript.calls
        id = item.id or f"e{state.seq}-{position}"
        transcript = copy_with(
            transcript,
            items=transcript.items.extend(
                (
                    evolve(
                        item, id=id, seq=item.seq or state.seq, at=state.at, turn=turn, reply=reply
                    ),
                )
            ),
            changes=transcript.changes.extend(((state.seq, position),)),
            calls=calls.update({item.call.id: position}) if isinstance(item, CallItem) else calls,
        )
    return transcript


def _put_call(transcript: Transcript, item: CallItem) -> Transcript:
    return _put(transcript, transcript.calls[item.call.id], evolve(item, is_new=False))


def _put(transcript: Transcript, position: int, item: Item) -> Transcript:
    changes = transcript.changes.extend(((transcript.state.seq, position),))
    return copy_with(transcript, items=transcript.items.set(position, item), changes=changes)
