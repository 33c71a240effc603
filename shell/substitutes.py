"""A copy of an agent, with other models, tools or functions in the place of its own.

Evals and the testing kit stand on this. The copy reaches to every transfer and subagent, which go
on running as they do in earnest.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from attrs import asdict, evolve

from turnfold.adapters.guards import Guard
from turnfold.adapters.models import Model
from turnfold.adapters.prices import Prices
from turnfold.adapters.tools import CheckedTool, RunContext, Tool, ToolContext
from turnfold.core.schema import Schema
from turnfold.core.values.config import Config, ToolSpec
from turnfold.core.values.messages import ToolCall, ToolResult

from .agent import Agent, built, from_built
from .engine.registry import BuiltAgent, Delegation

Function = Callable[..., Any]
RunCall = Callable[[ToolCall, ToolContext], Awaitable[Any]]


class Substitutes:
    """Says what takes the place of each part. Until a subclass says otherwise, the part stays."""

    def for_models(
        self, models: Sequence[Model], prices: Prices, output_schema: str | None
    ) -> Sequence[Model]:
        """Those of one agent, or of its summaries. A program is no model, and always stays."""
        return models

    def for_tool(self, tool: Tool, agent: Config) -> Tool:
        """A subagent stays one as long as its tool's spec says so."""
        return tool

    def for_function(self, function: Function) -> Function:
        """One of the user's that the loop asks: a guard, a rule, a check or the instructions."""
        return function

    def copy_of(self, agent: Agent, prices: Prices | None = None) -> Agent:
        """Its list of tools is fixed, so that none can appear later and escape `for_tool`."""
        return from_built(self._team(built(agent), prices))

    def tool_like(self, tool: Tool, run: RunCall, spec: ToolSpec, timeout: float | None) -> Tool:
        """One that checks its calls and asks for approval as `tool` does, but does `run`."""
        kind = _CheckedLikeness if isinstance(tool, CheckedTool) else _Likeness
        return kind(tool, run, spec, timeout, self.for_function)

    def _team(self, first: BuiltAgent, above: Prices | None) -> BuiltAgent:
        """An agent with its transfers, for whom its prices hold too."""
        prices = first.prices.over(above)
        copies: dict[BuiltAgent, BuiltAgent] = {}  # two transfers may lead to one agent

        def copy(agent: BuiltAgent) -> BuiltAgent:
            if agent not in copies:
                transfers = tuple(to if isinstance(to, str) else copy(to) for to in agent.transfers)
                alone = self._alone(agent, agent.prices.over(prices))
                copies[agent] = evolve(alone, transfers=transfers)
            return copies[agent]

        return copy(first)

    def _alone(self, agent: BuiltAgent, prices: Prices) -> BuiltAgent:
        config, models = agent.config, agent.models
        if agent.program is None:
            models = tuple(self.for_models(models, prices, config.output_schema))
        toolbox = agent.toolbox.refreshed().replacing(lambda tool: self.for_tool(tool, config))
        return evolve(
            agent,
            models=models,
            toolbox=toolbox,
            subagents={
                name: self._delegation(each, prices)
                for name, each in agent.subagents.items()
                if toolbox.tools[name].spec.subagent is not None
            },
            instructions=self._if_any(agent.instructions),
            validate_output=self._if_any(agent.validate_output),
            guards=tuple(map(self._guard, agent.guards)),
        )

    def _delegation(self, given: Delegation, prices: Prices) -> Delegation:
        summarizer = tuple(self.for_models(given.overrides.summarizer, prices, None))
        overrides = given.overrides._replace(summarizer=summarizer)
        return given._replace(agent=self._team(given.agent, prices), overrides=overrides)

    def _guard(self, guard: Guard) -> Guard:
        stages = asdict(guard, recurse=False)
        return Guard(**{stage: self._if_any(function) for stage, function in stages.items()})

    def _if_any(self, function: Function | None) -> Function | None:
        return None if function is None else self.for_function(function)


def argument_schema(agent: Agent) -> Schema | None:
    """What a substitute for its user must send, if it is a workflow that takes a value."""
    program = built(agent).program
    return program.schema if program else None


class _Likeness:
    def __init__(
        self,
        tool: Any,
        run: RunCall,
        spec: ToolSpec,
        timeout: float | None,
        for_function: Callable[[Function], Function],
    ) -> None:
        self._tool, self._run, self._for_function = tool, run, for_function
        self.spec, self.timeout = spec, timeout

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        verdict: bool | ToolResult = await self._for_function(self._tool.screen)(call)
        return verdict

    async def run(self, call: ToolCall, context: ToolContext) -> Any:
        return await self._run(call, context)


class _CheckedLikeness(_Likeness, CheckedTool):
    _tool: CheckedTool

    def check(self, call: ToolCall) -> str | ToolResult:
        return self._tool.check(call)

    def are_same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        return self._tool.are_same(one, other)

    async def needs_approval(self, call: ToolCall, context: RunContext) -> bool:
        return bool(await self._for_function(self._tool.needs_approval)(call, context))

    @property
    def enabled(self) -> Callable[[RunContext], object] | None:
        return self._tool.enabled and self._for_function(self._tool.enabled)
