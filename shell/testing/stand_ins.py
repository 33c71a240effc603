"""A copy of an agent whose models and tools wait to be told what to answer."""

import asyncio
import contextvars
from collections.abc import Callable, Collection, Coroutine
from typing import Any, NamedTuple, TypeVar

import attrs
from returns.result import Result

from turnfold.adapters.tools import Tool, ToolContext
from turnfold.core.values.config import ModelSpec
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.messages import ToolCall, ToolResult

from ..api.agent import Agent, built
from ..api.subagent import Subagent
from ..engine.registry import Registry
from ..sync.calls import block
from .processes import current_process

T = TypeVar("T")


class Question(NamedTuple):
    request: Request
    answer: "asyncio.Future[Result[Response, Fault]]"


class Job(NamedTuple):
    call: ToolCall
    outcome: ToolResult | Exception | None  # what the tool came to, if that is settled already
    answer: "asyncio.Future[ToolResult]"


class Stage:
    """`agent` is the copy. The calls that it makes gather here."""

    def __init__(self, agent: Agent, real_tools: Collection[str]) -> None:
        self.real_tools = frozenset(real_tools)
        self.questions: list[Question] = []
        self.jobs: list[Job] = []
        self.originals = Registry(built(agent))
        self._check_real_tools()
        self._outside = contextvars.copy_context()
        self.agent = self._copy(agent, set())

    def for_real(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the user's own code on a real event loop, while virtual time stands still."""
        return self._outside.copy().run(block, work, shared=False)

    def _copy(self, agent: Agent, copied: set[str]) -> Agent:
        copied.add(agent.name)
        transfers = [
            to if isinstance(to, str) else to.name if to.name in copied else self._copy(to, copied)
            for to in agent.transfers
        ]
        return attrs.evolve(
            agent,
            instructions=agent._config.instructions,  # with the persona and the list of skills
            persona=None,
            model=[_Model(self, model.spec) for model in built(agent).models],
            tools=[_Tool(self, tool) for tool in built(agent).toolbox.tools.values()],
            transfers=transfers,
        )

    def _check_real_tools(self) -> None:
        agents = self.originals.agents()
        tools = [tool for agent in agents for tool in agent.toolbox.tools.values()]
        if unknown := self.real_tools - {tool.spec.name for tool in tools}:
            raise ValueError(f"real_tools names {min(unknown)!r}, and the agent has no such tool")
        for tool in tools:
            if isinstance(tool, Subagent) and tool.spec.name in self.real_tools:
                raise ValueError(f"{tool.spec.name!r} cannot be real: it would call a real model")


class _Model:
    def __init__(self, stage: Stage, spec: ModelSpec) -> None:
        self._stage, self.spec = stage, spec

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        current_process.get().check_alive()
        question = Question(request, asyncio.get_running_loop().create_future())
        self._stage.questions.append(question)
        return await question.answer


class _Tool:
    timeout = None  # the machine chooses when a call is lost

    def __init__(self, stage: Stage, original: Tool) -> None:
        self._stage, self._original, self.spec = stage, original, original.spec

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        current_process.get().check_alive()
        return self._stage.for_real(self._original.screen(call))

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        """The effect happens at once and the result comes later, so a crash can fall between."""
        current_process.get().check_alive()
        outcome: ToolResult | Exception | None = None
        if self.spec.name in self._stage.real_tools:
            work = asyncio.wait_for(self._original.run(call, context), self._original.timeout)
            try:
                outcome = self._stage.for_real(work)
            except Exception as error:
                outcome = error
        job = Job(call, outcome, asyncio.get_running_loop().create_future())
        self._stage.jobs.append(job)
        return await job.answer
