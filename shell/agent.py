"""`Agent`: a model, its instructions and its tools."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, Never, cast

from attrs import field, frozen
from attrs.validators import in_
from typing_extensions import TypeVar

from turnfold.adapters.executors import ExecutionContext, Executor
from turnfold.adapters.guards import Guard, guards_in
from turnfold.adapters.models import Model, presets
from turnfold.adapters.prices import Dollars, Price, Prices, optional_dollars
from turnfold.adapters.tools import RunContext, Tool, ToolContext, checked_timeout
from turnfold.adapters.tools.function_tool import FunctionTool, checked_flag
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core.context import prompts
from turnfold.core.context.compaction import ON_OVERFLOW
from turnfold.core.context.prompts import persona_text, transfer_tool
from turnfold.core.providers import why_not_native
from turnfold.core.schema import Schema
from turnfold.core.schema.subsets import hoist, with_definitions
from turnfold.core.values import owners
from turnfold.core.values.config import CompactionSpec, Config, SubagentSpec, ToolSpec
from turnfold.core.values.jsontext import clean, dump, flag
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.programs import MAX_VALUE_BYTES

from .checks import check_count, count, kind
from .engine.execution import Program
from .engine.registry import BuiltAgent, Delegation, Overrides, Registry

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from turnfold.adapters.tools.output import OutputType

Deps = TypeVar("Deps", default=Any)
Output = TypeVar("Output", default=Any)
Input = TypeVar("Input", default=Never, contravariant=True)  # what a workflow takes besides text

ModelChoice = str | Model | Sequence[str | Model]
Complaint = str | None


def resolve_models(choice: ModelChoice) -> tuple[Model, ...]:
    """A model, or a list of them to fall back through."""
    if isinstance(choice, str):
        return (presets.model(choice),)
    if isinstance(choice, list | tuple) and choice:
        return tuple(model for each in choice for model in resolve_models(each))
    if isinstance(choice, Model):
        return (choice,)
    raise TypeError("a model is a string such as 'anthropic:NAME', a model object, or a list")


def _listed(items: Iterable[Any] | None) -> tuple[Any, ...]:
    if not isinstance(items, Iterable | None) or isinstance(items, str):
        raise TypeError(f"tools and transfers are lists, not {type(items).__name__}")
    return tuple(items or ())


def _max_cost(amount: Dollars | None) -> Decimal | None:
    try:
        return optional_dollars(amount)
    except ValueError as error:
        raise ValueError(f"max_cost: {error}") from None


# Equal to "assistant", but an object of its own, which shows that no name was given.
_NO_NAME = "".join(list(owners.DEFAULT_NAME))
_DEFAULT = Config()
_TEXT = kind("text", lambda it: isinstance(it, str))
_ANY_TEXT = kind("text", lambda it: isinstance(it, str | None))
_TEXT_OR_FUNCTION = kind(
    "text or a function", lambda it: isinstance(it, str | None) or callable(it)
)
_FUNCTION = kind("a function", lambda it: it is None or callable(it))
_PERSONA = kind("text or a mapping", lambda it: isinstance(it, str | Mapping | None))
_PRICES = kind("a mapping", lambda it: isinstance(it, Mapping | None))
_EXECUTOR = kind("an Executor", lambda it: it is None or hasattr(it, "run"))
_CONTEXT = kind("an ExecutionContext", lambda it: isinstance(it, ExecutionContext | None))


@frozen(kw_only=True, eq=False, slots=False)
class Agent(Generic[Deps, Output, Input]):
    """One agent may serve any number of conversations at once. The limits are for each turn."""

    model: ModelChoice = field(kw_only=False)
    name: str = field(default=_NO_NAME, validator=_TEXT)
    instructions: str | Callable[[RunContext[Deps]], str | Awaitable[str]] = field(
        default="", validator=_TEXT_OR_FUNCTION
    )
    # What other agents are told of this one.
    description: str = field(default="", validator=_ANY_TEXT)
    persona: str | Mapping[str, Any] | None = field(default=None, validator=_PERSONA)
    tools: Sequence[object] = field(default=(), converter=_listed)
    # A name stands for an agent that leads to this one.
    transfers: Sequence["Agent | str"] = field(default=(), converter=_listed)
    output_type: "TypeForm[Output]" = field(default=cast(Any, None))
    share_state: bool = field(default=True, converter=flag)
    max_iterations: int = field(default=_DEFAULT.max_iterations, validator=count(1))
    max_retries: int = field(default=_DEFAULT.max_retries, validator=count(0))
    max_parallel_tools: int = field(default=_DEFAULT.max_parallel_tools, validator=count(1))
    max_result_chars: int = field(default=_DEFAULT.max_result_chars, validator=count(1))
    max_tool_calls: int | None = field(default=None, validator=count(0, optional=True))
    max_total_tokens: int | None = field(default=None, validator=count(1, optional=True))
    executor: Executor | None = field(default=None, validator=_EXECUTOR)
    context: ExecutionContext | None = field(default=None, validator=_CONTEXT)
    guards: Sequence[Guard[Deps]] = ()
    validate_output: (
        Callable[[Output, RunContext[Deps]], Complaint | Awaitable[Complaint]] | None
    ) = field(default=None, validator=_FUNCTION)
    output_mode: Literal["prompt", "native"] = field(
        default="prompt", validator=in_(("prompt", "native"))
    )
    max_repeats: int | None = field(default=None, validator=count(1, optional=True))
    prices: Mapping[str, Price] | None = field(default=None, validator=_PRICES)
    max_cost: Decimal | None = field(default=None, converter=_max_cost)

    def __attrs_post_init__(self) -> None:
        for name in ("name", "instructions", "description"):
            if not (callable(text := getattr(self, name)) or text is _NO_NAME):
                object.__setattr__(self, name, clean(text or ""))
        # Not a converter, which would hide `Deps` from type checkers.
        object.__setattr__(self, "guards", guards_in(self.guards))
        if not self.name.strip():
            raise ValueError("an agent's name must not be empty")
        if owners.is_unnamed(self.name) or self.name == owners.NO_WORKER:
            raise ValueError(f"the name {self.name!r} is reserved")
        if not all(isinstance(each, Agent | str) for each in self.transfers):
            raise TypeError("transfers is a list of agents, or of their names")
        names = [tool.name for tool in self._config.tools]  # also finds bad models and tools now
        if len(set(names)) < len(names):
            raise ValueError(f"two tools or transfers of {self.name!r} have the same name")
        if self.max_cost is not None:
            self._built.require_prices()

    def as_tool(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        timeout: float = 600.0,
        history: int = 10,
        approvals: Literal["deny", "ask"] = "deny",
        needs_approval: bool = False,
        background: bool = False,
        compaction: "Compaction | Literal[False] | None" = None,
    ) -> Tool:
        """A tool that gives this agent a task, and returns its answer.

        Args:
            timeout: Seconds of its own work. Time spent waiting for people or results is left out.
            history: How many of the conversation's latest messages it is shown.
            approvals: With "ask", its calls that need approval appear in the parent's `pending`.
            needs_approval: Giving it a task needs approval.
            background: The conversation goes on meanwhile, and its answer arrives as a notice.
            compaction: For its own turn. By default, that is compacted when it overflows.
        """
        check_count("history", history, minimum=0)
        if approvals not in ("deny", "ask"):
            raise ValueError(f"approvals must be 'deny' or 'ask', not {approvals!r}")
        seconds = checked_timeout(timeout)
        limit_ms = None if seconds is None else math.ceil(seconds * 1000)
        spec, overrides = SubagentSpec(approvals == "ask", limit_ms), overrides_for(compaction)
        Registry(self._built)  # raises now if its transfers lead nowhere
        return Subagent(
            Delegation(self._built, spec, history, overrides),
            name=name,
            description=description or self.description,
            timeout=seconds,
            needs_approval=checked_flag("needs_approval", needs_approval),
            background=checked_flag("background", background),
            answer_type=program.result_type
            if (program := self._built.program)
            else self.output_type or str,
        )

    @cached_property
    def _built(self) -> BuiltAgent:
        toolbox = Toolbox(self.tools, executor=self.executor, context=self.context)
        models, text = resolve_models(self.model), self.instructions
        fixed = "" if callable(text) else text
        functions = [name for name, it in toolbox.tools.items() if isinstance(it, FunctionTool)]
        is_unnamed, told = self.name is _NO_NAME, fixed + (persona_text(self.persona) or "")
        return BuiltAgent(
            limits=self._limits(fixed),
            models=models,
            program=self.model if isinstance(self.model, Program) else None,
            identity=owners.unnamed_identity(told, functions) if is_unnamed else self.name,
            portrait=f"instructions {fixed[:80]!r}, tools {functions}",
            toolbox=toolbox,
            transfers=tuple(to if isinstance(to, str) else to._built for to in self.transfers),
            transfer_tools=tuple(
                transfer_tool(to, "")
                if isinstance(to, str)
                else transfer_tool(to.name, to.description)
                for to in self.transfers
            ),
            subagents=_subagents(toolbox),
            instructions=text if callable(text) else None,
            output=self._output(models, has_tools=bool(toolbox.tools or self.transfers)),
            validate_output=self.validate_output,
            guards=tuple(self.guards),
            prices=Prices(self.prices),
        )

    @property
    def _config(self) -> Config:
        return self._built.config

    def _limits(self, instructions: str) -> Config:
        return Config(
            name=self.name,
            instructions="\n\n".join(filter(None, (instructions, persona_text(self.persona)))),
            share_state=self.share_state,
            max_iterations=self.max_iterations,
            max_retries=self.max_retries,
            max_parallel_tools=self.max_parallel_tools,
            max_result_chars=self.max_result_chars,
            max_tool_calls=self.max_tool_calls,
            max_total_tokens=self.max_total_tokens,
            native_output=self.output_mode == "native",
            max_repeats=self.max_repeats,
            max_cost=self.max_cost,
        )

    def _output(self, models: Sequence[Model], has_tools: bool) -> "OutputType[Any] | None":
        is_native = self.output_mode == "native"
        if self.output_type is None:
            if is_native:
                raise ValueError("output_mode='native' needs an output_type")
            return None
        from turnfold.adapters.tools.output import OutputType

        output: OutputType[Any] = OutputType(cast(Any, self.output_type), native=is_native)
        for model in models if is_native else ():
            if why := why_not_native(model.spec, output.schema, has_tools):
                raise ValueError(f"{why}: use output_mode='prompt'")
        return output


def built(agent: Agent) -> BuiltAgent:
    if not isinstance(agent, Agent):
        raise TypeError(f"expected an Agent, not {type(agent).__name__}")
    return agent._built


def tool_names(agent: Agent) -> set[str]:
    """Of its own tools, and those of every agent that it can reach."""
    return Registry(built(agent)).tool_names


def from_built(given: BuiltAgent) -> Agent:
    """An `Agent` that stands for one that was built another way, or changed since."""
    agent = Agent(list(given.models), name=given.limits.name)
    agent.__dict__["_built"] = given
    return agent


@frozen(kw_only=True, eq=False)
class Compaction:
    """Make room once the history passes `max_tokens`, or the provider says that it must."""

    max_tokens: int = field(default=100_000, validator=count(1))
    keep_recent: int = field(default=6, validator=count(0))  # messages, in whole turns or steps
    model: ModelChoice | None = None  # the active agent's by default
    keep_tool_results: int | None = field(default=None, validator=count(0, optional=True))

    def __attrs_post_init__(self) -> None:
        if self.model is not None:
            resolve_models(self.model)


def overrides_for(policy: Compaction | Literal[False] | None) -> Overrides:
    if policy is None or policy is False:
        return Overrides(compaction=None if policy is False else ON_OVERFLOW)
    if not isinstance(policy, Compaction):
        raise TypeError(f"compaction must be a Compaction or False, not {type(policy).__name__}")
    spec = CompactionSpec(policy.max_tokens, policy.keep_recent, policy.keep_tool_results, True)
    return Overrides(
        compaction=spec, summarizer=resolve_models(policy.model) if policy.model else ()
    )


# An agent as a tool of another, or of a program.


_TASK = {"type": "string", "description": "What to do, with all that is needed to do it."}


def _schema(program: Program | None) -> str:
    """Of a subagent's arguments."""
    name, definitions = program.parameter if program else "task", cast(Schema, {})
    held = _TASK if name == "task" else {"type": "string"}
    if program and program.schema is not None:
        held = hoist(program.schema, definitions)
    schema = {"type": "object", "properties": {name: held}, "required": [name]}
    return dump(with_definitions(schema, definitions))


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
        answer_type: Any,
    ) -> None:
        agent = delegation.agent.limits.name
        self.delegation, self.timeout, self.answer_type = delegation, timeout, answer_type
        self.spec = ToolSpec(
            name or prompts.tool_name(agent),
            description or f"Give a task to {agent}.",
            _schema(delegation.agent.program),
            guarded=needs_approval,
            background=background,
            subagent=delegation.spec,
        )

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        task = self.delegation.task_in(call)
        return task if isinstance(task, ToolResult) else self.spec.guarded

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        """Only a wrapper calls this, and the parent's guards would not see the calls made here."""
        raise TypeError(_wrapped(self.spec.name))


