"""What a program's turn does next, and how its waits begin and end."""

from collections.abc import Callable

from ...values import commands as c
from ...values import events as e
from ...values import results
from ...values.jsontext import optional_seconds
from ...values.messages import ToolCall, ToolResult
from ...values.problem import Problem
from ...values.programs import SLEEP, WAIT_FOR, Run
from ..state import State, Turn
from .repeats import Inherited, close_calls, over_limit

_NOT_ASKED = Problem("cancelled", "the program ended without it")


def next_for(
    state: State, turn: Turn, run: Run, inherited: Inherited, for_calls: Callable[[], c.Command]
) -> c.Command:
    """`for_calls` says what the open calls need, if there are any."""
    has_calls, step = turn.calls.count > 0, turn.step
    if step.answer is not None:
        if has_calls and not isinstance(command := for_calls(), c.Idle):
            return command
        problem = None if step.blocked is None else Problem("blocked", step.blocked)
        closing = close_calls(state, turn.calls.each(), _NOT_ASKED)
        return c.Record((*closing, e.TurnEnded(turn.number, problem)))
    if turn.halted or inherited.paused or state.config.program is None:
        return for_calls() if has_calls else c.Stop("failed" if turn.halted else "paused")
    if not has_calls and state.setup.agent != state.config.name:
        return c.Configure(state.setup.agent or "")
    spent = inherited.over_budget or over_limit(state.config, turn)
    if not has_calls:
        return c.Record((e.TurnEnded(turn.number, spent),)) if spent else c.StepProgram()
    if run.has_news and not spent:
        return c.StepProgram()
    # Nothing starts under a new driver until its code has shown which calls it still asks for.
    command = for_calls()
    return command if run.is_replayed or isinstance(command, c.Idle) else c.StepProgram()


# Waits. Each is a deferred call, which a signal or its deadline resolves.


def seconds_of(wait: ToolCall) -> float | None:
    return optional_seconds(wait.arguments.get("seconds" if wait.name == SLEEP else "timeout"))


def begin_wait(call: ToolCall, signals: tuple[e.Signalled, ...]) -> c.Record:
    seconds = seconds_of(call)
    timeout_ms = None if seconds is None else round(seconds * 1000)
    early = [take(call, it, it.seq) for it in signals if awaits(call, it.name)]
    ending = early[:1] or ([end_of_wait(call)] if timeout_ms == 0 else [])
    return c.Record((e.ToolStarted(call.id), e.CallDeferred(call.id, timeout_ms), *ending))


def awaits(call: ToolCall, signal: str) -> bool:
    return call.name == WAIT_FOR and call.arguments.get("name") == signal


def take(call: ToolCall, signal: e.Signalled, seq: int) -> e.CallResolved:
    result = ToolResult(call.id, signal.text, is_json=signal.is_json)
    return e.CallResolved(result, guarded=signal.guarded, signal=seq)


def end_of_wait(call: ToolCall) -> e.CallResolved:
    """Its time is up."""
    if call.name == SLEEP:
        result = ToolResult(call.id, results.NO_OUTPUT, is_json=True)
    else:
        result = results.error(call, "No signal came in time.")
    return e.CallResolved(result, expired=True)
