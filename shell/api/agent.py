"""`Agent`: a model, its instructions and its tools."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from attrs import Attribute, field, frozen

from turnfold.adapters.models import Model, presets
from turnfold.adapters.tools import Tool
from turnfold.adapters.tools.toolbox import Toolbox
from turnfold.core.context.prompts import persona_text, transfer_tool
from turnfold.core.values.config import Config
from turnfold.core.values.jsontext import clean

if TYPE_CHECKING:
    from turnfold.adapters.executors import ExecutionContext, Executor
    from turnfold.adapters.tools.output import OutputType

ModelChoice = str | Model | Sequence[str | Model]


def resolve_models(choice: ModelChoice) -> tuple[Model, ...]:
    """A model, or a list of them to fall back through."""
    if isinstance(choice, str):
        return (presets.model(choice),)
    if isinstance(choice, list | tuple) and choice:
        return tuple(model for each in choice for model in resolve_models(each))
    if isinstance(choice, Model):
        return (choice,)
    raise TypeError("a model is a string such as 'anthropic:NAME', a model object, or a list")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if value is not None and (type(value) is not int or value < minimum):
        raise ValueError(f"{name} must be a whole number, at least {minimum}, not {value!r}")


def _positive(_: object, attribute: "Attribute[Any]", value: object) -> None:
    check_count(attribute.name, value)


def _not_negative(_: object, attribute: "Attribute[Any]", value: object) -> None:
    check_count(attribute.name, value, minimum=0)


_DEFAULT = Config()


@frozen(kw_only=True, eq=False)
class Agent:
    """One agent may serve any number of conversations at once. The limits are for each turn."""

    model: ModelChoice = field(kw_only=False)
    name: str = field(default=_DEFAULT.name, converter=clean)
    instructions: str = ""
    description: str = ""  # what other agents are told about this one
    persona: str | Mapping[str, Any] | None = None
    tools: Sequence[object] = field(default=(), converter=tuple[object, ...])
    transfers: Sequence["Agent | str"] = ()  # a name stands for an agent that leads to this one
    output_type: Any = None
    share_state: bool = True
    max_iterations: int = field(default=_DEFAULT.max_iterations, validator=_positive)
    max_retries: int = field(default=_DEFAULT.max_retries, validator=_not_negative)
    max_parallel_tools: int = field(default=_DEFAULT.max_parallel_tools, validator=_positive)
    max_result_chars: int = field(default=_DEFAULT.max_result_chars, validator=_positive)
    max_tool_calls: int | None = field(default=None, validator=_not_negative)
    max_total_tokens: int | None = field(default=None, validator=_positive)
    executor: "Executor | None" = None
    context: "ExecutionContext | None" = None

    def __attrs_post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("an agent's name must not be empty")
        names = [tool.name for tool in self._config.tools]  # also finds bad models and tools now
        if len(set(names)) < len(names):
            raise ValueError(f"two tools or transfers of {self.name!r} have the same name")

    def as_tool(
        self, *, name: str | None = None, description: str | None = None, timeout: float = 600.0
    ) -> Tool:
        """A tool that gives this agent a task, and returns its answer."""
        from ..engine.subagent import Subagent

        return Subagent(self, name, description, timeout)

    @cached_property
    def _models(self) -> tuple[Model, ...]:
        return resolve_models(self.model)

    @cached_property
    def _toolbox(self) -> Toolbox:
        return Toolbox(self.tools, executor=self.executor, context=self.context)

    @cached_property
    def _output(self) -> "OutputType[Any] | None":
        if self.output_type is None:
            return None
        from turnfold.adapters.tools.output import OutputType

        return OutputType(self.output_type)

    @cached_property
    def _config(self) -> Config:
        sections = (self.instructions, persona_text(self.persona), self._toolbox.instructions)
        transfers = (
            transfer_tool(to, "") if isinstance(to, str) else transfer_tool(to.name, to.description)
            for to in self.transfers
        )
        return Config(
            name=self.name,
            instructions="\n\n".join(filter(None, sections)),
            models=tuple(model.spec for model in self._models),
            tools=(*self._toolbox.specs, *transfers),
            output_schema=self._output.schema if self._output else None,
            share_state=bool(self.share_state),
            max_iterations=self.max_iterations,
            max_retries=self.max_retries,
            max_parallel_tools=self.max_parallel_tools,
            max_result_chars=self.max_result_chars,
            max_tool_calls=self.max_tool_calls,
            max_total_tokens=self.max_total_tokens,
        )


@frozen(kw_only=True, eq=False)
class Compaction:
    """Summarise old turns once the history passes `max_tokens`, or the provider says it must."""

    max_tokens: int = field(default=100_000, validator=_positive)
    keep_recent: int = field(default=6, validator=_not_negative)  # messages, in whole turns
    model: ModelChoice | None = None  # the active agent's by default

    def __attrs_post_init__(self) -> None:
        if self.model is not None:
            resolve_models(self.model)
