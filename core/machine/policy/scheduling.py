"""Which open calls run, which wait, and which the loop answers itself.

The promise kept here: a side effect is never repeated without someone choosing to repeat it.
"""

from collections.abc import Collection, Container, Iterable
from functools import partial

from ...context import compaction, notices
from ...context.request import answer, offered
from ...values import commands as c
from ...values import events as e
from ...values import results
from ...values.config import ToolSpec
from ...values.messages import ToolCall, ToolResult
from ..state import Call, State
from .children import outcome
from .repeats import Inherited, is_same, not_run, refusal_to_repeat, unknown

MAX_ATTEMPTS = 3  # of a repeatable call, across crashes
_LOOKAHEAD = 16  # calls that are screened before any starts; it keeps a huge reply linear


def next_for(
    state: State, calls: Collection[Call], inherited: Inherited, stalled: Container[str]
) -> c.Command:
    """For a turn's open calls, or those in the background. `stalled` children can only wait."""
    limit = state.config.max_parallel_tools
    ready: list[tuple[ToolCall, ToolSpec]] = []
    waiting: list[Call] = []
    running = unstarted = 0
    is_behind_exclusive = False
    for index, call in enumerate(calls):
        if call.status == "new" and unstarted >= limit and unstarted >= _LOOKAHEAD:
            break
        tool = state.tool_of(call)
        if settled := _settle(state, call, tool, inherited):
            return settled
        if not is_behind_exclusive and (leaving := _to_background(state, call, tool)):
            return leaving
        if call.status == "running" and e.child_of(call.request.id) not in stalled:
            running += 1
        elif tool is None or call.status in ("running", "deferred", "finished"):
            waiting.append(call)
        elif _needs_screening(state, call, tool, inherited) and not inherited.paused:
            return _lost_in_crash(state, call, calls, inherited) or c.ScreenCall(call.request)
        elif call.status == "awaiting":
            waiting.append(call)
        else:
            unstarted += 1
            if not is_behind_exclusive and not (tool.exclusive and index):
                ready.append((call.request, tool))
        is_behind_exclusive |= tool is not None and tool.exclusive

    if ready and running < limit and not inherited.paused:
        return _start(ready[: limit - running])
    if running:
        return c.AwaitTools()
    return c.Stop("paused") if inherited.paused else _await(state, waiting)


def _lost_in_crash(
    state: State, screened: Call, calls: Iterable[Call], inherited: Inherited
) -> c.Record | c.GuardResult | None:
    """A call that is screened again may come before one that was running. That is settled first."""
    lost = (it for it in calls if it.status == "interrupted") if screened.needs_recheck else ()
    return next(
        filter(None, (_settle(state, it, state.tool_of(it), inherited) for it in lost)), None
    )


def _start(ready: list[tuple[ToolCall, ToolSpec]]) -> c.RunTools | c.Delegate:
    """Subagents first, so that nothing is left to start once `RunTools` is decided."""
    for call, tool in ready:
        if tool.subagent is not None:
            return c.Delegate(call)
    return c.RunTools(tuple([call for call, _ in ready]))


def _await(state: State, waiting: list[Call]) -> c.AwaitApproval | c.AwaitResults:
    part = state.narrowed_to(waiting)
    pending = part.pending_approvals
    return c.AwaitApproval(pending) if pending else c.AwaitResults(part.deferred_calls)


def _needs_screening(state: State, call: Call, tool: ToolSpec, inherited: Inherited) -> bool:
    if call.status != "new":
        return call.needs_recheck
    if tool.guarded or tool.background or "call" in state.config.guards:
        return True
    earlier = inherited.uncertain + inherited.under_way if inherited.asks_tools else ()
    return bool(earlier) and any(other.name == tool.name for other in earlier)


def _settle(
    state: State, call: Call, tool: ToolSpec | None, inherited: Inherited
) -> c.Record | c.GuardResult | None:
    """What becomes of this call without its tool being run, if anything does."""
    request = call.request
    match call.status:
        case "running":
            finished = outcome(state, call) if state.children else None
            return _after_guards(state, call, finished) if finished else None
        case "deferred" | "interrupted" if call.resolution is not None:
            resolved = e.ToolFinished(call.resolution.result, guarded=call.resolution.guarded)
            return _after_guards(state, call, [resolved])
        case "deferred":
            return None
        case "interrupted":
            if tool is not None and tool.repeatable and call.attempts < MAX_ATTEMPTS:
                return None
            return c.Record((unknown(request, "the process that ran it stopped"),))
        case "denied":
            return _answer(results.denied(request, call.approval.denial if call.approval else ""))
        case "finished":
            return _announce(state, call)
        case _:
            return _settle_unstarted(state, call, tool, inherited)


def _settle_unstarted(
    state: State, call: Call, tool: ToolSpec | None, inherited: Inherited
) -> c.Record | None:
    request, config = call.request, state.config
    if call.background is not None:
        return None
    if tool is None and (own := answer(state, request)):
        return c.Record(own)
    if tool is None or (request.name in state.setup.disabled_tools):
        names = [each.name for each in offered(state)]
        return _answer(results.unknown_tool(request, names))
    if (cause := request.arguments_error) is not None:
        return _answer(results.bad_arguments(request, cause))
    may_repeat = inherited.uncertain or inherited.under_way
    if may_repeat and (
        refusal := refusal_to_repeat(request, inherited, partial(is_same, tool=tool))
    ):
        return _answer(refusal)
    if config.max_tool_calls is not None and call.number > config.max_tool_calls:
        return _answer(results.not_run(request, "the turn's budget of tool calls is spent"))
    if tool.transfer_to is not None:
        return _transfer(state, request, tool.transfer_to)
    if call.status == "awaiting" and inherited.denies_approval and call.approval:
        return c.Record((e.CallDenied(call.approval.id, results.NOBODY_APPROVES),))
    return None


def _to_background(state: State, call: Call, tool: ToolSpec | None) -> c.Record | None:
    if tool is None or not tool.background or state.config.foreground_only:
        return None
    if call.background is not None or call.status not in ("awaiting", "cleared"):
        return None
    stand_in = results.under_way(call.request, awaits_approval=call.status == "awaiting")
    return c.Record((e.CallBackgrounded(stand_in),))


def _transfer(state: State, request: ToolCall, agent: str) -> c.Record:
    active = state.setup.agent
    if active != state.config.name or active == agent:
        return _answer(results.not_run(request, f"{active} has the conversation"))
    done = not_run(ToolResult(request.id, f"Transferred to {agent}."))
    return c.Record((e.Transferred(agent), done))


def _announce(state: State, call: Call) -> c.Record | None:
    background = call.background
    if background is None or background.result is None or background.is_announced:
        return None
    notice = notices.end_of_call(call.request, compaction.for_notice(state, background.result))
    return c.Record((e.InputQueued(notice, call_id=call.request.id),))


def _after_guards(state: State, call: Call, events: list[e.Event]) -> c.Record | c.GuardResult:
    """`events` end in a result that no guard may have seen yet."""
    match events:
        case [e.ToolFinished(guarded=None) as finished] if state.guards_result_of(call):
            return c.GuardResult(call.request, finished)
        case _:
            return c.Record(tuple(events))


def _answer(result: ToolResult) -> c.Record:
    return c.Record((not_run(result),))
