"""What a subagent's turn comes to, as the result of its parent's call."""

from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.copying import copy_with
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.problem import Problem

from ..state import Call, State, Turn
from . import closing


def outcome(state: State, call: Call) -> list[e.Event]:
    """Nothing while its child is still at work, or if it has none."""
    child = state.children.get(name := e.child_of(call.request.id))
    if child is None:
        return []
    if (ended := child.state.last_turn) is not None:
        finished = result_of(call.request, ended)
        result = results.capped(finished.result, call.request, state.config.max_result_chars)
        return [copy_with(finished, result=result, usage=child.bill.usage)]
    if is_removed(state, name):
        gone = Problem("cancelled", "the agent no longer has this subagent")
        return closing.close_calls(state, [call], gone)
    return []


def is_removed(state: State, child: str) -> bool:
    """Whether this child serves a call to a subagent that the agent no longer has."""
    if (call := state.call(e.served_call(child) or "")) is None:
        return False
    tool = state.tool_of(call)
    return tool is None or tool.subagent is None


def result_of(call: ToolCall, turn: Turn) -> e.ToolFinished:
    name = turn.ending.agent if turn.ending else call.name
    if turn.problem is None:
        return e.ToolFinished(ToolResult(call.id, turn.answer_text + _note_on_uncertain(turn)))
    if turn.made:  # asking it again could repeat what it has already done
        return closing.unknown(call, f"{name} failed part of the way ({turn.problem})")
    return e.ToolFinished(results.error(call, f"{name} failed ({turn.problem})"))


def _note_on_uncertain(turn: Turn) -> str:
    lost = (f"{it.name}({results.shorten(it.arguments_json, 200)})" for it in turn.uncertain)
    note = "\n\nNote: these calls have their outcome unknown, and may have taken effect: "
    return note + ", ".join(lost) if turn.uncertain else ""
