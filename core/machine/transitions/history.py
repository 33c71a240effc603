"""The transitions that change the history, who answers, and what else the model is told."""

from collections.abc import Iterable, Sequence
from functools import partial

from attrs import evolve

from ...context.history import History, Prefix, Unguarded, shortened, still_read
from ...context.pairing import is_paired, uncertain_calls
from ...values import events as e
from ...values import owners
from ...values.config import Config
from ...values.exchange import Bill, Usage
from ...values.frozen import EMPTY, NO_VALUES, JsonObject, copy_with
from ...values.jsontext import is_object, parse
from ...values.messages import Message, Transfer, checked_json, from_tool
from ..state import Call, Credits, Jobs, State, Totals, Turn, Uncertain
from . import Impossible, runs
from .calls import with_each
from .inputs import drop_work, is_unsigned, with_uncertain, without_jobs
from .turns import add_to_bill

_WITHDRAWN_RESULT = "The call was answered, but the provider would not take its result."


def note(state: State, **changes: object) -> State:
    return copy_with(state, jobs=copy_with(state.jobs, **changes))


def withdraw(state: State, event: e.Withdrawn) -> State | Impossible:
    length = state.history.length
    stop = length if event.stop is None else event.stop
    if not 0 <= event.start < stop <= length:
        return Impossible(f"the history has no position {event.start}")
    history = _without(state.history, event.positions(length))
    history = copy_with(history, accepted=stop, has_withdrawn=True)
    return copy_with(state, history=history.edited(state.seq))


def _without(history: History, positions: Iterable[int]) -> History:
    withdrawn = set(positions)
    sent = history.sent(min(withdrawn, default=history.length), history.length)
    gone = {at: _in_place_of(it) for at, it in sent if at in withdrawn and it.role != "tool_call"}
    history = history.substitute(gone)
    return copy_with(history, withdrawn=tuple(sorted(withdrawn.union(history.withdrawn))))


def _in_place_of(withdrawn: Message) -> Message | None:
    """Calls and results stay, so that the model knows what has already been done."""
    if result := withdrawn.tool_result:
        return from_tool(evolve(result, content=_WITHDRAWN_RESULT, attachments=()))
    return None


def shorten_results(state: State, turn: Turn, event: e.ResultsShortened) -> State:
    shorter = shortened(state.history, event)
    return copy_with(
        state,
        history=state.history.substitute(shorter).edited(state.seq),
        setup=copy_with(state.setup, has_shortened_results=True),
        turn=copy_with(turn, step=copy_with(turn.step, fault=None)) if _overflowed(turn) else turn,
    )


def _overflowed(turn: Turn) -> bool:
    return turn.step.fault is not None and turn.step.fault.nature == "overflow"


def can_cut_at(state: State, position: int) -> bool:
    """Whether a summary may cover the history before `position`."""
    history = state.history
    if not history.evicted < position <= history.length:
        return False
    before, *after = history.between(position - 1, position + 1)
    if any(each.role == "tool_result" for each in after):
        return False
    if state.turn is None or position <= state.turn.start:
        return True
    return before.role == "tool_result" and bool(after)  # between two steps of the running turn


def note_summary(state: State, event: e.Summarized | e.SummaryFailed) -> State | Impossible:
    problem = event.problem if isinstance(event, e.SummaryFailed) else None
    if isinstance(event, e.Summarized):
        if not event.text.strip() or not can_cut_at(state, event.upto):
            return Impossible(f"the summary is empty, or the history cannot be cut at {event.upto}")
        history = state.history.evict(event.upto, event.text, _pinned(state, event.upto))
        history = copy_with(history, readable=still_read(state.history, event.upto))
        state = copy_with(state, history=history.edited(state.seq))
    if (turn := state.turn) is not None:
        overflowed, failed_at = _overflowed(turn), turn.steps if problem else None
        fault = None if overflowed and problem is None else turn.step.fault
        turn = copy_with(
            turn,
            step=copy_with(turn.step, overflow_handled=overflowed, fault=fault),
            counters=copy_with(turn.counters, summary_tried=True, summary_failed_at=failed_at),
        )
    state = note(copy_with(state, turn=turn), compact_upto=0, summary_problem=problem)
    return _end_job(state, e.SUMMARY, event.usage)


def _pinned(state: State, upto: int) -> tuple[Message, ...]:
    """What the running turn was asked before `upto`. It is kept word for word."""
    turn, history = state.turn, state.history
    if turn is None:
        return ()
    sent = (message for _, message in history.sent(turn.start, upto))
    asked = (message for message in sent if message.role == "user" and message.source != "loop")
    return (*(history.pinned if turn.start < history.evicted else ()), *asked)


def note_distilled(state: State, event: e.Distilled) -> State | Impossible:
    done = state.jobs.distilled_upto
    if not done <= event.upto <= state.history.length:
        return Impossible(f"the history has no undistilled position {event.upto}")
    state = note(state, distilled_upto=done if event.problem else event.upto, turns_undistilled=0)
    return _end_job(state, e.DISTILLER, event.usage)


