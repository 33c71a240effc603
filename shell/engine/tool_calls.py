"""The effects that screen a call, and run it."""

import asyncio
import inspect
from collections.abc import Sequence
from functools import partial
from typing import TypeGuard

from turnfold.adapters import guards
from turnfold.adapters.threads import report, user_threads
from turnfold.adapters.tools import (
    CheckedTool,
    Deferred,
    OutcomeUnknown,
    Tool,
    ToolContext,
    as_checked,
    values_set,
)
from turnfold.adapters.tools.function_tool import FunctionTool
from turnfold.core.machine import outcomes
from turnfold.core.machine.outcomes import Screening
from turnfold.core.machine.policy.repeats import lost_track, not_run
from turnfold.core.machine.state import Call
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.messages import Document, Image, ToolCall, ToolResult, with_checked
from turnfold.core.views import progress

from ..bridge import call_soon, from_user, in_user_loop
from .model_calls import is_on_offer
from .runtime import Effect

_MEDIA = (Image, Document)


async def screen(effect: Effect, request: ToolCall) -> list[e.Event]:
    """Ask the agent's code all that the core needs to know before a call may start."""
    call, tool = effect.action.call, effect.agent.tools.get(request.name)
    assert call is not None
    if tool is None:
        return [not_run(results.unknown_tool(request, effect.agent.tools))]
    root = effect.runtime.state
    found = await in_user_loop(_screen(effect, tool, call, outcomes.rivals_of(effect.action, root)))
    if isinstance(found, Screening):
        return [outcomes.of_screening(effect.action, root, found)]
    return [await fit_to_store(effect, request, found)]


async def _screen(
    effect: Effect, tool: CheckedTool, call: Call, rivals: Sequence[ToolCall]
) -> Screening | e.ToolFinished:
    """Check the arguments, ask the guards, and ask the tool's rule, in that order."""
    agent, user, check = effect.agent, effect.runtime.for_user(), partial(checked, effect, tool)
    if isinstance(proposed := check(call.proposed or call.request), ToolResult):
        return not_run(proposed)
    request, guarded = await guards.on_call(agent.guards, proposed, user, check)
    earlier = call.request.checked_arguments if call.proposed else None
    if earlier and isinstance(request, ToolCall) and tool.are_same(earlier, request.arguments):
        request = check(call.request)  # with the defaults that were generated for it then
    if isinstance(request, ToolResult):
        return e.ToolFinished(request, "not_run", guarded=guarded)
    verdict = False if call.approval else await _ask_rule(effect, tool, request)
    if isinstance(verdict, ToolResult):
        return not_run(verdict)
    same_as = [other.id for other in rivals if tool.is_same(request, other)]
    is_enabled = call.status == "new" or await is_on_offer(effect, request.name)
    return Screening(request, bool(verdict), guarded, proposed, same_as, is_enabled)


async def _ask_rule(effect: Effect, tool: CheckedTool, call: ToolCall) -> bool | ToolResult:
    try:
        return tool.spec.guarded and await from_user(
            tool.needs_approval(call, effect.runtime.for_user())
        )
    except Exception as error:
        report(f"the approval rule of {call.name}", error, effect.agent.hides_errors)
        return True  # when in doubt, ask


def checked(effect: Effect, tool: Tool, call: ToolCall) -> ToolCall | ToolResult:
    """The call with what its function would get, or else why it could never run."""
    try:
        answer = as_checked(tool).check(call)
    except Exception as error:  # from a validator of the user's
        report(f"checking the arguments of {call.name}", error, effect.agent.hides_errors)
        return results.raised(call, error)
    return answer if isinstance(answer, ToolResult) else with_checked(call, answer)


async def run(effect: Effect, request: ToolCall) -> list[e.Event]:
    call, tool = effect.action.call, effect.agent.tools.get(request.name)
    assert call is not None
    if tool is None:
        return [e.ToolFinished(results.unknown_tool(request, effect.agent.tools))]
    context, timer = _tool_context(effect, call), None
    if tool.timeout is not None:
        timer = asyncio.get_running_loop().call_later(
            tool.timeout, _time_out, effect, tool, request
        )
    try:
        attempt = _attempt(effect, tool, call, context)
        event = await (attempt if _is_plain(tool) else in_user_loop(attempt))
    except asyncio.CancelledError:  # unless that was the driver, which no longer asks
        effect.give_up(effect.action, [lost_track(request, tool.spec, "it was cancelled")])
        raise
    finally:
        if timer is not None:
            timer.cancel()
    effect.runtime.outputs.pop(request.id, None)
    if isinstance(event, e.ToolFinished):
        # A program is told that a call with invalid arguments did not run.
        if (
            effect.agent.program
            and event.result.is_error
            and event.result == checked(effect, tool, request)
        ):
            event = not_run(event.result)
        event = await fit_to_store(effect, request, event)
    if changes := values_set(context):
        return [*(e.ValueSet("state", key, json) for key, json in changes), event]
    return [event]


