"""How a call is answered when it will never give a result of its own."""

from collections.abc import Iterable

from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.config import ToolSpec
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.problem import Problem

from .. import tree
from ..state import Call, State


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
