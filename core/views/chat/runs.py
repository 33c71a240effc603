"""A run: what one request of a chat protocol follows, from its input to a pause or an end."""

from attrs import frozen

from turnfold.core.machine import ledger
from turnfold.core.machine.state import State
from turnfold.core.values.problem import Problem

from .. import replies
from .access import Access, visible
from .items import CallItem, Item, MessageItem
from .transcript import Transcript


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
