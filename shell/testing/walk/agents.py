"""The agents of a walk. Each has a few of the features, so that those few meet often."""

from decimal import Decimal

from attrs import evolve

from turnfold.core.context.prompts import SUMMARY_INSTRUCTIONS, transfer_tool
from turnfold.core.values.config import CompactionSpec, Config, GuardStage, SubagentSpec, ToolSpec

from ..samples import MODELS, ORDER, TOOLS, Dice, one_in, rarely

AGENTS = ("support", "billing")

_DEEPEST = 2
_STAGES: tuple[GuardStage, ...] = ("input", "call", "result", "output")
_OTHER_ORDER = ORDER.replace('"default":1', '"default":2')
_COMPACTIONS = (
    None,
    CompactionSpec(30, 2),
    CompactionSpec(200, 0),
    CompactionSpec(60, 1, within_turn=True),
    CompactionSpec(300, 2, keep_tool_results=0, within_turn=True),
)


def config(dice: Dice, name: str, depth: int = 0) -> Config:
    """At a `depth`, it is a subagent's."""
    first = dice.pick([0, 0, 1, 2])
    return Config(
        name=name,
        instructions=dice.text(),
        models=(MODELS * 2)[first : first + dice.pick([1, 2])],
        tools=(*_tools(dice, depth), transfer_tool(AGENTS[name == AGENTS[0]], "")),
        output_schema=rarely(dice, ORDER),
        share_state=not one_in(dice, 5),
        max_iterations=3 if depth else dice.pick([25, 25, 3]),
        max_retries=dice.pick([2, 0]),
        max_parallel_tools=dice.pick([8, 1]),
        max_tool_calls=rarely(dice, 2),
        max_total_tokens=rarely(dice, 100),
        max_turns=None if depth else rarely(dice, 3),
        compaction=dice.pick(_COMPACTIONS),
        distill_every=None if depth else rarely(dice, 2),
        guards=tuple(it for it in _STAGES if not one_in(dice, 2)) if one_in(dice, 3) else (),
        validates_output=one_in(dice, 10),
        max_repeats=rarely(dice, 1),
        max_cost=rarely(dice, Decimal("0.05")),
        foreground_only=depth > 0,
    )


def for_job(parent: Config) -> Config:
    return Config(instructions=SUMMARY_INSTRUCTIONS, models=parent.models, max_retries=0)


def _tools(dice: Dice, depth: int) -> list[ToolSpec]:
    charge, refund, lookup = TOOLS
    schema, timeout = dice.pick([ORDER, _OTHER_ORDER]), dice.pick([None, None, 12.0])
    tools = [charge, evolve(refund, schema=schema, approval_timeout=timeout), lookup]
    if one_in(dice, 3):
        tools.append(evolve(refund, name="export", guarded=one_in(dice, 2), background=True))
    if one_in(dice, 6):
        tools.append(evolve(charge, name="migrate", exclusive=True))
    if one_in(dice, 5):
        tools.append(evolve(lookup, name="weather", searchable=True))
    if one_in(dice, 5):
        tools.append(evolve(charge, name="finish", final=True))
    if depth < _DEEPEST and one_in(dice, 2):
        spec = SubagentSpec(not one_in(dice, 3), dice.pick([None, None, 15_000]))
        helper = ToolSpec("helper", "Give it a task.", ORDER, subagent=spec)
        tools.append(evolve(helper, guarded=one_in(dice, 5), background=one_in(dice, 4)))
        tools.append(evolve(helper, name="other_helper"))
    return tools
