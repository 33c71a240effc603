"""A transcript on its way to a reader: as plain data, and as the runs of a chat protocol."""

from collections.abc import Iterator, Sequence
from typing import Any

from attrs import frozen

from ...machine import ledger
from ...machine.state import State
from ...values.messages import Document, Image
from ...values.problem import Problem
from ...values.programs import SLEEP, WAIT_FOR
from .. import replies
from ..said import speaker_of
from ..status import status_of
from .access import Access, visible
from .transcript import CallItem, ErrorItem, Item, MessageItem, Transcript, client_key

Data = dict[str, Any]

_AWAITED = {WAIT_FOR: "signal", SLEEP: "sleep"}


def update(transcript: Transcript, access: Access, after: int = 0) -> Data:
    """What brings a reader from `after` to now. From 0, that is the whole conversation."""
    state = transcript.state
    since = max(state.setup.restarted_seq, state.setup.redacted_seq)
    is_reset = not 0 < after <= state.seq or after < since
    changed = transcript.items if is_reset else transcript.changed_since(after)
    items = [shown for item in changed if (shown := visible(item, access))]
    return {
        "seq": state.seq,
        "status": status_of(state).status,
        "reset": is_reset,
        "items": [data_of(item) for item in items if _stays(item, access)],
        "removed": [item.id for item in items if not (is_reset or _stays(item, access))],
        "queued": [
            data_of(shown) for item in transcript.queued() if (shown := visible(item, access))
        ],
        "waits": list(_waits(transcript, access)),
    }


def has_news(update: Data, last: Data) -> bool:
    """Most events change nothing that a reader sees."""
    is_moved = any(update[name] != last[name] for name in ("status", "queued", "waits"))
    return is_moved or bool(update["items"] or update["removed"] or update["reset"])


def attachment_in(transcript: Transcript, access: Access, digest: str) -> Image | Document | None:
    """Among those that this reader is shown."""
    for item in reversed((*transcript.items, *transcript.queued())):
        if (shown := visible(item, access)) and _stays(shown, access):
            for attachment in _attachments(shown):
                if attachment.size and attachment.digest == digest:
                    return attachment
    return None


def _stays(item: Item, access: Access) -> bool:
    """What a rewound call did is not undone, so reviewers go on seeing it."""
    return not item.is_discarded or (access.is_reviewer and isinstance(item, CallItem))


def _waits(transcript: Transcript, access: Access) -> Iterator[Data]:
    """All that the conversation is waiting for. A call that the reader may not see has no name."""

    def wait(kind: str, due_at: int | None = None, item: CallItem | None = None) -> Data:
        name = _signal(item) or item.call.name if item and visible(item, access) else None
        return {"for": kind, "name": name, "due_at": due_at}

    state = transcript.state
    if state.paused:
        yield wait("resume")
    for item in transcript.waiting_calls():
        if item.status == "awaiting_approval":
            yield wait("approval", item.due_at, item)
        elif item.status == "waiting":
            yield wait(_AWAITED.get(item.call.name, "result"), item.due_at, item)
    for id in state.background:
        if (running := transcript.call(id)) and running.status == "running":
            yield wait("background", item=running)
    if state.waits.is_postponed:
        yield wait("retry", state.waits.retry_at)
    for timer in state.timers:
        yield wait("timer", timer.due_at)


def _signal(item: CallItem) -> str | None:
    return item.call.arguments.get("name") if item.call.name == WAIT_FOR else None


def data_of(item: Item) -> Data:
    head = {"id": item.id, "at": item.at}
    if isinstance(item, ErrorItem):
        cause = {"kind": item.problem.kind, "message": item.problem.message}
        return head | {"type": "error", **cause, "text": item.unfinished}
    attachments = {"attachments": [_attachment(each) for each in _attachments(item)]}
    return head | (_call(item) if isinstance(item, CallItem) else _message(item)) | attachments


def _message(item: MessageItem) -> Data:
    return {
        "type": "message",
        "role": speaker_of(item.message),
        "text": item.message.text,
        "key": client_key(item.key),
        "author": item.author,
        "editable": item.is_editable,
    }


