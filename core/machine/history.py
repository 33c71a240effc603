"""The transitions that reshape the history, or what is sent before it."""

from pyrsistent import pset

from ..context.pairing import is_paired
from ..context.timeline import Timeline
from ..values import events as e
from ..values.config import Config
from ..values.copying import copy_with
from ..values.exchange import Usage
from ..values.jsontext import is_object
from ..values.messages import Message, Transfer
from ..values.vector import EMPTY
from ..views.analytics import Tally
from .state import State


def open_conversation(state: State, event: e.Opened) -> State:
    return copy_with(state, user_id=event.user_id, tally=Tally(started_at=state.at))


def edit_prefix(state: State) -> State:
    """Note that the next request will not extend the last one, which voids signed thinking."""
    return copy_with(state, edited_seq=state.seq, signed_from=state.length)


def configure(state: State, config: Config) -> State | str:
    if not config.models:
        return "an agent needs a model"
    if state.acting_agent not in (None, config.name):
        return f"the active agent is {state.acting_agent!r}"
    old, turn = state.config, state.turn
    if state.agent is not None and _prefix(old) != _prefix(config):
        state = edit_prefix(state)
    if turn is not None and old.models != config.models:
        turn = copy_with(turn, model=0, fault=None, failures=0)
    return copy_with(state, config=config, agent=state.agent or config.name, turn=turn)


def _prefix(config: Config) -> object:
    tools = [(tool.name, tool.description, tool.schema) for tool in config.tools]
    return config.instructions, tools, config.output_schema, config.share_state, config.models


def transfer(state: State, agent: str) -> State | str:
    if state.agent is None or state.agent == agent:
        return "a transfer goes from the active agent to another"
    note = Message("transfer", (Transfer(state.agent, agent),))
    if state.turn is not None and state.turn.calls:
        return copy_with(state, agent=agent, deferred=(*state.deferred, note))
    return edit_prefix(copy_with(state, agent=agent, timeline=state.timeline.append(note)))


def withdraw(state: State, event: e.Withdrawn) -> State | str:
    if not 0 <= event.start < state.length:
        return f"the history has no position {event.start}"
    withdrawn = state.withdrawn.update(range(event.start, state.length))
    return edit_prefix(copy_with(state, withdrawn=withdrawn, accepted=state.length))


def can_cut_at(state: State, position: int) -> bool:
    """Whether a summary may cover the history before `position`."""
    limit = state.length if state.turn is None else state.turn.start
    if not len(state.archive) < position <= limit:
        return False
    return all(each.role != "tool_result" for each in state.history(position, position + 1))


def note_summary(state: State, event: e.Summarized | e.SummaryFailed) -> State | str:
    if isinstance(event, e.SummaryFailed):
        state = copy_with(state, summary_problem=event.problem)
    elif event.text.strip() and can_cut_at(state, event.upto):
        state = _evict(state, event)
    else:
        return f"the summary is empty, or the history cannot be cut at {event.upto}"
    if (turn := state.turn) is not None:
        overflowed = turn.fault is not None and turn.fault.nature == "overflow"
        fault = None if overflowed and state.summary_problem is None else turn.fault
        turn = copy_with(turn, summary_tried=True, overflow_handled=overflowed, fault=fault)
    return count_usage(copy_with(state, turn=turn, compact_upto=0), event.usage)


def _evict(state: State, event: e.Summarized) -> State:
    count = event.upto - len(state.archive)
    return copy_with(
        edit_prefix(state),
        archive=state.archive.extend(state.timeline.items[:count]),
        timeline=state.timeline.mark_checkpoint(count=count).set_summary(event.text),
        estimate_error=0,
        summary_problem=None,
    )


def note_distilled(state: State, event: e.Distilled) -> State | str:
    if not state.distilled_upto <= event.upto <= state.length:
        return f"the history has no undistilled position {event.upto}"
    upto = state.distilled_upto if event.problem else event.upto
    return count_usage(copy_with(state, distilled_upto=upto, turns_undistilled=0), event.usage)


def count_usage(state: State, usage: Usage) -> State:
    """Add the tokens of a side job, such as a summary or a subagent."""
    if (turn := state.turn) is not None:
        turn = copy_with(turn, usage=turn.usage + usage, tokens=turn.tokens + usage.total_tokens)
    return copy_with(
        state, turn=turn, tally=copy_with(state.tally, usage=state.tally.usage + usage)
    )


def reset(state: State) -> State:
    """Start afresh. What identifies past inputs and calls stays, so a late retry is known."""
    return State(
        seq=state.seq,
        at=state.at,
        epoch=state.epoch,
        user_id=state.user_id,
        config=state.config,
        agent=state.agent,
        history_mode=state.history_mode,
        metadata=state.metadata,
        imported_system=state.imported_system,
        tally=Tally(started_at=state.at),
        restarted_seq=state.seq,
        turns=state.turns,
        turns_before_history=len(state.turns),
        fates=state.fates,
        keys=state.keys,
        verdicts=state.verdicts,
        call_ids=state.call_ids,
    )


def restore(state: State, event: e.Imported) -> State | str:
    if not is_paired(event.messages):
        return "the calls and results of the messages do not pair up"
    if not (is_object(event.state) and is_object(event.metadata)):
        return "state and metadata must be JSON objects"
    roles = [message.role for message in event.messages]
    starts = (at for at, role in enumerate(roles) if role == "user" and roles[at - 1] != "user")
    call_ids = [call.id for message in event.messages for call in message.tool_calls]
    return copy_with(
        reset(state),
        inbox=state.inbox,
        timeline=Timeline().append(*event.messages),
        withdrawn=pset(at for at in event.withdrawn if 0 <= at < len(roles)),
        exchanges=EMPTY.extend(tuple(starts)),
        accepted=len(roles),
        signed_from=0 if event.same_prefix else len(roles),
        call_ids=state.call_ids.update(call_ids),
        imported_system=event.system,
        values=event.state,
        metadata=event.metadata,
        tally=Tally.restore(event.analytics, state.at),
    )
