"""One turn that nobody else writes to: `run_loop`, and each episode of a group."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from turnfold.adapters import guards
from turnfold.adapters.stores import StoreError
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.adapters.tools import ToolContext
from turnfold.core.groups.decider import TAKEN_OVER
from turnfold.core.machine import intents, waits
from turnfold.core.machine.reducer import step
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, ToolCall
from turnfold.core.values.problem import Problem
from turnfold.core.values.results import NOBODY_APPROVES
from turnfold.core.views.replies import Reply, reply_of_turn

from ..bridge import in_user_loop, invoke
from ..errors import LoopError, loop_error
from .clock import current_clock
from .context import Context
from .driver import Driver
from .log import Draft, Log
from .observer import Observer
from .registry import BuiltAgent, Options, Registry

Approve = Callable[[ToolCall], Any]

ONE_TURN = Options(has_one_turn=True)


async def run_turn(
    agent: BuiltAgent,
    history: Sequence[Message],
    *,
    observer: Observer | None = None,
    approve: Approve | None = None,
    deps: Any = None,
    on_behalf_of: ToolContext | None = None,
    options: Options = ONE_TURN,
) -> tuple[State, Reply | Problem]:
    """Answer `history`, in a log that is kept in memory."""
    log = Log(MemoryStore(), current_clock.get().token(), State(), step)
    registry, observer = Registry(agent, options), observer or Observer()
    context = Context(log, registry, observer, deps, on_behalf_of=on_behalf_of)
    log.on_commit = observer.on_commit
    if isinstance(bound := registry.named(registry.first), Problem):
        raise loop_error(bound)
    guarded = None
    if bound.guards:
        passed = await in_user_loop(guards.on_history(bound.guards, history, context.for_user()))
        history, guarded = passed
        if refusal := intents.refusal(guarded):
            return log.state, refusal
    await _append(context, lambda _: intents.answer(bound.config, history, guarded))
    outcome = await finish_turn(context, approve)
    return log.state, outcome


async def finish_turn(context: Context, approve: Approve | None) -> Reply | Problem:
    """A call that needs approval is denied unless `approve` says yes."""
    try:
        while True:
            driver = Driver(context, may_start_turn=lambda _: False)
            driver.on_cancel = intents.cancel
            await driver.run()
            if not context.state.seq:
                return TAKEN_OVER
            outcome = reply_of_turn(context.state, 1)
            if isinstance(outcome, Problem) or (outcome and not outcome.pending):
                return outcome
            for call in outcome.pending if outcome else ():
                verdict = await _ask(context, call, approve)
                await _append(context, lambda it, verdict=verdict: _judge(it, verdict))  # type: ignore[misc]
    except asyncio.CancelledError:  # the driver sees to this, unless it was not driving
        with contextlib.suppress(StoreError, LoopError):
            await _append(context, intents.cancel)
        raise
    finally:
        await context.observer.flush()
        await in_user_loop(context.registry.clean_up())


def _judge(state: State, verdict: e.CallApproved | e.CallDenied) -> Sequence[e.Event]:
    """Nothing, if its time ran out while `approve` was being asked."""
    intent = intents.judge(state, verdict)
    return () if isinstance(intent, Problem) else intent


async def _ask(
    context: Context, call: ToolCall, approve: Approve | None
) -> e.CallApproved | e.CallDenied:
    if approve is None:
        return e.CallDenied(call.id, NOBODY_APPROVES)
    try:
        if await invoke(approve, call):
            return e.CallApproved(call.id)
    except Exception as error:
        context.observer.on_error(error, approve)
    return e.CallDenied(call.id)


async def _append(context: Context, intent: Callable[[State], Sequence[e.Event]]) -> None:
    def write(draft: Draft[Any]) -> None:
        while expired := waits.overdue(context.conversation_in(draft.state), draft.now):
            draft.add([context.wrapped(event) for event in expired])
        draft.add([context.wrapped(it) for it in intent(context.conversation_in(draft.state))])

    await context.log.commit(write, fresh=True)
    await context.observer.flush()