def _is_plain(tool: Tool) -> TypeGuard[FunctionTool]:
    """A plain function goes straight to its thread, as it needs no loop of the user's."""
    return isinstance(tool, FunctionTool) and not tool.is_async


async def _attempt(
    effect: Effect, tool: Tool, call: Call, context: ToolContext
) -> e.ToolFinished | e.CallDeferred:
    request = call.request
    try:
        if _is_plain(tool):
            done = await user_threads.run(tool.start, request, context)
            value = await in_user_loop(done) if inspect.isawaitable(done) else done
        else:
            value = await tool.run(request, context)
    except OutcomeUnknown as cause:
        return lost_track(request, tool.spec, str(cause))
    except (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        report(f"the tool {request.name}", error, effect.agent.hides_errors)
        if (tracer := effect.runtime.tracer) is not None:
            tracer.raised(request, error)
        return e.ToolFinished(results.raised(request, error))
    if isinstance(value, ToolResult):
        odd = value.attachments and [it for it in value.attachments if not isinstance(it, _MEDIA)]
        return e.ToolFinished(results.not_a_result(request, odd[0]) if odd else value)
    if not isinstance(value, Deferred):
        return e.ToolFinished(results.not_a_result(request, value))
    if effect.runtime.registry.overrides.has_one_turn:
        return e.ToolFinished(results.cannot_wait(request), "unknown")
    return e.CallDeferred(
        request.id, None if value.timeout is None else round(value.timeout * 1000)
    )


def _time_out(effect: Effect, tool: Tool, request: ToolCall) -> None:
    cause = f"it timed out after {tool.timeout:g} s"
    effect.give_up(effect.action, [lost_track(request, tool.spec, cause)])


async def fit_to_store(effect: Effect, call: ToolCall, event: e.ToolFinished) -> e.ToolFinished:
    """Guarded, and then capped, so that no cut hides anything from a guard."""
    agent, config = effect.agent, effect.action.state.config
    if (agent.hides_errors or "result" in config.guards) and event.guarded is None:
        work = guards.on_result(agent.guards, event.result, effect.runtime.for_user())
        result, guarded = await in_user_loop(work)
        event = copy_with(event, result=result, guarded=guarded)
    limit, tool = config.max_result_chars, agent.tools.get(call.name)
    if tool and tool.max_result_chars and not config.program:
        limit = min(limit, tool.max_result_chars)
    result = results.capped(event.result, call, limit)
    return event if result is event.result else copy_with(event, result=result)


def _tool_context(effect: Effect, call: Call) -> ToolContext:
    runtime, id = effect.runtime, call.request.id
    # A guard would not see what a tool shows of its output.
    is_shown = runtime.observer.wants_progress and not effect.agent.hides_errors
    show = partial(_show, effect, call.request, asyncio.get_running_loop()) if is_shown else None
    setup = runtime.state.setup
    return ToolContext(
        conversation_id=runtime.log.id,
        user_id=setup.user_id,
        deps=runtime.deps,
        values=setup.values,
        call_id=id,
        idempotency_key=call.key,
        store=runtime.log.store,
        show=show,
        on_cut_off=None if effect.agent.hides_errors else partial(runtime.outputs.__setitem__, id),
    )


def _show(effect: Effect, call: ToolCall, loop: asyncio.AbstractEventLoop, text: str) -> None:
    def show() -> None:
        root = effect.runtime.state
        if not outcomes.is_overtaken(effect.action, root):
            item = progress.of_running_tool(call, text, effect.runtime.log.clock.now_ms())
            effect.runtime.observer.on_live(
                progress.from_child(root, effect.action.path, item), root
            )
            effect.runtime.observer.flush_soon()

    call_soon(loop, show)
