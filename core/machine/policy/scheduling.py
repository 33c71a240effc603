"""Which open calls run, which wait, and which the loop answers itself.

The promise kept here: a side effect is never repeated without someone choosing to repeat it.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from ...context import compaction, notices
from ...context.request import answer, offered
from ...values import commands as c
from ...values import events as e
from ...values import results
from ...values.config import Config, ToolSpec
from ...values.frozen import copy_with
from ...values.messages import ToolCall, ToolResult, checked_json
from ...values.programs import WAITS
from ..state import UNSTARTED, WAITING, Call, Calls, State, earliest
from .children import after_halt, outcome
from .programs import begin_wait
from .repeats import Inherited, credit_for, not_run, objection, rivals, unknown

MAX_ATTEMPTS = 3  # of a repeatable call, across crashes
_LOOKAHEAD = 16  # calls that are screened before any starts; it keeps a huge reply linear


class _Work(NamedTuple):
    """Some calls, less those that can only wait. One that a crash cut off is in both lists."""

    started: list[Call]  # or denied
    unstarted: list[Call]
    barrier: int | None  # of the first exclusive call, whatever it is doing


def _work_among(calls: Iterable[Call], config: Config, *, with_waiting: bool = False) -> _Work:
    started, unstarted, exclusive = [], [], None
    for call in calls:
        tool = call.tool_in(config)
        if tool is not None and tool.exclusive and not call.background:
            exclusive = earliest((exclusive, _barrier(call, config)))
        if with_waiting or not _can_only_wait(call, tool, config):
            if call.status not in UNSTARTED:
                started.append(call)
            if (call.status in UNSTARTED or call.status == "interrupted") and not call.is_unasked:
                unstarted.append(call)
    return _Work(started, unstarted, exclusive)


def _barrier(exclusive: Call, config: Config) -> int | None:
    """The number after which no call starts. In a program, one that waits holds up no other."""
    if config.program is None:
        return exclusive.number
    if exclusive.status == "running":
        return 0
    return None if exclusive.status in WAITING or exclusive.is_unasked else exclusive.number


def _can_only_wait(call: Call, tool: ToolSpec | None, config: Config) -> bool:
    """Whatever else goes on in the conversation. Such calls cost a step nothing, however many."""
    if call.status == "new":
        return False
    if call.status == "deferred":
        return call.resolution is None
    if call.status == "finished":
        return call.background is not None and call.background.is_announced
    if tool is not None and call.status == "awaiting":
        is_stale = call.approval is not None and call.approval.needs_recheck
        return not (is_stale or _is_for_background(call, tool, config))
    if call.child is None or tool is None or tool.subagent is None:
        return False
    child = call.child.state
    if child.turn is None or not child.turn.calls:
        return child.retry_at is not None
    if child.turn.is_winding_down or (child.turn.run and child.turn.run.has_news):
        return False
    is_busy = any(it.started or it.unstarted for it in _work(child, child.turn.calls, Inherited()))
    return not is_busy and (tool.subagent.asks or not child.pending_approvals)


def _work(state: State, calls: Calls, inherited: Inherited) -> Sequence[_Work]:
    if inherited.denies_approval and calls.waits.approvals:  # they will not wait after all
        return [_work_among(calls.each(), state.setup.config, with_waiting=True)]
    return calls.summaries(_work_among, state.setup.config)


def at_work(state: State, calls: Calls, inherited: Inherited) -> list[Call]:
    """The calls whose subagents may have something to do."""
    return [call for it in _work(state, calls, inherited) for call in it.started if call.child]


def next_for(
    state: State, calls: Calls, inherited: Inherited, is_stalled: Callable[[Call], bool]
) -> c.Command:
    """For a turn's open calls, or those in the background. A stalled subagent can only wait.

    What has started is settled first, so that every unknown outcome is known before more starts.
    """
    work, running, has_unstarted = _work(state, calls, inherited), 0, False
    for started, unstarted, _ in work:
        has_unstarted = has_unstarted or bool(unstarted)
        for call in started:
            if call.status == "running" and call.child is None:
                running += 1
            elif settled := _settle(state, call, is_stalled):
                return settled
            elif call.child is not None:
                running += not is_stalled(call)
    turn = state.turn if state.turn and calls is state.turn.calls else None
    may_start = has_unstarted and not (turn and turn.is_winding_down)
    ready = _ready(state, calls, work, inherited, running) if may_start else []
    if not isinstance(ready, list):
        return ready
    if (room := state.setup.config.max_parallel_tools - running) > 0 and ready:
        return _start(ready[:room])
    if running:
        return c.AwaitTools()
    if turn and turn.halted:
        return c.Stop("failed")
    return c.Stop("paused") if inherited.paused else _await(calls)


def _ready(
    state: State, calls: Calls, work: Sequence[_Work], inherited: Inherited, running: int
) -> list[tuple[ToolCall, ToolSpec]] | c.Record | c.GuardResult | c.ScreenCall:
    """The calls that may start, unless something is to be done about one of them first."""
    config, seen = state.setup.config, 0
    ready: list[tuple[ToolCall, ToolSpec]] = []
    unstarted: Iterable[Call]
    _, unstarted, barrier = work[0]
    if len(work) > 1:
        unstarted = chain.from_iterable(part.unstarted for part in work)
        barrier = earliest(part.barrier for part in work)
    for call in unstarted:
        if seen >= _LOOKAHEAD and seen >= config.max_parallel_tools:
            break
        tool = call.tool_in(config)
        if tool is None or (
            call.request.name in state.setup.disabled_tools and not call.background
        ):
            return _without_tool(state, call.request, tool, inherited)
        if call.status != "interrupted" and (
            settled := _before_start(state, call, tool, inherited)
        ):
            return settled
        is_behind = barrier is not None and call.number > barrier
        if tool.background and not is_behind and (leaving := _to_background(state, call, tool)):
            return leaving
        if not inherited.paused and _needs_screening(state, call, tool, inherited):
            return c.ScreenCall(call.request)
        if call.status != "awaiting":
            seen += 1
            is_early = tool.exclusive and (
                bool(running or ready) if config.program else call is not next(calls.each())
            )
            if not (is_behind or is_early or inherited.paused):
                ready.append((call.request, tool))
    return ready


def _start(ready: list[tuple[ToolCall, ToolSpec]]) -> c.RunTools | c.Delegate:
    """Subagents first, so that nothing is left to start once `RunTools` is decided."""
    for call, tool in ready:
        if tool.subagent is not None:
            return c.Delegate(call)
    return c.RunTools(tuple([call for call, _ in ready]))


def _await(calls: Calls) -> c.AwaitApproval | c.AwaitResults | c.AwaitRetry:
    approvals, deferred, retry_at, _ = calls.waits
    if retry_at is not None:  # that subagent is as good as running
        return c.AwaitRetry(retry_at)
    return c.AwaitApproval(approvals) if approvals else c.AwaitResults(deferred)


def _needs_screening(state: State, call: Call, tool: ToolSpec, inherited: Inherited) -> bool:
    if call.status == "new":
        if tool.guarded or tool.background or "call" in state.setup.config.guards:
            return True
        # Its tool may know it for one of them, though the schema does not.
        is_in_doubt = inherited.uncertain or inherited.uncertain_before
        return bool(is_in_doubt and rivals(call.request, tool, inherited))
    if call.status == "cleared" and call.screened_in != state.epoch:
        return True  # a deploy may have brought other rules and guards
    return call.status in UNSTARTED and call.approval is not None and call.approval.needs_recheck


def _settle(
    state: State, call: Call, is_stalled: Callable[[Call], bool]
) -> c.Record | c.GuardResult | None:
    """What becomes of a call that has started or was denied, if that is known by now."""
    request, resolution = call.request, call.resolution
    match call.status:
        case "running":
            finished = outcome(state, call)
            below = call.child.state.turn if call.child else None
            if not finished and below is not None and below.halted is not None:
                finished = after_halt(state, call, below.halted, is_stalled=is_stalled(call))
            return _after_guards(state, call, finished) if finished else None
        case "deferred" | "interrupted" if resolution is not None:
            is_ours = resolution.expired or state.has_passed(resolution.guarded, call)
            if state.guards_result_of(call) and not is_ours:
                return c.GuardResult(
                    request, e.ToolFinished(resolution.result, resolved=resolution.seq)
                )
            return c.Record((e.ToolFinished(resolution.result, guarded=resolution.guarded),))
        case "interrupted":
            tool = state.tool_of(call)
            if tool is not None and tool.repeatable and call.attempts < MAX_ATTEMPTS:
                return None
            return c.Record((unknown(request, "the process that ran it stopped"),))
        case "denied":
            return _answer(results.denied(request, call.approval.denial if call.approval else ""))
        case _:
            return _announce(state, call)


def _without_tool(
    state: State, request: ToolCall, tool: ToolSpec | None, inherited: Inherited
) -> c.Record:
    if state.config.program == "workflow" and request.name in WAITS:
        return begin_wait(request, inherited.signals)
    if tool is None and (own := answer(state, request)):
        return c.Record(own)
    return _answer(results.unknown_tool(request, [each.name for each in offered(state)]))


def _before_start(
    state: State, call: Call, tool: ToolSpec, inherited: Inherited
) -> c.Record | c.GuardResult | None:
    """What becomes of this call in place of its tool being run, if anything does."""
    request, config, approval = call.request, state.setup.config, call.approval
    if call.status == "new" and (cause := request.arguments_error) is not None:
        return _answer(results.bad_arguments(request, cause))
    is_creditable = call.status == "new" and inherited.credits.held and not tool.repeatable
    if is_creditable and (credit := credit_for(request, tool, inherited.credits)):
        return _spend(state, request, credit, inherited.credits.bundle(credit.call.id))
    if inherited.uncertain or inherited.uncertain_before or inherited.under_way.count:
        if isinstance(attempts := objection(call, tool, inherited), ToolResult):
            return _answer(attempts)
        if attempts and approval and not approval.needs_recheck:
            return _ask_again(state, request, attempts)
    if call.background is not None:
        return None
    if config.max_tool_calls is not None and call.number > config.max_tool_calls:
        return _past_budget(state, call.number)
    if tool.transfer_to is not None:
        return _transfer(state, request, tool.transfer_to)
    if call.status == "awaiting" and inherited.denies_approval and approval:
        return c.Record((e.CallDenied(approval.id, results.NOBODY_APPROVES),))
    return None


def _spend(
    state: State, call: ToolCall, credit: e.Credit, bundle: list[e.Credit]
) -> c.Record | c.GuardResult:
    config = state.config
    result = results.capped(credit.result, call, config.max_result_chars)
    tool = config.tool(call.name)
    if config.program is None and not (tool and tool.final):  # whose result is the user's answer
        result = results.from_credit(result, state.at - credit.at, credit.asked and credit.call)
    sets = tuple(e.ValueSet("state", it.key, it.json) for each in bundle for it in each.sets)
    finished = copy_with(not_run(result), credit=credit.call.id, ran_at=credit.at)
    if "result" in config.guards:  # they may not be those that saw it
        return c.GuardResult(call, finished, sets)
    return c.Record((*sets, finished))


def _ask_again(state: State, call: ToolCall, attempts: tuple[str, ...]) -> c.Record:
    """Under a new id, so that no verdict counts that was given without the warning."""
    id, checked = f"{call.id}-{state.seq}", checked_json(call)
    return c.Record((e.CallScreened(call.id, True, checked=checked, new_id=id, repeats=attempts),))


def _past_budget(state: State, number: int) -> c.Record:
    """This call, and with it all the new ones after it."""
    calls = state.turn.calls.each() if state.turn else ()
    late = (
        it for it in calls if it.number == number or (it.number > number and it.status == "new")
    )
    cause = "the turn's budget of tool calls is spent"
    return c.Record(tuple(not_run(results.not_run(call.request, cause)) for call in late))


def _is_for_background(call: Call, tool: ToolSpec, config: Config) -> bool:
    return tool.background and call.background is None and not config.foreground_only


def _to_background(state: State, call: Call, tool: ToolSpec) -> c.Record | None:
    """A program's call stays in its turn, even if a deploy has put a model in its place."""
    config = state.setup.config
    if state.turn is not None and state.turn.run is not None:
        return None
    if call.status not in ("awaiting", "cleared") or not _is_for_background(call, tool, config):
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
    result = compaction.for_notice(state, background.result)
    notice = notices.end_of_call(call.request, result, background.outcome)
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
