"""One turn that nobody else writes to: `run_loop`, and each episode of a group."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from turnfold.adapters import guards
from turnfold.adapters.stores import StoreError
from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.core.groups.decider import TAKEN_OVER
from turnfold.core.kinds import CONVERSATION
from turnfold.core.machine import intents
from turnfold.core.machine.policy.repeats import cut_short
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, ToolCall
from turnfold.core.values.problem import Problem
from turnfold.core.values.results import NOBODY_APPROVES
from turnfold.core.views.replies import Reply, reply_of_turn

from ..bridge import in_user_loop, invoke
from ..errors import LoopError, or_raise
from .clock import current_clock
from .driver import Driver
from .log import Log
from .observer import Observer
from .registry import BuiltAgent, Overrides, Registry
from .runtime import Runtime

Approve = Callable[[ToolCall], Any]

ONE_TURN = Overrides(has_one_turn=True)


async def run_turn(
    agent: BuiltAgent,
    history: Sequence[Message],
    *,
    observer: Observer | None = None,
    approve: Approve | None = None,
    deps: Any = None,
    overrides: Overrides = ONE_TURN,
) -> tuple[State, Reply | Problem]:
    """Answer `history`, in a log that is kept in memory."""
    log = Log(MemoryStore(), current_clock.get().token(), CONVERSATION)
    registry, observer = Registry(agent, overrides), observer or Observer()
    runtime = Runtime(log, registry, observer, deps)
    log.on_commit.append(observer.on_commit)
    bound, guarded = or_raise(registry.named(registry.first)), None
    if bound.guards:
        passed = await in_user_loop(guards.on_history(bound.guards, history, runtime.for_user()))
        history, guarded = passed[0], registry.signed(passed[1], bound)
        if refusal := intents.refusal(guarded):
            return log.state, refusal
    await _append(runtime, lambda _: intents.answer(bound.config, history, guarded))
    outcome = await finish_turn(runtime, approve)
    return log.state, outcome


async def finish_turn(runtime: Runtime, approve: Approve | None) -> Reply | Problem:
    """A call that needs approval is denied unless `approve` says yes."""
    try:
        while True:
            driver = Driver(runtime, may_start_turn=lambda _: False)
            driver.on_cancel = intents.cancel
            await driver.run()
            if not runtime.state.seq:
                return TAKEN_OVER
            outcome = reply_of_turn(runtime.state, 1)
            if isinstance(outcome, Problem) and runtime.state.turn:  # nobody can resume its program
                await _append(runtime, partial(cut_short, problem=outcome))
            if isinstance(outcome, Problem) or (outcome and not outcome.pending):
                return outcome
            for call in outcome.pending if outcome else ():
                verdict = await _ask(runtime, call, approve)
                await _append(runtime, lambda it, verdict=verdict: _judge(it, verdict))  # type: ignore[misc]
    except asyncio.CancelledError:  # the driver sees to this, unless it was not driving
        with contextlib.suppress(StoreError, LoopError):
            await _append(runtime, intents.cancel)
        raise
    finally:
        await runtime.observer.flush()
        await in_user_loop(runtime.registry.clean_up(runtime.log.id))


def _judge(state: State, verdict: e.CallApproved | e.CallDenied) -> Sequence[e.Event]:
    """Nothing, if its time ran out while `approve` was being asked."""
    intent = intents.judge(state, verdict)
    return () if isinstance(intent, Problem) else intent


async def _ask(
    runtime: Runtime, call: ToolCall, approve: Approve | None
) -> e.CallApproved | e.CallDenied:
    if approve is None:
        return e.CallDenied(call.id, NOBODY_APPROVES)
    try:
        if await invoke(approve, call):
            return e.CallApproved(call.id)
    except Exception as error:
        runtime.observer.on_error(error, approve)
    return e.CallDenied(call.id)


async def _append(runtime: Runtime, intent: Callable[[State], Sequence[e.Event]]) -> None:
    def wrapped(whole: Any) -> Sequence[e.Event]:
        return [runtime.wrapped(event) for event in intent(runtime.conversation_in(whole))]

    await runtime.log.append(wrapped)
    await runtime.observer.flush()
