"""Calls that must not run, or not again, and how each of them is answered."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ...values import events as e
from ...values import results
from ...values.config import Config, ToolSpec
from ...values.events import served_call
from ...values.exchange import NO_BILL, Bill
from ...values.frozen import copy_with
from ...values.jsontext import is_object, parse
from ...values.messages import ToolCall, ToolResult
from ...values.problem import Problem
from .. import tree
from ..state import Call, State
from ..tree import Path

# What a child shares with all that are above it, because it is in the same log.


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
        spent = over_budget(parent.config, parent.turn.bill, parent.turn.counters.bill_before)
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


# A call is not repeated while the same one is under way, or has its outcome unknown.


def refusal_to_repeat(
    call: ToolCall, inherited: Inherited, are_same: Callable[[ToolCall, ToolCall], bool]
) -> ToolResult | None:
    if any(call.name == it.name and are_same(call, it) for it in inherited.uncertain):
        return results.not_repeated(call)
    if any(call.name == it.name and are_same(call, it) for it in inherited.under_way):
        return results.already_under_way(call)
    return None


def is_same(call: ToolCall, other: ToolCall, tool: ToolSpec) -> bool:
    """Whether the tool could receive the same arguments from both, as far as its schema tells."""
    defaults = default_arguments(tool)
    return bool(_loosely(defaults | call.arguments) == _loosely(defaults | other.arguments))


def default_arguments(tool: ToolSpec) -> dict[str, Any]:
    """What the tool's schema says that omitted arguments stand for."""
    schema = parse(tool.schema) if is_object(tool.schema) else {}
    properties = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
    return {
        name: rule["default"]
        for name, rule in properties.items()
        if isinstance(rule, dict) and "default" in rule
    }


def _loosely(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _loosely(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_loosely(item) for item in value]
    try:  # validation takes "5" for 5
        scalar = parse(value.lower()) if isinstance(value, str) else value
    except ValueError:
        return value
    return scalar if isinstance(scalar, int | float) else value


# How a call is answered when it will never give a result of its own.


def cut_short(state: State, problem: Problem) -> list[e.Event]:
    """End the running turn, with every call answered."""
    if state.turn is None:
        return []
    closing = close_calls(state, state.turn.calls.values(), problem)
    return [*closing, e.TurnEnded(state.turn.number, problem)]


def close_background(state: State, problem: Problem) -> list[e.Event]:
    return close_calls(state, state.background.values(), problem)


def close_calls(state: State, calls: Iterable[Call], problem: Problem) -> list[e.Event]:
    return [
        it for call in calls if call.status != "finished" for it in _close(state, call, problem)
    ]


def _close(state: State, call: Call, problem: Problem) -> list[e.Event]:
    request, resolution, name = call.request, call.resolution, e.child_of(call.request.id)
    if (child := state.children.get(name)) is not None:
        lost = copy_with(unknown(request, problem.message), usage=child.bill.usage)
        return [*tree.nest((name,), cut_short(child.state, problem)), lost]
    if resolution is not None and (resolution.guarded or not state.guards_result_of(call)):
        return [e.ToolFinished(resolution.result, guarded=resolution.guarded)]
    if call.attempts:
        return [unknown(request, problem.message)]
    return [not_run(results.not_run(request, problem.message))]


def lost_track(request: ToolCall, tool: ToolSpec, cause: str) -> e.ToolFinished:
    """A call timed out, or its tool lost touch. If it is repeatable, the model may try again."""
    if tool.repeatable:
        return e.ToolFinished(results.outcome_unknown(request, cause))
    return unknown(request, cause)


def unknown(request: ToolCall, cause: str) -> e.ToolFinished:
    return e.ToolFinished(results.outcome_unknown(request, cause), "unknown")


def not_run(result: ToolResult) -> e.ToolFinished:
    return e.ToolFinished(result, "not_run")