def _call(item: CallItem) -> Data:
    is_asking = item.status == "awaiting_approval"
    return {
        "type": "call",
        "call_id": item.approval_id if is_asking else item.call.id,
        "name": item.call.name,
        "arguments": item.call.checked_arguments,
        "proposed": item.proposed.checked_arguments if item.proposed else None,
        "status": item.status,
        "result": item.result.content if item.result else None,
        "reason": item.denial,
        "by": item.by,
        "due_at": item.due_at,
        "subagent": item.subagent,
        "client": item.is_client_tool,
        "signal": _signal(item),
        "sleep": item.call.name == SLEEP,
        "credited": item.is_credited,
        "rewound": item.is_discarded,
        "warning": item.warning or None,
    }


def _attachments(item: Item) -> tuple[Image | Document, ...]:
    if isinstance(item, MessageItem):
        return tuple(item.message.attachments)
    return item.result.attachments if isinstance(item, CallItem) and item.result else ()


def _attachment(attachment: Image | Document) -> Data:
    return {
        "type": "image" if isinstance(attachment, Image) else "document",
        "media_type": attachment.media_type,
        "name": attachment.name,
        "size": attachment.size,
        "digest": attachment.digest or None,  # one that was given by its URL has none
    }


@frozen
class Run:
    """What one request of a chat protocol follows, from its input to a pause or an end."""

    inputs: tuple[int, ...] = ()  # the `seq` of each message that it wants answered
    calls: tuple[str, ...] = ()  # the ids under which it gave verdicts and results

    @classmethod
    def under_way(cls, state: State) -> "Run":
        """For a client that asks for nothing new: the turn that is running, or else is next."""
        return cls(state.turn.inputs if state.turn else tuple(ledger.waiting_inputs(state)))

    @classmethod
    def of_post(
        cls,
        transcript: Transcript,
        keys: Sequence[str],
        answered: Sequence[str],
        seen: Sequence[str],
    ) -> "Run":
        """From its messages' keys, the calls that it has answered, and all those in its history.

        A post that is repeated follows what it followed the first time.
        """
        state, inputs = transcript.state, [transcript.input_of(key) for key in keys]
        is_idle = state.turn is None and not state.inbox
        if not (keys or answered) and is_idle:
            answered = [id for id in seen[-1:] if ledger.RESULTS.get(state, id) is not None]
        if not answered and not any(inputs):
            return cls.under_way(state)
        held_up = ledger.waiting_inputs(state) if answered and not inputs else ()
        return cls((*held_up, *filter(None, inputs)), tuple(answered))

    def turns(self, state: State) -> set[int]:
        """Those that answer it, so far."""
        owners = [ledger.OWNERS.get(state, id) or id for id in self.calls]
        notices = [ledger.NOTICES.get(state, id) or 0 for id in owners]
        numbers = [
            *(ledger.CALLS.get(state, id) for id in owners),
            *(_turn_of(state, seq) for seq in (*self.inputs, *notices)),
        ]
        return {number for number in numbers if number}

    def outcome(self, state: State) -> replies.Outcome:
        """None until each of its turns has ended, or waits for something from outside."""
        outcomes = [
            *(replies.reply_to_call(state, id) for id in self.calls),
            *(replies.reply_to_input(state, seq) for seq in self.inputs),
        ]
        if any(outcome is None for outcome in outcomes):
            return None
        last = outcomes[-1] if outcomes else replies.Reply()
        # A verdict on a call that has been asked about anew is no failure: the run asks again.
        return replies.Reply() if isinstance(last, Problem) and last.kind == "conflict" else last


def _turn_of(state: State, seq: int) -> int | None:
    if state.turn is not None and seq in state.turn.inputs:
        return state.turn.number
    return ledger.TAKEN.get(state, seq)


def in_protocol(item: Item, access: Access) -> MessageItem | CallItem | None:
    """What a chat protocol shows of an item. It has no place for notices and subagents' steps."""
    shown = visible(item, access)
    if isinstance(shown, MessageItem):
        return None if shown.message.source else shown
    if not isinstance(shown, CallItem) or shown.is_new or shown.is_discarded:
        return None
    if shown.subagent is not None and shown.approval_id is None:
        return None
    # A client runs its tool on sight, so it sees a call only once a result would be taken.
    return None if shown.is_client_tool and shown.status == "running" else shown


def to_decide(transcript: Transcript, access: Access) -> list[CallItem]:
    calls = transcript.waiting_calls() if access.may_decide else []
    return [call for call in calls if call.status == "awaiting_approval"]


def for_client(transcript: Transcript) -> list[CallItem]:
    return [it for it in transcript.waiting_calls() if it.is_client_tool and it.status == "waiting"]
