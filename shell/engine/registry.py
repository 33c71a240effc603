"""Agents as the engine uses them, and which of them answers where."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import evolve, field, frozen

from turnfold.adapters.guards import Guard, stages_of
from turnfold.adapters.models import Model
from turnfold.adapters.prices import Prices
from turnfold.adapters.tools import CheckedTool, RunContext, as_checked
from turnfold.adapters.tools.function_tool import ClientTool
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core.context import prompts
from turnfold.core.machine.state import Call, State
from turnfold.core.machine.tree import Path
from turnfold.core.values import results
from turnfold.core.values.config import CompactionSpec, Config, SubagentSpec, ToolSpec
from turnfold.core.values.events import SUMMARY, Guarded, served_call, signature
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import Tools

from .clock import current_clock
from .execution import Program

if TYPE_CHECKING:
    from turnfold.adapters.tools.output import OutputType


class Overrides(NamedTuple):
    """What a conversation, or a parent, sets for every agent that answers in it."""

    max_turns: int | None = None
    compaction: CompactionSpec | None = None
    summarizer: tuple[Model, ...] = ()  # or else the agent's own models
    distills: bool = False
    has_one_turn: bool = False
    guards: tuple[Guard, ...] = ()
    prices: Prices | None = None
    # For how long a turn waits out a provider's outage. None leaves that to `serving`'s rule.
    retry_for_ms: int | None = 0


NO_OVERRIDES = Overrides()


class Delegation(NamedTuple):
    """A tool that is an agent."""

    agent: "BuiltAgent"
    spec: SubagentSpec
    history: int  # how many of its parent's latest messages it is shown
    overrides: Overrides

    def task_in(self, call: ToolCall) -> str | ToolResult:
        """What the call asks of it, or else the result that says what is wrong with that."""
        if self.agent.program is None:
            return prompts.task_of(call) or results.error(call, prompts.NO_TASK)
        task = self.agent.program.argument_in(call)
        return (
            task
            if isinstance(task, str)
            else results.error(call, f"Invalid arguments: {task.message}.")
        )


@frozen(eq=False, kw_only=True, slots=False)
class BuiltAgent:
    limits: Config  # its config, less all that follows from the fields below
    models: tuple[Model, ...]
    program: Program | None = None  # its one model, if that is a program
    identity: str = ""  # what it is known by, as the owner of logs
    portrait: str = ""  # tells a person which agent that is, if it has no name
    toolbox: Toolbox = field(factory=lambda: Toolbox(()))
    transfers: tuple["BuiltAgent | str", ...] = ()
    transfer_tools: tuple[ToolSpec, ...] = ()
    subagents: Mapping[str, Delegation] = field(factory=dict)  # by the name of the tool
    instructions: Callable[[RunContext], object] | None = None
    output: "OutputType[Any] | None" = None
    validate_output: Callable[[Any, RunContext], object] | None = None
    guards: tuple[Guard, ...] = ()
    prices: Prices = field(factory=Prices)
    overrides: Overrides = NO_OVERRIDES

    @cached_property
    def config(self) -> Config:
        """What the log says of this agent."""
        overrides, sections = self.overrides, (self.limits.instructions, self.toolbox.instructions)
        tools = self.toolbox.specs
        has_no_later_turn = overrides.has_one_turn or self.program is not None
        return evolve(
            self.limits,
            instructions="\n\n".join(filter(None, sections)),
            models=tuple(model.spec for model in self.models),
            tools=(*tools, *self.transfer_tools),
            output_schema=self.output.schema if self.output else None,
            validates_output=self.validate_output is not None,
            guards=stages_of(self.guards),
            max_turns=overrides.max_turns,
            compaction=overrides.compaction,
            distill_every=prompts.DISTILL_EVERY if overrides.distills else None,
            foreground_only=has_no_later_turn and any(tool.background for tool in tools),
            program=self.program.kind if self.program else None,
            further_transfers=self.further_transfers,
        )

    @property
    def further_transfers(self) -> tuple[str, ...]:
        onward = (it.config.team for it in self.transfers if isinstance(it, BuiltAgent))
        near = {self.limits.name, *(tool.transfer_to for tool in self.transfer_tools)}
        return tuple(sorted({name for team in onward for name in team if name not in near}))

    @cached_property
    def has_guards(self) -> bool:
        """Whether it has any, or a subagent at any depth has."""
        return bool(self.guards) or any(below.has_guards for below in self.below.values())

    @cached_property
    def token(self) -> str:
        return current_clock.get().token()

    @cached_property
    def hides_errors(self) -> bool:
        """An exception's message, like all that a tool shows, may be what a guard would stop."""
        return "result" in self.config.guards

    @cached_property
    def tools(self) -> dict[str, CheckedTool]:
        """As the engine calls them."""
        return {name: as_checked(tool) for name, tool in self.toolbox.tools.items()}

    @cached_property
    def switches(self) -> dict[str, Callable[[RunContext], object]]:
        """The functions that say whether a tool is enabled, by its name."""
        return {name: tool.enabled for name, tool in self.tools.items() if tool.enabled}

    @cached_property
    def below(self) -> dict[str, "Registry"]:
        """Each subagent's own registry. This agent's guards and prices hold there too."""
        return {
            name: Registry(
                each.agent,
                each.overrides._replace(guards=self.guards, prices=self.prices, has_one_turn=True),
            )
            for name, each in self.subagents.items()
        }

    @cached_property
    def inner_tools(self) -> Tools:
        inside = {name: below.tool_names for name, below in self.below.items()}
        return {name: inside.get(name, set()) for name in self.toolbox.tools}

    def require_prices(self) -> None:
        """Raises if a `max_cost` would have to count a model whose price is unknown."""
        for agent in (self, *(it for below in self.below.values() for it in below.agents())):
            agent.prices.require(
                [*(() if agent.program else agent.models), *agent.overrides.summarizer]
            )

    def for_job(self, child: str) -> "BuiltAgent":
        """The agent that writes this one's summaries, or distils its facts."""
        text = prompts.SUMMARY_INSTRUCTIONS if child == SUMMARY else prompts.DISTILL_INSTRUCTIONS
        limits = Config(instructions=text, max_retries=self.limits.max_retries)
        models = self.overrides.summarizer or self.models
        return BuiltAgent(limits=limits, models=models, prices=self.prices)


