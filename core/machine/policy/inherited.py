"""What a child shares with all that are above it, because it is in the same log."""

from typing import NamedTuple

from turnfold.core.values.config import Config
from turnfold.core.values.events import served_call
from turnfold.core.values.exchange import NO_BILL, Bill
from turnfold.core.values.messages import ToolCall
from turnfold.core.values.problem import Problem

from ..state import State
from ..tree import Path


class Inherited(NamedTuple):
    paused: bool = False
    uncertain: tuple[ToolCall, ...] = ()  # no agent in the tree runs these again
    under_way: tuple[ToolCall, ...] = ()  # in the background
    over_budget: Problem | None = None
    denies_approval: bool = False
    # Whether screening also asks a tool if it would get the same arguments as an earlier call.
    asks_tools: bool = False


_NOTHING = Inherited()


def of_root(state: State, *, asks_tools: bool = False) -> Inherited:
    uncertain = state.turn.uncertain if state.turn else ()
    if not (uncertain or state.paused or state.background):
        return _NOTHING
    calls = state.background.values()
    uncertain += tuple(it for call in calls if call.background for it in call.background.uncertain)
    under_way = tuple(call.request for call in calls)
    return Inherited(state.paused, uncertain, under_way, asks_tools=asks_tools)


def of_child(parent: State, name: str, inherited: Inherited) -> Inherited:
    call = parent.call(served_call(name) or "")
    if call is None:  # a summary: once begun it is finished, though it spend the budget
        return inherited
    if call.background is not None or parent.turn is None:  # it has a turn's budget to itself
        spent = over_budget(parent.config, parent.children[name].bill, NO_BILL)
    else:
        spent = over_budget(parent.config, parent.turn.bill, parent.turn.allowance.bill_before)
    tool = parent.tool_of(call)
    asks = tool is not None and tool.subagent is not None and tool.subagent.asks
    earlier = call.background.uncertain_before if call.background else ()
    return inherited._replace(
        uncertain=inherited.uncertain + earlier,
        over_budget=inherited.over_budget or spent,
        denies_approval=inherited.denies_approval or not asks,
    )


def of_path(root: State, path: Path) -> Inherited:
    inherited, state = of_root(root), root
    for name in path:
        inherited, state = of_child(state, name, inherited), state.children[name].state
    return inherited


def over_budget(config: Config, bill: Bill, before: Bill) -> Problem | None:
    if config.max_total_tokens is not None:
        tokens = bill.usage.total_tokens - before.usage.total_tokens
        if tokens >= config.max_total_tokens:
            spent = f"{tokens} tokens of its {config.max_total_tokens}"
            return Problem("budget_exceeded", f"the turn has used {spent}")
    if config.max_cost is not None and bill.usage.total_tokens:
        if bill.cost is None:
            return Problem("budget_exceeded", "the turn has a max_cost, and its cost is unknown")
        if (cost := bill.cost - (before.cost or 0)) >= config.max_cost:
            return Problem(
                "budget_exceeded", f"the turn has cost ${cost} of its ${config.max_cost}"
            )
    return None
