"""An agent as a tool of another."""

from turnfold.adapters.tools import OutcomeUnknown, ToolContext
from turnfold.core.context import prompts
from turnfold.core.machine.policy.subagents import result_of
from turnfold.core.values import results
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall, ToolResult, said

from ..engine.one_turn import run_turn
from ..engine.registry import Delegation

_TASK = {"type": "string", "description": "What to do, with all that is needed to do it."}
_SCHEMA = dump({"type": "object", "properties": {"task": _TASK}, "required": ["task"]})


class Subagent:
    """The engine runs its `delegation` as a child, in the parent's log."""

    def __init__(
        self,
        delegation: Delegation,
        *,
        name: str | None,
        description: str,
        timeout: float | None,
        needs_approval: bool,
        background: bool,
    ) -> None:
        agent = delegation.agent.limits.name
        self.delegation, self.timeout = delegation, timeout
        self.spec = ToolSpec(
            name or prompts.tool_name(agent),
            description or f"Give a task to {agent}.",
            _SCHEMA,
            guarded=needs_approval,
            background=background,
        )

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        return self.spec.guarded if prompts.task_of(call) else results.error(call, prompts.NO_TASK)

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        """For a tool of the user's own that wraps this one. Its turn then has a log of its own."""
        if (task := prompts.task_of(call)) is None:
            return results.error(call, prompts.NO_TASK)
        agent, options = self.delegation.agent, self.delegation.options._replace(has_one_turn=True)
        state, _ = await run_turn(
            agent, [said("user", task)], on_behalf_of=context, options=options
        )
        if state.last_turn is None:
            return results.blocked(call, "a guard refused the task")
        finished = result_of(call, state.last_turn)
        if finished.outcome == "unknown":
            raise OutcomeUnknown(f"{agent.limits.name} failed part of the way")
        return finished.result
