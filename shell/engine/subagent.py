"""An agent as a tool of another."""

import attrs

from turnfold.adapters.stores.memory import memory_of
from turnfold.adapters.tools import OutcomeUnknown, ToolContext
from turnfold.core.context import prompts as briefs
from turnfold.core.machine.state import State
from turnfold.core.values import results
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.exchange import Delta
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall, ToolResult, said
from turnfold.core.values.problem import Problem
from turnfold.core.views.progress import Progress, progress_of

from ..api.agent import Agent
from ..sync.event_loops import on_loop
from .audience import Audience
from .journal import Change
from .oneshot import run_turn
from .toolruns import Run, current_run

_TASK = {"type": "string", "description": "What to do, with all that is needed to do it."}
_SCHEMA = dump({"type": "object", "properties": {"task": _TASK}, "required": ["task"]})


class Subagent:
    def __init__(
        self, agent: Agent, name: str | None, description: str | None, timeout: float
    ) -> None:
        purpose = description or agent.description or f"Give a task to {agent.name}."
        self.spec = ToolSpec(name or briefs.tool_name(agent.name), purpose, _SCHEMA)
        self.timeout = timeout
        self._agent = agent

    async def screen(self, call: ToolCall) -> bool:
        return False

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        task = call.arguments.get("task")
        if not isinstance(task, str) or not task.strip():
            return results.error(call, "Invalid arguments: give `task`, as text.")
        parent = current_run.get()
        facts: list[str] = []
        if memory := memory_of(parent.setting.journal.store):
            scope, user_id = context.conversation_id, context.user_id
            found = await memory.recall(task, conversation_id=scope, user_id=user_id)
            facts = [fact.text for fact in found]
        brief = parent.state.timeline.get_subagent_context(task, self._agent.instructions, facts)
        state, outcome = await run_turn(
            self._agent,
            [said("user", briefs.subagent_prompt(brief))],
            audience=_Relay(parent, self._agent.name),
            on_behalf_of=context,
        )
        if isinstance(outcome, Problem):
            if state.tally.tool_calls:  # asking it again could repeat what it has already done
                raise OutcomeUnknown(f"{self._agent.name} failed part of the way ({outcome})")
            return results.error(call, f"{self._agent.name} failed ({outcome})")
        if state.turns[-1].uncertain:
            raise OutcomeUnknown(f"{self._agent.name} lost track of a call ({outcome.content})")
        return ToolResult(call.id, outcome.content)


class _Relay(Audience):
    """Shows a subagent's progress on its parent's, and counts its tokens there."""

    def __init__(self, parent: Run, name: str) -> None:
        super().__init__()
        self._parent, self._name = parent, name

    def on_commit(self, changes: list[Change[State]]) -> None:
        for before, event, after in changes:
            self._parent.usage = after.tally.usage
            if progress := progress_of(before, event, after):
                self.on_live(progress, after)

    def on_live(self, item: Progress | Delta, state: State) -> None:
        if isinstance(item, Progress):
            # The parent's turn is neither complete nor failed when the subagent's is.
            kind = "info" if item.type in ("complete", "error") else item.type
            metadata = {"subagent": self._name, **item.metadata}
            self.tell(self._relay, attrs.evolve(item, type=kind, metadata=metadata))

    async def _relay(self, progress: Progress) -> None:
        async def show() -> None:
            audience = self._parent.setting.audience
            audience.on_live(progress, self._parent.state)
            await audience.flush()

        await on_loop(self._parent.loop, show())
