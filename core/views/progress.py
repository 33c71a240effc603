"""What a person who is watching a turn is told about each event."""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import field, frozen

from ..machine.retry import next_attempt
from ..machine.state import State
from ..values import events as e
from ..values.messages import Message, ToolCall


@frozen
class Progress:
    type: Literal["thinking", "tool_execution", "tool_result", "complete", "info", "error"]
    message: str
    timestamp: int  # UTC milliseconds
    metadata: Mapping[str, Any] = field(factory=dict, hash=False)


def thinking(now: int) -> Progress:
    return Progress("thinking", "Thinking", now)


def progress_of(before: State, event: e.Event, after: State) -> Progress | None:
    match event:
        case e.ToolStarted():
            call = open_call(before, event.call_id)
            return Progress("tool_execution", f"Running {call.name}", event.at, _about(call))
        case e.ToolFinished(result):
            call = open_call(before, result.call_id)
            about = _about(call) | {"result": result.content, "is_error": result.is_error}
            verb = "failed" if result.is_error else "finished"
            return Progress("tool_result", f"{call.name} {verb}", event.at, about)
        case e.CallScreened(needs_approval=True):
            call = open_call(before, event.call_id)
            return Progress("info", f"{call.name} needs approval", event.at, _about(call))
        case e.ModelFailed(fault) if after.turn is not None:
            retry = next_attempt(after.config, after.turn, fault)
            if retry is None:
                return None
            plan = f"Trying {after.config.models[retry.model]} in {retry.delay_ms / 1000:.1f} s"
            details = {"kind": fault.problem.kind, "delay_ms": retry.delay_ms}
            return Progress("info", f"{plan}, after: {fault.problem.message}", event.at, details)
        case e.TurnEnded(problem=None):
            return Progress("complete", "Response ready", event.at, {"turn": event.turn})
        case e.TurnEnded(turn, problem) if problem is not None:
            return Progress(
                "error", problem.message, event.at, {"turn": turn, "kind": problem.kind}
            )
        case e.Summarized():
            count = event.upto - len(before.archive)
            return Progress("info", f"Summarised {count} earlier messages", event.at)
        case e.SummaryFailed(problem):
            return Progress("info", f"The summary failed: {problem.message}", event.at)
        case e.Distilled(problem=problem) if problem is not None:
            return Progress("info", f"Distilling facts failed: {problem.message}", event.at)
        case e.Transferred(agent):
            return Progress("info", f"Transferred to {agent}", event.at, {"agent": agent})
        case _:
            return None


def open_call(state: State, call_id: str) -> ToolCall:
    """The call that an accepted event names."""
    call = state.turn.call(call_id) if state.turn else None
    if call is None:
        raise KeyError(call_id)
    return call.request


def added_messages(before: State, after: State) -> tuple[Message, ...]:
    """The messages that one event put at the end of the history."""
    if before.restarted_seq != after.restarted_seq:
        return after.history(0, after.length)
    return after.history(before.length, after.length) if after.length > before.length else ()


def _about(call: ToolCall) -> dict[str, Any]:
    return {"tool_name": call.name, "call_id": call.id, "arguments": call.arguments}
