"""A copy of an agent whose models and tools wait to be told what to answer."""

import asyncio
import contextvars
from collections.abc import Callable, Collection, Coroutine, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from returns.result import Result

from turnfold import Agent, Deferred, Delta, ToolCall, ToolContext, ToolResult
from turnfold.adapters.models import Model
from turnfold.adapters.prices import Prices
from turnfold.adapters.threads import call_user
from turnfold.adapters.tools import Tool
from turnfold.adapters.tools.shapes import shape_of
from turnfold.core import Config, Fault, ModelSpec, Request, Response
from turnfold.core.values.jsontext import dump

from ..bridge import block
from ..program_values import return_type_of
from ..substitutes import Function, Substitutes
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


class StandIns(Substitutes):
    """`agent` is the copy. The calls that it makes gather here."""

    def __init__(self, agent: Agent, real_tools: Collection[str]) -> None:
        self.real_tools = frozenset(real_tools)
        self.model_calls: list[ModelCall] = []
        self.runs: list[ToolRun] = []
        # By name, of the tools that programs call and that say what they return.
        self.result_schemas: dict[str, str] = {}
        self._outside = contextvars.copy_context()
        self._not_found = set(real_tools)
        self.agent = self.copy_of(agent)
        if unknown := self._not_found:
            raise ValueError(f"real_tools names {min(unknown)!r}, and the agent has no such tool")

    def for_real(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the user's own code on a real event loop, while virtual time stands still."""
        return self._outside.copy().run(block, work, shared=False)

    def for_models(
        self, models: Sequence[Model], prices: Prices, output_schema: str | None
    ) -> Sequence[Model]:
        return [_Model(self, model.spec, output_schema) for model in models]

    def for_tool(self, tool: Tool, agent: Config) -> Tool:
        """It has no timeout, as the machine chooses when a call is lost."""
        self._not_found.discard(name := tool.spec.name)
        if tool.spec.subagent is not None and name in self.real_tools:
            raise ValueError(f"{name!r} cannot be real: it would call a real model")
        if agent.program and (annotation := return_type_of(tool)) is not Any:
            self.result_schemas[name] = dump(shape_of(annotation).schema)
        return self.tool_like(tool, partial(self._run, tool), tool.spec, timeout=None)

    def for_function(self, function: Function) -> Function:
        async def run(*arguments: object) -> object:
            current_process.get().check_alive()
            return self.for_real(call_user(function, *arguments))

        return run

    async def _run(self, tool: Tool, call: ToolCall, context: ToolContext) -> ToolResult | Deferred:
        """The effect happens at once and the result comes later, so a crash can fall between."""
        current_process.get().check_alive()
        outcome: ToolResult | Deferred | Exception | None = None
        if tool.spec.name in self.real_tools:
            try:
                outcome = self.for_real(asyncio.wait_for(tool.run(call, context), tool.timeout))
            except Exception as error:
                outcome = error
        self.runs.append(run := ToolRun(call, outcome, asyncio.get_running_loop().create_future()))
        return await run.answer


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
