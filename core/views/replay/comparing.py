"""A recorded agent beside today's. What differs only by a change of ours is made the same."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from attrs import evolve

from turnfold.core.context.builtin_prompts import without_builtin
from turnfold.core.context.request import system_prompt
from turnfold.core.formats.dialects.arrays import with_items
from turnfold.core.machine.state import State
from turnfold.core.values.config import Config, ToolSpec
from turnfold.core.values.copying import copy_with
from turnfold.core.values.jsontext import dump, parse

from .diffs import diff, laid_out

Ignored = Sequence[re.Pattern[str]]  # parts of a text that are meant to vary


class Today(NamedTuple):
    """One of today's agents."""

    config: Config
    builtin_names: frozenset[str]  # of the tools that we wrote
    field_defaults: Mapping[str, Collection[str]]  # by tool, the parameters with one in a `Field`
    is_dynamic: bool  # it has functions that shape its requests
    history: int  # how many of its parent's messages a subagent is shown


class Divergence(NamedTuple):
    seq: int
    subject: str
    recorded: str
    today: str

    def __str__(self) -> str:
        heading = f"the replay diverges at event {self.seq}, in {self.subject}"
        return f"{heading}\n{diff(self.recorded, self.today)}"


def differing(seq: int, subject: str, recorded: str, today: str) -> Divergence | None:
    return None if recorded == today else Divergence(seq, subject, recorded, today)


def masked(text: str, ignored: Ignored) -> str:
    for pattern in ignored:
        text = pattern.sub("", text)
    return text


def as_run(agent: Today, recorded: Config) -> Config:
    """The replies are recorded, so the model is beside the point; and so are a caller's options.

    Guards and `validate_output` are asked by themselves: one that was added may change nothing.
    """
    today = agent.config
    own = [_tool_as_run(it, agent, recorded.tool(it.name)) for it in today.tools]
    clients = [it for it in recorded.tools if it.client and today.tool(it.name) is None]
    return evolve(
        today,
        name=recorded.name,
        models=recorded.models,
        tools=(*own, *clients),
        max_turns=recorded.max_turns,
        compaction=recorded.compaction,
        distill_every=recorded.distill_every,
        foreground_only=recorded.foreground_only,
        guards=recorded.guards,
        validates_output=recorded.validates_output,
    )


def _tool_as_run(today: ToolSpec, agent: Today, recorded: ToolSpec | None) -> ToolSpec:
    if recorded is None:
        return today
    if today.name in agent.builtin_names:  # all but its approval rule is ours
        return evolve(recorded, guarded=today.guarded)
    if optional := agent.field_defaults.get(today.name):  # which release 0.1.0 took for required
        schema, once = parse(today.schema), parse(recorded.schema).get("required", ())
        required = {*schema.get("required", ()), *(name for name in optional if name in once)}
        schema["required"] = [name for name in schema["properties"] if name in required]
        today = evolve(today, schema=dump(schema))
    if recorded.subagent is None:  # release 0.1.0 ran a subagent as any other tool
        return evolve(today, subagent=None)
    return today


def with_config(state: State, config: Config) -> State:
    return copy_with(state, setup=copy_with(state.setup, config=config))


def output_type(config: Config) -> str:
    if config.output_schema is None:
        return "text"
    return "native\n" * config.native_output + laid_out(_schema(config.output_schema))


def instructions(state: State, ignored: Ignored) -> str:
    """The system prompt, less what we add for tools and for the output type."""
    config = state.config
    own = evolve(config, instructions=without_builtin(config.instructions), output_schema=None)
    return masked(system_prompt(with_config(state, own)), ignored)


def tools(config: Config, ignored: Ignored) -> str:
    return "\n".join(
        f"{tool.name} | {line}"  # so that every line of a diff says whose it is
        for tool in config.tools
        if not tool.client
        for line in _lines(tool, ignored)
    )


def _lines(tool: ToolSpec, ignored: Ignored) -> Iterator[str]:
    yield from masked(tool.description, ignored).split("\n")
    yield f"repeatable: {tool.repeatable}"
    yield f"may need approval: {tool.guarded}"
    options = {
        "transfers to": tool.transfer_to,
        "approval timeout": tool.approval_timeout and f"{tool.approval_timeout:g} s",
        "background": tool.background,
        "exclusive": tool.exclusive,
        "searchable": tool.searchable,
        "final": tool.final,
        "asks for its approvals": tool.subagent and tool.subagent.asks,
    }
    yield from (f"{name}: {value}" for name, value in options.items() if value)
    yield from masked(laid_out(_schema(tool.schema)), ignored).split("\n")


def _schema(text: str) -> str:
    """As we write it today: every array has `items`. Where `required` stands does not count."""
    schema: dict[str, Any] = with_items(parse(text))
    required = schema.pop("required", None)
    return dump(_items_last(schema | {"required": required} if required else schema))


def _items_last(value: Any) -> Any:
    """An `items` that was added stands elsewhere among the keys than one that was written."""
    if isinstance(value, list):
        return [_items_last(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {key: _items_last(value[key]) for key in sorted(value, key=lambda it: it == "items")}