def _end_job(state: State, child: str, usage: Usage) -> State:
    """A child's tokens were counted as it went. Those of a job done outside the log were not."""
    return without_jobs(state if state.child(child) else add_to_bill(state, usage))


def rewind(state: State, event: e.Rewound) -> State | Impossible:
    old, start, stop = state.history, event.summarized, event.position
    if state.has_open_work:
        return Impossible("there is open work")
    kept = (*event.restored, *old.between(old.evicted, stop))
    if not (
        0 <= start <= old.evicted and start + len(kept) == stop < old.length and is_paired(kept)
    ):
        return Impossible(f"the history cannot be cut at {stop}")
    if not is_object(event.state):
        return Impossible("the state must be a JSON object")
    # Those whose answer has gone are refused until the agent has answered anew.
    uncertain = (
        it
        if it.answered_seq < event.since and it.call not in event.uncertain
        else Uncertain(it.call)
        for it in state.uncertain
        if it.call.id not in event.settled
    )
    state = note(
        without_jobs(state), compact_upto=0, distilled_upto=min(state.jobs.distilled_upto, stop)
    )
    return copy_with(
        change(
            state, values=JsonObject.of(parse(event.state)), agent=event.agent or state.setup.agent
        ),
        history=_cut_back(old, kept, event).edited(state.seq),
        last_turn=None,
        totals=state.totals.plus(state.last_turn),
        uncertain=with_uncertain(tuple(uncertain), event.uncertain),
        signals=(),
        credits=Credits(event.credits),
        notice=event.notice,
        is_rewound=True,
    )


def _cut_back(old: History, kept: Sequence[Message], event: e.Rewound) -> History:
    start, stop = event.summarized, event.position
    archive = old.archive[: max(start - old.first_held, 0)]
    history = History(event.summary, archive=archive, evicted=start, length=start).append(*kept)
    history = _without(history, (at for at in event.withdrawn if 0 <= at < stop))
    history = history.substitute({at: it for at, it in old.substitutes.items() if at < stop})
    if start == old.evicted:  # the summary is the same
        history = copy_with(history, pinned=old.pinned, readable=old.readable).substitute({})
    return copy_with(
        history,
        turn_starts=EMPTY.extend(
            (
                *(start + at for at in _turn_starts(event.restored) if at or not start),
                *(at for at in old.turn_starts if at < stop),
            )
        ),
        unguarded=tuple(it for it in old.unguarded if it.stop <= stop),
        accepted=min(old.accepted, stop),
        protected=tuple(at for at in old.protected if at < stop),
    )


def _turn_starts(messages: Sequence[Message]) -> list[int]:
    roles = [message.role for message in messages]
    return [at for at, role in enumerate(roles) if role == "user" and roles[at - 1] != "user"]


def reset(state: State) -> State:
    """Start afresh. The ledger stays, so that a late retry is known, and so do uncertain calls."""
    return State(
        seq=state.seq,
        at=state.at,
        epoch=state.epoch,
        token=state.token,
        uncertain=drop_work(state).uncertain,
        setup=copy_with(
            state.setup,
            values=NO_VALUES,
            found_tools=(),
            has_shortened_results=False,
            restarted_seq=state.seq,
        ),
        turns_begun=state.turns_begun,
        jobs=Jobs(window_tokens=state.jobs.window_tokens),
        totals=Totals(started_at=state.at),
        ledger=state.ledger,
        snapshot_seq=state.snapshot_seq,
    )


def restore(state: State, event: e.Imported) -> State | Impossible:
    if not is_paired(event.messages):
        return Impossible("the calls and results of the messages do not pair up")
    if not (is_object(event.state) and is_object(event.metadata)):
        return Impossible("state and metadata must be JSON objects")
    if state.background:
        return Impossible("calls are open in the background")
    roles, counts = [message.role for message in event.messages], event.analytics
    withdrawn = (at for at in event.withdrawn if 0 <= at < len(roles))
    fresh = reset(state)
    # With the same prefix, it opens a log for one turn, and whoever did that has seen to both.
    is_unguarded = bool(roles) and is_unsigned(event.guarded) and not event.same_prefix
    return copy_with(
        fresh,
        inbox=state.inbox,
        timers=state.timers,
        uncertain=fresh.uncertain if event.same_prefix else _uncertain_with(fresh, event.messages),
        history=copy_with(
            _without(History().append(*event.messages), withdrawn),
            turn_starts=EMPTY.extend(tuple(_turn_starts(event.messages))),
            accepted=len(roles),
            unguarded=(Unguarded(state.seq, 0, len(roles)),) if is_unguarded else (),
            prefix=Prefix(signed_from=0 if event.same_prefix else len(roles)),
        ),
        setup=copy_with(
            fresh.setup,
            imported_system=event.system,
            values=JsonObject.of(parse(event.state)),
            metadata=JsonObject.of(parse(event.metadata)),
        ),
        totals=Totals(
            state.at - counts.duration_ms,
            counts.user_message_count,
            counts.assistant_message_count,
            counts.tool_call_count,
            counts.turn_count,
            counts.avg_response_time_ms * counts.turn_count,
            Bill(counts.usage, counts.cost),
        ),
    )