def _wrapped(name: str) -> str:
    return (
        f"the tool {name!r} wraps an as_tool(), whose calls would then pass none of the parent's "
        "guards. Put the as_tool() itself in `tools`: it takes a name, a description, a timeout "
        "and needs_approval, and a Guard(call=...) can check or change its task"
    )


def _subagents(toolbox: Toolbox) -> dict[str, Delegation]:
    for name, tool in toolbox.tools.items():
        held = getattr(tool, "__dict__", {}).values()
        wraps = tool.spec.subagent is not None or any(isinstance(it, Subagent) for it in held)
        if wraps and not isinstance(tool, Subagent):
            raise TypeError(_wrapped(name))
    return {name: it.delegation for name, it in toolbox.tools.items() if isinstance(it, Subagent)}


def program_agent(program: Program, **options: Any) -> Agent:
    """A program reads its calls' results whole."""
    return Agent(program, max_result_chars=MAX_VALUE_BYTES, **options)


def as_tools(entries: Iterable[object]) -> list[object]:
    """A program's `tools`, with each agent as a tool that sees only its task, and may wait."""
    listed = list(_listed(entries))
    names = [it.name for it in listed if isinstance(it, Agent)]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"two agents in tools are named {twice[0]!r}: give each agent a name")
    return [
        it.as_tool(timeout=math.inf, history=0, approvals="ask")
        if isinstance(it, Agent)
        else as_tools(it)
        if isinstance(it, list | tuple)
        else it
        for it in listed
    ]
