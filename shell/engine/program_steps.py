"""The effect that has a program take its next step, and the programs that a driver keeps alive."""

from decimal import Decimal

from turnfold.adapters import guards
from turnfold.core.machine import outcomes
from turnfold.core.machine.state import Calls, State
from turnfold.core.values import events as e
from turnfold.core.values.messages import Message, said
from turnfold.core.values.problem import Problem
from turnfold.core.values.programs import WAITS, Run

from ..bridge import in_user_loop
from .execution import Answer, Execution, Failed, Step
from .model_calls import is_on_offer
from .runtime import Effect

_CANNOT_WAIT = Problem("program_error", "only a conversation can wait for a signal, or sleep")


async def step(effect: Effect) -> list[e.Event]:
    state, agent, root = effect.action.state, effect.agent, effect.root or effect.runtime.state
    assert state.turn is not None and state.turn.run is not None
    run = state.turn.run
    step = await _advance(effect, run, state.turn.calls, root)
    seen, end = len(run.outcomes), step.end
    if effect.runtime.registry.overrides.has_one_turn and any(
        it.name in WAITS for it in step.calls
    ):
        end = Failed(_CANNOT_WAIT)

    events: list[e.Event] = []
    returned_json = isinstance(end, Answer) and end.is_json
    has_news = step.readings or step.undelivered or step.unasked != run.unasked or returned_json
    if has_news or not (step.calls or end):
        ran = e.ProgramRan(seen, step.unasked, step.readings, returned_json, step.undelivered)
        events.append(ran)
    if isinstance(end, Failed):
        return [*events, e.ProgramFailed(end.problem, end.call_id, seen, end.handled_by)]
    if isinstance(end, Answer):
        message, guarded = said("assistant", end.text), None
        if "output" in state.config.guards:
            asking = guards.on_message(
                agent.guards, "output", message, effect.runtime.for_user(root)
            )
            message, guarded = await in_user_loop(asking)
        free = Decimal(0)
        return [
            *events,
            e.ModelReplied(message, basis=state.seq, seen=seen, cost=free, guarded=guarded),
        ]
    if step.calls:
        if agent.switches or state.setup.disabled_tools:
            user = effect.runtime.for_user(root)
            off = [name for name in agent.switches if not await is_on_offer(effect, name, user)]
            events += outcomes.of_preparing(state, "", tuple(off))
        events.append(e.ModelReplied(Message("tool_call", step.calls), basis=state.seq, seen=seen))
    return events


async def _advance(effect: Effect, run: Run, calls: Calls, root: State) -> Step:
    agent, alive, path = effect.agent, effect.runtime.executions, effect.action.path
    assert agent.program is not None
    execution = alive.take(path, run) or Execution(
        agent.program, run, effect.runtime.for_user(root), hides_errors=agent.hides_errors
    )
    try:
        on_thread = effect.runtime.log.clock.on_thread
        step = await on_thread(execution.step, run, calls, agent.inner_tools, root.setup.values)
    except BaseException:  # its thread may still be at work
        alive.close(execution)
        raise
    if step.end is None:
        alive.keep(path, execution, root)
    else:
        alive.close(execution)
    return step
