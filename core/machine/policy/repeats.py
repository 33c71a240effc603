"""Calls that must not run, or not again, and how each of them is answered."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from ...schema.values import with_defaults
from ...values import events as e
from ...values import results
from ...values.config import Config, ToolSpec
from ...values.events import served_call
from ...values.exchange import NO_BILL, Bill
from ...values.frozen import copy_with
from ...values.jsontext import parse
from ...values.messages import ToolCall, ToolResult, checked_json, digest
from ...values.problem import Problem
from ...values.programs import WAITS, Run, account_of, ended_calls
from .. import tree
from ..state import NO_CALLS, NO_CREDITS, Call, Calls, Credits, State, Turn
from ..tree import Path


class Inherited(NamedTuple):
    """What a child shares with all that are above it, because it is in the same log."""

    paused: bool = False
    uncertain: tuple[ToolCall, ...] = ()  # of this turn, or in the background
    uncertain_before: tuple[ToolCall, ...] = ()  # of earlier turns
    under_way: Calls = NO_CALLS  # in the background
    over_budget: Problem | None = None
    denies_approval: bool = False
    credits: Credits = NO_CREDITS
    signals: tuple[e.Signalled, ...] = ()


_NOTHING = Inherited()


def of_root(state: State) -> Inherited:
    uncertain = state.turn.uncertain if state.turn else ()
    is_plain = not (uncertain or state.uncertain or state.paused or state.background.count)
    if is_plain and not (state.credits.held or state.signals):
        return _NOTHING
    uncertain += tuple(chain(*state.background.summaries(_uncertain_among)))
    before = tuple(each.call for each in state.uncertain)
    return Inherited(
        state.paused,
        uncertain,
        before,
        state.background,
        credits=state.credits,
        signals=state.signals,
    )


def _uncertain_among(calls: Sequence[Call], _: object) -> list[ToolCall]:
    return [it for call in calls if call.background for it in call.background.uncertain]


def uncertain_in(root: State) -> tuple[ToolCall, ...]:
    """The calls, at any depth, that are still not made again because their outcome is unknown."""
    inherited = of_root(root)
    return (*inherited.uncertain_before, *inherited.uncertain)


def of_child(parent: State, name: str, inherited: Inherited) -> Inherited:
    call = parent.call(served_call(name) or "")
    if call is None or call.child is None:  # a summary is finished, though it spend the budget
        return inherited
    if call.background is not None or parent.turn is None:  # it has a turn's budget to itself
        spent = over_budget(parent.config, call.child.bill, NO_BILL)
    else:
        spent = over_budget(parent.config, parent.turn.bill, parent.turn.counters.bill_before)
    tool = parent.tool_of(call)
    asks = tool is not None and tool.subagent is not None and tool.subagent.asks
    earlier = call.background.uncertain_before if call.background else ()
    is_over = parent.turn is not None and parent.turn.is_winding_down and not call.background
    return inherited._replace(
        paused=inherited.paused or is_over or call.is_unasked,
        uncertain=inherited.uncertain + earlier,
        over_budget=inherited.over_budget or spent,
        denies_approval=inherited.denies_approval or not asks,
    )


def of_path(root: State, path: Path) -> Inherited:
    inherited = of_root(root)
    for depth, name in enumerate(path):
        inherited = of_child(tree.at_path(root, path[:depth]) or root, name, inherited)
    return inherited


def over_budget(config: Config, bill: Bill, before: Bill) -> Problem | None:
    if config.max_total_tokens is not None:
        tokens = bill.usage.total_tokens - before.usage.total_tokens
        if tokens >= config.max_total_tokens:
            spent = f"{tokens} tokens of its {config.max_total_tokens}"
            return Problem("budget_exceeded", f"the turn has used {spent}")
    if config.max_cost is not None and bill.usage.total_tokens:
        if bill.cost is None:
            return Problem(
                "budget_exceeded",
                "the turn has a max_cost, and its cost is unknown: give the price in prices=",
            )
        if (cost := bill.cost - (before.cost or 0)) >= config.max_cost:
            return Problem(
                "budget_exceeded", f"the turn has cost ${cost} of its ${config.max_cost}"
            )
    return None


def over_limit(config: Config, turn: Turn) -> Problem | None:
    if spent := over_budget(config, turn.bill, turn.counters.bill_before):
        return spent
    limit = config.max_tool_calls
    if limit is not None and len(turn.made) - turn.counters.calls_before > limit:
        return Problem("budget_exceeded", f"the turn asked for more than {limit} tool calls")
    return None


def is_provider_down(child: State) -> bool:
    """Whether its turn has failed for want of a model, so that it could go on where it was."""
    ended = child.last_turn
    fault = ended.step.fault if ended else None
    if ended is None or fault is None or fault.nature not in ("transient", "fatal"):
        return False
    return ended.problem is not None and ended.problem.kind == "model_error"


# A call is not repeated while the same one is under way, or has its outcome unknown.


def rivals(call: ToolCall, tool: ToolSpec, inherited: Inherited) -> list[ToolCall]:
    """The uncertain calls that this one might repeat. A later turn may repeat a repeatable one."""
    uncertain = inherited.uncertain + (() if tool.repeatable else inherited.uncertain_before)
    return [other for other in uncertain if other.name == call.name]


def earlier_attempts(
    call: ToolCall, tool: ToolSpec, inherited: Inherited, found: Sequence[str] = ()
) -> tuple[str, ...]:
    """The ids of the uncertain calls that it does repeat. Its tool may have `found` some."""
    others = rivals(call, tool, inherited)
    same = (it.id for it in others if it.id in found or it.is_redacted or is_same(call, it, tool))
    return tuple(dict.fromkeys(same))


def objection(call: Call, tool: ToolSpec, inherited: Inherited) -> ToolResult | tuple[str, ...]:
    """Why it may not start: its refusal, or else the attempts that a person must first be told of.

    Only a call that needs approval has a person to ask. It is empty if there is no objection.
    """
    request, approval = call.request, call.approval
    if call.background is None and _is_under_way(request, tool, inherited.under_way):
        return results.already_under_way(request)
    if not (attempts := earlier_attempts(request, tool, inherited, call.repeats)):
        return ()
    is_yet_to_ask = call.status == "new" and tool.guarded
    if inherited.denies_approval or not (approval or is_yet_to_ask):
        return results.not_repeated(request)
    return () if approval and set(attempts) <= set(approval.warned_of) else attempts


def _is_under_way(call: ToolCall, tool: ToolSpec, background: Calls) -> bool:
    known = background.summaries(_forms_among) if background.count else ()
    if not any(call.name in each for each in known):
        return False
    forms = forms_of(call, tool)
    return any(not each[call.name].isdisjoint(forms) for each in known if call.name in each)


def _forms_among(calls: Sequence[Call], _: object) -> dict[str, set[str]]:
    forms: dict[str, set[str]] = {}
    for call in calls:
        forms.setdefault(call.request.name, set()).update(
            call.background.forms if call.background else ()
        )
    return forms


def is_same(call: ToolCall, other: ToolCall, tool: ToolSpec) -> bool:
    """Whether the tool could receive the same arguments from both, as far as its schema tells."""
    return not set(forms_of(call, tool)).isdisjoint(forms_of(other, tool))


def forms_of(call: ToolCall, tool: ToolSpec) -> tuple[str, ...]:
    """A digest of its arguments as they were written, and one as they were checked, if so."""
    versions = [call.arguments, *([call.checked_arguments] if checked_json(call) else [])]
    return tuple(digest(_loosely(completed(each, tool))) for each in versions)


def credit_for(call: ToolCall, tool: ToolSpec, credits: Credits) -> e.Credit | None:
    known = credits.by_form(tool, forms_of)
    forms = forms_of(call, tool) if known else ()
    return next((known[form] for form in forms if form in known), None)


def completed(arguments: dict[str, Any], tool: ToolSpec) -> dict[str, Any]:
    """With what the tool's schema says that omitted arguments stand for, at any depth."""
    with suppress(ValueError, TypeError, AttributeError, LookupError):  # the schema is anyone's
        arguments = with_defaults(parse(tool.schema), arguments)
    return arguments