def _uncertain_with(state: State, imported: Sequence[Message]) -> tuple[Uncertain, ...]:
    answered_seq = state.seq if imported and imported[-1].role == "assistant" else 0
    new = {call.id: Uncertain(call, answered_seq) for call in uncertain_calls(imported)}
    return (*(each for each in state.uncertain if each.call.id not in new), *new.values())


# Who answers, and what the model is told besides the history.


def open_conversation(state: State, event: e.Opened) -> State:
    opened = change(state, user_id=event.user_id, owner=event.owner)
    return copy_with(opened, totals=Totals(started_at=state.at))


def change(state: State, **changes: object) -> State:
    return copy_with(state, setup=copy_with(state.setup, **changes))


def edit(state: State, **changes: object) -> State:
    """A change to what is sent before the history."""
    return copy_with(change(state, **changes), history=state.history.edited(state.seq))


def configure(state: State, event: e.Configured) -> State | Impossible:
    config = event.config
    if not config.models:
        return Impossible("an agent needs a model")
    if state.acting_agent not in (None, config.name):
        return Impossible(f"the active agent is {state.acting_agent!r}")
    old, agent = state.config, state.setup.agent
    if old.models != config.models:
        state = copy_with(state, jobs=copy_with(state.jobs, window_tokens=None))
        if turn := state.turn:
            step = copy_with(turn.step, model=0, fault=None, failures=0)
            state = copy_with(state, turn=copy_with(turn, step=step))
    if agent is not None and _prefix(old) != _prefix(config):
        state = copy_with(
            state, history=copy_with(state.history.edited(state.seq), has_been_accepted=False)
        )
    owner = state.owner or event.owner or owners.presumed_identity(config.name)
    known = () if config.name == owners.name_of(owner) else state.setup.team
    configured = change(
        with_each(state, partial(_under, old, config)),
        config=config,
        agent=agent or config.name,
        owner=owner,
        team=tuple(dict.fromkeys((*known, *config.team))),
    )
    return runs.fitted(configured, event.id)


def _prefix(config: Config) -> object:
    tools = [(tool.name, tool.description, tool.schema, tool.searchable) for tool in config.tools]
    output = config.output_schema, config.native_output
    return config.instructions, tools, output, config.share_state, config.models


def _under(before: Config, config: Config, call: Call) -> Call:
    """An approval is of the arguments that were shown, which a changed tool may read otherwise."""
    background, approval = call.background, call.approval
    old, new = call.tool_in(before), config.tool(call.request.name)
    if new is None or (background and background.agent != config.name):
        return call
    if background:
        call = copy_with(call, background=copy_with(background, tool=new, guards=config.guards))
    if "call" in config.guards and "call" not in before.guards:
        call = copy_with(call, screened_in=-1)
    if approval and checked_json(call.request) and (old is None or old.schema != new.schema):
        call = copy_with(call, approval=copy_with(approval, needs_recheck=True))
    return call


def prepare(state: State, turn: Turn, event: e.Prepared) -> State:
    instructions = state.setup.instructions if event.instructions is None else event.instructions
    state = edit(state, instructions=instructions, disabled_tools=event.disabled)
    return copy_with(state, turn=copy_with(turn, step=copy_with(turn.step, is_prepared=True)))


def transfer(state: State, event: e.Transferred) -> State | Impossible:
    agent, active = event.agent, state.setup.agent
    if active is None or (active == agent and event.owner is None):
        return Impossible("a transfer goes from the active agent to another")
    if (event.owner or agent not in state.setup.team) and state.owner != owners.NO_WORKER:
        state = change(state, owner=event.owner or owners.presumed_identity(agent), team=(agent,))
    if active == agent:  # another of the same name
        return state
    note, history = Message("transfer", (Transfer(active, agent),)), state.history
    if (turn := state.turn) is not None:
        if turn.calls:
            return change(copy_with(state, history=history.hold(note)), agent=agent)
        step = copy_with(turn.step, is_prepared=False)
        state = copy_with(state, turn=copy_with(turn, step=step))
    return edit(copy_with(state, history=history.append(note)), agent=agent)


def set_value(state: State, event: e.ValueSet) -> State | Impossible:
    setup = state.setup
    try:
        if event.scope == "metadata":
            return change(state, metadata=setup.metadata.set(event.key, event.json))
        values = setup.values.set(event.key, event.json)
    except ValueError as error:
        return Impossible(str(error))
    is_seen = setup.config.share_state and values is not setup.values
    return (edit if is_seen else change)(state, values=values)
