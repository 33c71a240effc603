"""Who answers, and what the model is told besides the history."""

from turnfold.core.values import events as e
from turnfold.core.values.config import Config
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import Message, Transfer, checked_json

from ..state import State, Totals, Turn
from . import Impossible
from .calls import put


def open_conversation(state: State, event: e.Opened) -> State:
    return copy_with(change(state, user_id=event.user_id), totals=Totals(started_at=state.at))


def change(state: State, **changes: object) -> State:
    return copy_with(state, setup=copy_with(state.setup, **changes))


def edit(state: State, **changes: object) -> State:
    """A change to what is sent before the history."""
    return copy_with(change(state, **changes), history=state.history.edited(state.seq))


def configure(state: State, config: Config) -> State | Impossible:
    if not config.models:
        return Impossible("an agent needs a model")
    if state.acting_agent not in (None, config.name):
        return Impossible(f"the active agent is {state.acting_agent!r}")
    old, agent = state.config, state.setup.agent
    if old.models != config.models:
        state = copy_with(state, upkeep=copy_with(state.upkeep, window_tokens=None))
        if turn := state.turn:
            step = copy_with(turn.step, model=0, fault=None, failures=0)
            state = copy_with(state, turn=copy_with(turn, step=step))
    apply = edit if agent is not None and _prefix(old) != _prefix(config) else change
    return apply(_follow_tools(state, config), config=config, agent=agent or config.name)


def _prefix(config: Config) -> object:
    tools = [(tool.name, tool.description, tool.schema, tool.searchable) for tool in config.tools]
    output = config.output_schema, config.native_output
    return config.instructions, tools, output, config.share_state, config.models


def _follow_tools(state: State, config: Config) -> State:
    """An approval is of the arguments that were shown, which a changed tool may read otherwise."""
    for call in list(state.own_calls()):
        background, approval = call.background, call.approval
        old, new = state.tool_of(call), config.tool(call.request.name)
        if new is None or (background and background.agent != config.name):
            continue
        if background:
            call = copy_with(call, background=copy_with(background, tool=new, guards=config.guards))
        has_changed = checked_json(call.request) and (old is None or old.schema != new.schema)
        if approval and (has_changed or ("call" in config.guards and not call.is_guarded)):
            call = copy_with(call, approval=copy_with(approval, needs_recheck=True))
        state = put(state, call)
    return state


def prepare(state: State, turn: Turn, event: e.Prepared) -> State:
    instructions = state.setup.instructions if event.instructions is None else event.instructions
    state = edit(state, instructions=instructions, disabled_tools=event.disabled)
    return copy_with(state, turn=copy_with(turn, step=copy_with(turn.step, is_prepared=True)))


def transfer(state: State, agent: str) -> State | Impossible:
    if state.setup.agent is None or state.setup.agent == agent:
        return Impossible("a transfer goes from the active agent to another")
    note, history = Message("transfer", (Transfer(state.setup.agent, agent),)), state.history
    if (turn := state.turn) is not None:
        if turn.calls:
            history = copy_with(history, held=(*history.held, note))
            return change(copy_with(state, history=history), agent=agent)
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
