"""A transcript on its way to a reader: as plain data, and as the runs of a chat protocol."""

from typing import Any

from attrs import frozen

from ...machine import ledger
from ...machine.state import State
from ...values.messages import Document, Image
from ...values.problem import Problem
from .. import replies
from ..said import speaker_of
from ..status import standing
from .access import Access, client_key, visible
from .transcript import CallItem, ErrorItem, Item, MessageItem, Transcript

# A transcript as plain data, for one reader.


def update(transcript: Transcript, access: Access, after: int = 0) -> dict[str, Any]:
    """What brings a reader from `after` to now. From 0, that is the whole conversation."""
    state = transcript.state
    is_reset = not 0 < after <= state.seq or after < state.setup.restarted_seq
    changed = transcript.items if is_reset else transcript.changed_since(after)
    items = [shown for item in changed if (shown := visible(item, access))]
    return {
        "seq": state.seq,
        "status": standing(state).status,
        "reset": is_reset,
        "items": [data_of(item) for item in items if not _is_discarded(item)],
        "removed": [item.id for item in items if _is_discarded(item) and not is_reset],
        "queued": [
            data_of(shown) for item in transcript.queued() if (shown := visible(item, access))
        ],
    }


def _is_discarded(item: Item) -> bool:
    return isinstance(item, MessageItem) and item.is_discarded


def data_of(item: Item) -> dict[str, Any]:
    head = {"id": item.id, "at": item.at}
    if isinstance(item, ErrorItem):
        return head | {"type": "error", "kind": item.problem.kind, "message": item.problem.message}
    return head | (_call(item) if isinstance(item, CallItem) else _message(item))


def _message(item: MessageItem) -> dict[str, Any]:
    return {
        "type": "message",
        "role": speaker_of(item.message),
        "text": item.message.text,
        "attachments": [
            {
                "type": "image" if isinstance(part, Image) else "document",
                "media_type": part.media_type,
                "name": part.name if isinstance(part, Document) else "",
            }
            for part in item.message.parts
            if isinstance(part, Image | Document)
        ],
        "key": client_key(item.key),
        "author": item.author,
    }


def _call(item: CallItem) -> dict[str, Any]:
    is_asking = item.status == "awaiting_approval"
    return {
        "type": "call",
        "call_id": item.approval_id if is_asking else item.call.id,
        "name": item.call.name,
        "arguments": item.call.checked_arguments,
        "status": item.status,
        "result": item.result.content if item.result else None,
        "reason": item.denial,
        "by": item.by,
        "due_at": item.due_at,
        "subagent": item.subagent,
        "client": item.is_client_tool,
    }


def has_news(update: dict[str, Any], last: dict[str, Any]) -> bool:
    """Most events change nothing that a reader sees."""
    is_moved = update["status"] != last["status"] or update["queued"] != last["queued"]
    return is_moved or bool(update["items"] or update["removed"] or update["reset"])


# A run: what one request of a chat protocol follows, from its input to a pause or an end.


@frozen
class Run:
    inputs: tuple[int, ...] = ()  # the `seq` of each message that it wants answered
    calls: tuple[str, ...] = ()  # the ids under which it gave verdicts and results

    @classmethod
    def under_way(cls, state: State) -> "Run":
        """For a client that asks for nothing new: the turn that is running, or else is next."""
        return cls(state.turn.inputs if state.turn else tuple(ledger.waiting_inputs(state)))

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
    if not isinstance(shown, CallItem) or shown.is_new:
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
