"""A copy of an agent whose models and tools wait to be told what to answer.

Its subagents are copied too, and run as children in the log, as they do in earnest.
"""

import asyncio
import contextvars
import copy
from collections.abc import Callable, Collection, Coroutine, Iterable
from typing import Any, NamedTuple, TypeVar

from attrs import asdict, evolve
from returns.result import Result

from turnfold.adapters.guards import Guard
from turnfold.adapters.models import Model
from turnfold.adapters.threads import call_user
from turnfold.adapters.tools import CheckedTool, Deferred, RunContext, Tool, ToolContext
from turnfold.adapters.tools.shapes import shape_of
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import ToolCall, ToolResult

from ..agent import Agent, Subagent, built
from ..bridge import block
from ..engine.registry import BuiltAgent, Delegation, Registry
from ..program_values import return_type_of
from .processes import current_process

T = TypeVar("T")


class ModelCall(NamedTuple):
    request: Request
    output_schema: str | None  # of the agent that asks
    answer: "asyncio.Future[Result[Response, Fault]]"


class ToolRun(NamedTuple):
    call: ToolCall
    outcome: ToolResult | Deferred | Exception | None  # if that is settled already
    answer: "asyncio.Future[ToolResult | Deferred]"


class StandIns:
    """`agent` is the copy. The calls that it makes gather here."""

    def __init__(self, agent: Agent, real_tools: Collection[str]) -> None:
        self.real_tools = frozenset(real_tools)
        self.model_calls: list[ModelCall] = []
        self.runs: list[ToolRun] = []
        self.originals = Registry(built(agent))
        self._check_real_tools()
        # By name, of the tools that programs call and that say what they return.
        self.result_schemas = {
            name: dump(shape_of(annotation).schema)
            for each in self.originals.agents()
            for name, tool in (each.toolbox.tools.items() if each.program else ())
            if (annotation := return_type_of(tool)) is not Any
        }
        self._outside = contextvars.copy_context()
        self._copies: dict[BuiltAgent, BuiltAgent] = {}
        self.agent = copy.copy(agent)
        vars(self.agent)["_built"] = self._copy(built(agent))

    def for_real(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the user's own code on a real event loop, while virtual time stands still."""
        return self._outside.copy().run(block, work, shared=False)

    def _copy(self, agent: BuiltAgent) -> BuiltAgent:
        if agent not in self._copies:
            tools = agent.toolbox.tools.values()
            self._copies[agent] = evolve(
                agent,
                limits=evolve(agent.limits, instructions=agent.config.instructions),  # with skills
                models=self._models(agent.models, agent.config.output_schema),
                toolbox=Toolbox([_stand_in(self, tool) for tool in tools]),
                transfers=tuple(
                    to if isinstance(to, str) else self._copy(to) for to in agent.transfers
                ),
                subagents={name: self._delegation(it) for name, it in agent.subagents.items()},
                instructions=self.outside(agent.instructions),
                validate_output=self.outside(agent.validate_output),
                guards=tuple(map(self._guard, agent.guards)),
            )
        return self._copies[agent]

    def _delegation(self, given: Delegation) -> Delegation:
        overrides = given.overrides._replace(
            summarizer=self._models(given.overrides.summarizer, None)
        )
        return given._replace(agent=self._copy(given.agent), overrides=overrides)

    def _models(self, models: Iterable[Model], output_schema: str | None) -> tuple[Model, ...]:
        return tuple(_Model(self, model.spec, output_schema) for model in models)

    def _guard(self, guard: Guard) -> Guard:
        return Guard(
            **{name: self.outside(it) for name, it in asdict(guard, recurse=False).items()}
        )

    def outside(self, function: Callable[..., object] | None) -> Any:
        """The user's function, made to run `for_real`."""

        async def run(*arguments: object) -> object:
            assert function is not None
            return self.for_real(call_user(function, *arguments))

        return function and run

    def _check_real_tools(self) -> None:
        agents = self.originals.agents()
        tools = [tool for agent in agents for tool in agent.toolbox.tools.values()]
        if unknown := self.real_tools - {tool.spec.name for tool in tools}:
            raise ValueError(f"real_tools names {min(unknown)!r}, and the agent has no such tool")
        for tool in tools:
            if isinstance(tool, Subagent) and tool.spec.name in self.real_tools:
                raise ValueError(f"{tool.spec.name!r} cannot be real: it would call a real model")


class _Model:
    def __init__(self, stand_ins: StandIns, spec: ModelSpec, output_schema: str | None) -> None:
        self._stand_ins, self.spec, self._output_schema = stand_ins, spec, output_schema

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        current_process.get().check_alive()
        model_call = ModelCall(
            request, self._output_schema, asyncio.get_running_loop().create_future()
        )
        self._stand_ins.model_calls.append(model_call)
        return await model_call.answer


class _Tool:
    timeout: float | None = None  # the machine chooses when a call is lost

    def __init__(self, stand_ins: StandIns, original: Tool) -> None:
        self._stand_ins, self._original, self.spec = stand_ins, original, original.spec

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        current_process.get().check_alive()
        return self._stand_ins.for_real(self._original.screen(call))

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult | Deferred:
        """The effect happens at once and the result comes later, so a crash can fall between."""
        current_process.get().check_alive()
        outcome: ToolResult | Deferred | Exception | None = None
        if self.spec.name in self._stand_ins.real_tools:
            work = asyncio.wait_for(self._original.run(call, context), self._original.timeout)
            try:
                outcome = self._stand_ins.for_real(work)
            except Exception as error:
                outcome = error
        run = ToolRun(call, outcome, asyncio.get_running_loop().create_future())
        self._stand_ins.runs.append(run)
        return await run.answer


class _CheckedTool(_Tool, CheckedTool):
    def __init__(self, stand_ins: StandIns, original: Tool, checked: CheckedTool) -> None:
        super().__init__(stand_ins, original)
        self._checked = checked

    def check(self, call: ToolCall) -> str | ToolResult:
        return self._checked.check(call)

    def are_same(self, one: dict[str, Any], other: dict[str, Any]) -> bool:
        return self._checked.are_same(one, other)

    async def needs_approval(self, call: ToolCall, context: RunContext) -> bool:
        current_process.get().check_alive()
        return self._stand_ins.for_real(self._checked.needs_approval(call, context))

    @property
    def enabled(self) -> Any:
        return self._stand_ins.outside(self._checked.enabled)


def _stand_in(stand_ins: StandIns, tool: Tool) -> _Tool:
    if isinstance(tool, CheckedTool):
        return _CheckedTool(stand_ins, tool, tool)
    return _Tool(stand_ins, tool)
