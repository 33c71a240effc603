"""All that the work on one conversation needs."""

from typing import Any

from attrs import Factory, evolve, frozen

from turnfold.adapters.models import Model
from turnfold.adapters.tools import Tool, ToolContext
from turnfold.core.machine.state import Call, State

from ..api.agent import Agent
from . import tracing
from .audience import Audience
from .journal import Journal
from .roster import Roster


@frozen
class Setting:
    journal: Journal[State]
    roster: Roster
    audience: Audience
    deps: Any = None
    on_behalf_of: ToolContext | None = None  # a subagent's tools see its parent's conversation
    spans: tracing.Spans = Factory(lambda self: tracing.new_spans(self.journal.id), takes_self=True)

    def agent(self, state: State) -> Agent:
        """The agent whose config is in force. The driver has seen that the roster has it."""
        return self.roster.agents[state.config.name]

    def model(self, state: State, index: int) -> Model:
        return self.spans.model(self.agent(state)._models[index], state)

    def tool(self, state: State, name: str) -> Tool:
        return self.spans.tool(self.agent(state)._toolbox.tools[name], state)

    def tool_context(self, state: State, call: Call) -> ToolContext:
        if self.on_behalf_of is not None:
            return evolve(self.on_behalf_of, call_id=call.request.id, idempotency_key=call.key)
        return ToolContext(
            call_id=call.request.id,
            idempotency_key=call.key,
            conversation_id=self.journal.id,
            user_id=state.user_id,
            deps=self.deps,
            state_json=state.values,
            store=self.journal.store,
        )