def _loosely(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _loosely(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_loosely(item) for item in value]
    try:  # validation takes "5" for 5
        scalar = parse(value.lower()) if isinstance(value, str) else value
    except ValueError:
        return value
    return scalar + 0 if isinstance(scalar, int | float) else value  # and true for 1


# How a call is answered when it will never give a result of its own.


def cut_short(state: State, problem: Problem) -> list[e.Event]:
    """End the running turn, with every call answered."""
    if state.turn is None:
        return []
    closing = close_calls(state, state.turn.calls.each(), problem)
    return [*closing, e.TurnEnded(state.turn.number, problem)]


def close_background(state: State, problem: Problem) -> list[e.Event]:
    return close_calls(state, state.background.each(), problem)


def close_calls(state: State, calls: Iterable[Call], problem: Problem) -> list[e.Event]:
    return [
        it for call in calls if call.status != "finished" for it in _close(state, call, problem)
    ]


def _close(state: State, call: Call, problem: Problem) -> list[e.Event]:
    request, resolution, name = call.request, call.resolution, e.child_of(call.request.id)
    if (child := call.child) is not None:
        turn, closing = child.state.turn or child.state.last_turn, cut_short(child.state, problem)
        run = turn.run if turn and child.state.config.program == "script" else None
        if run and _has_done_nothing(child.state, run, closing):
            ending = e.ToolFinished(results.script_stopped(request, problem.message))
        elif state.config.program and turn and not turn.made:  # so `resume` may ask it again
            ending = not_run(results.not_run(request, problem.message))
        else:
            ending = unknown(request, problem.message + (f"\n{account_of(run)}" if run else ""))
        return [*tree.nest((name,), closing), copy_with(ending, usage=child.bill.usage)]
    is_guarded = resolution and (
        resolution.expired or (resolution.guarded and resolution.guarded.by)
    )
    if resolution is not None and (is_guarded or not state.guards_result_of(call)):
        return [e.ToolFinished(resolution.result, guarded=resolution.guarded)]
    if call.attempts and not (request.name in WAITS and state.config.program):
        return [unknown(request, problem.message)]
    return [not_run(results.not_run(request, problem.message))]


def _has_done_nothing(script: State, run: Run, closing: Sequence[e.Event]) -> bool:
    """Whether no call of a script that is being closed has run, except what may be repeated."""
    repeatable = {tool.name for tool in script.config.tools if tool.repeatable}
    return all(it.outcome == "not_run" for it in closing if isinstance(it, e.ToolFinished)) and all(
        outcome.status in ("denied", "not_run") or call.name in repeatable
        for call, outcome in ended_calls(run)
    )


def lost_track(request: ToolCall, tool: ToolSpec, cause: str) -> e.ToolFinished:
    """A call timed out, or its tool lost touch. If it is repeatable, the model may try again."""
    if tool.repeatable:
        return e.ToolFinished(results.outcome_unknown(request, cause))
    return unknown(request, cause)


def unknown(request: ToolCall, cause: str) -> e.ToolFinished:
    return e.ToolFinished(results.outcome_unknown(request, cause), "unknown")


def not_run(result: ToolResult) -> e.ToolFinished:
    return e.ToolFinished(result, "not_run")