class Registry:
    """The agents that may answer in one conversation: the first, and all that it can reach."""

    def __init__(self, first: BuiltAgent, overrides: Overrides = NO_OVERRIDES) -> None:
        self.first, self.identity, self.overrides = first.limits.name, first.identity, overrides
        self._given: dict[str, BuiltAgent] = {}
        self._bound: dict[str, BuiltAgent] = {}
        self._extended: tuple[BuiltAgent, tuple[ToolSpec, ...], BuiltAgent] | None = None
        self.enrol(first)

    def enrol(self, agent: BuiltAgent) -> None:
        """Add an agent, and all that it can transfer to."""
        found: dict[str, BuiltAgent] = {}
        named: list[str] = []
        waiting: list[BuiltAgent | str] = [agent]
        while waiting:
            each = waiting.pop()
            if isinstance(each, str):
                named.append(each)
            elif (name := each.limits.name) not in found:
                found[name] = each
                waiting.extend(each.transfers)
            elif found[name] is not each:
                raise ValueError(f"two agents are named {name!r}")
        given = self._given | found
        if unknown := [name for name in named if name not in given]:
            raise ValueError(f"transfers names {unknown[0]!r}, and no agent has that name")
        self._given = given
        self._bound = {name: it for name, it in self._bound.items() if name not in found}
        for name, each in found.items():
            if each.limits.max_cost is not None and isinstance(
                bound := self.named(name), BuiltAgent
            ):
                bound.require_prices()

    @property
    def has_guards(self) -> bool:
        return any(agent.has_guards for agent in self._given.values())

    @property
    def token(self) -> str:
        """Differs between one deploy of the agents and the next. Empty if they have no guards."""
        return self._given[self.first].token if self.has_guards else ""

    def signed(self, guarded: Guarded | None, agent: BuiltAgent) -> Guarded | None:
        """The verdict of this agent's guards, marked so that our driver need not ask them again."""
        return guarded and evolve(guarded, by=signature(self.token, agent.limits.name))

    @property
    def names(self) -> list[str]:
        return list(self._given)

    @property
    def tool_names(self) -> set[str]:
        """Of every agent, subagents included."""
        return {tool.name for agent in self.agents() for tool in agent.config.tools}

    def named(self, name: str) -> BuiltAgent | Problem:
        """The agent under this conversation's overrides, with its tools as they are now."""
        agent = self._bound.get(name)
        if agent is not None and agent.toolbox.refreshed() is agent.toolbox:
            return agent
        if (given := self._given.get(name)) is None:
            return Problem(
                "unknown_agent",
                f"the log's active agent is {name!r}, which is not among those given "
                f"({', '.join(self._given)}): open it with that agent, or transfer to one of these",
            )
        overrides = self.overrides
        agent = self._bound[name] = evolve(
            given,
            toolbox=given.toolbox.refreshed(),
            overrides=overrides,
            guards=(*given.guards, *overrides.guards),
            # The first agent's prices hold after a transfer, unless the other has its own.
            prices=given.prices.over(self._given[self.first].prices.over(overrides.prices)),
        )
        return agent

    def acting(self, state: State, call: Call | None = None) -> BuiltAgent | Problem:
        """The agent that does the next work, or the one that made this call."""
        background = call.background if call else None
        agent = self.named(background.agent if background else state.acting_agent or self.first)
        return agent if isinstance(agent, Problem) else self.with_client_tools(agent, state)

    def with_client_tools(self, agent: BuiltAgent, state: State) -> BuiltAgent:
        """With those that the user's own client has declared. None can shadow the agent's."""
        if not (specs := state.setup.client_tools):
            return agent
        if self._extended is None or self._extended[:2] != (agent, specs):
            tools = [ClientTool(it) for it in specs if agent.config.tool(it.name) is None]
            self._extended = agent, specs, evolve(agent, toolbox=agent.toolbox.plus(tools))
        return self._extended[2]

    def at_path(self, root: State, path: Path, call: Call | None = None) -> BuiltAgent | Problem:
        if not path:
            return self.acting(root, call)
        name, child = path[0], root.child(path[0])
        assert child is not None
        served = root.call(served_call(name) or "")
        if isinstance(parent := self.acting(root, served), Problem):
            return parent
        if served is None:
            return parent.for_job(name)
        if (below := parent.below.get(served.request.name)) is None:
            return Problem("unknown_agent", f"there is no subagent {served.request.name!r} now")
        return below.at_path(child.state, path[1:], call)

    def agents(self) -> Iterator[BuiltAgent]:
        """Every one, subagents included."""
        for name in self._given:
            if not isinstance(agent := self.named(name), Problem):
                yield agent
                yield from (each for below in agent.below.values() for each in below.agents())

    async def clean_up(self, conversation_id: str | None = None) -> None:
        for agent in self.agents():
            await agent.toolbox.aclose(conversation_id)
