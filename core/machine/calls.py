"""Which open calls run, which wait, and which the loop answers itself.

The promise kept here: a side effect is never repeated without someone choosing to repeat it.
"""

from typing import Any

from ..values import commands as c
from ..values import events as e
from ..values import results
from ..values.config import ToolSpec
from ..values.jsontext import is_object, parse
from ..values.messages import ToolCall, ToolResult
from .state import Call, State, Turn

MAX_ATTEMPTS = 3  # of a repeatable call, across crashes


def next_for_calls(state: State, turn: Turn) -> c.Command:
    config = state.config
    running, ready, unscreened = 0, [], None
    for call in turn.calls:
        if call.status == "running":
            running += 1
        elif call.status != "finished":
            tool = config.tool(call.request.name)
            if settled := _settle(state, turn, call, tool):
                return c.Record(settled)
            if call.status == "new" and tool is not None and tool.guarded:
                unscreened = unscreened or call.request
            elif call.status != "awaiting":
                ready.append(call.request)

    if state.paused:
        return c.AwaitTools() if running else c.Stop("paused")
    if unscreened is not None:
        return c.ScreenCall(unscreened)
    if ready and running < config.max_parallel_tools:
        return c.RunTools(tuple(ready[: config.max_parallel_tools - running]))
    return c.AwaitTools() if running else c.AwaitApproval(state.pending_approvals)


def _settle(state: State, turn: Turn, call: Call, tool: ToolSpec | None) -> tuple[e.Event, ...]:
    """The events that answer this call without running it, if it must not run."""
    request, config = call.request, state.config
    if call.status == "interrupted":
        if tool is not None and tool.repeatable and call.attempts < MAX_ATTEMPTS:
            return ()
        return (_unknown(request, "the process that ran it stopped"),)
    if call.status == "denied":
        return (_not_run(results.denied(request, call.denial)),)
    if tool is None:
        return (_not_run(results.unknown_tool(request, [each.name for each in config.tools])),)
    if (cause := request.arguments_error) is not None:
        return (_not_run(results.bad_arguments(request, cause)),)
    if turn.uncertain and any(_is_same(request, earlier, tool) for earlier in turn.uncertain):
        return (_not_run(results.not_repeated(request)),)
    if config.max_tool_calls is not None and call.number > config.max_tool_calls:
        return (_not_run(results.not_run(request, "the turn's budget of tool calls is spent")),)
    if tool.transfer_to is not None:
        return _transfer(state, request, tool.transfer_to)
    return ()


def _transfer(state: State, request: ToolCall, agent: str) -> tuple[e.Event, ...]:
    if state.agent != state.config.name or state.agent in (None, agent):
        return (_not_run(results.not_run(request, f"{state.agent} has the conversation")),)
    return e.Transferred(agent), _not_run(ToolResult(request.id, f"Transferred to {agent}."))


def close_calls(turn: Turn, cause: str) -> list[e.Event]:
    """Answer every open call, because the turn is being cut short."""
    return [
        _unknown(call.request, cause)
        if call.attempts
        else _not_run(results.not_run(call.request, cause))
        for call in turn.calls
        if call.status != "finished"
    ]


def lost_track(request: ToolCall, tool: ToolSpec, cause: str) -> e.ToolFinished:
    """A call timed out, or its tool lost touch. If it is repeatable, the model may try again."""
    if tool.repeatable:
        return e.ToolFinished(results.outcome_unknown(request, cause))
    return _unknown(request, cause)


def _unknown(request: ToolCall, cause: str) -> e.ToolFinished:
    return e.ToolFinished(results.outcome_unknown(request, cause), "unknown")


def _not_run(result: ToolResult) -> e.ToolFinished:
    return e.ToolFinished(result, "not_run")


def _is_same(call: ToolCall, other: ToolCall, tool: ToolSpec) -> bool:
    """Whether the tool could receive the same arguments from both, however they are spelled."""
    if call.name != other.name:
        return False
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
