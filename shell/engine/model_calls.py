"""The effect that calls a model."""

import asyncio
import threading

from attrs import evolve
from returns.result import Failure

from turnfold.adapters import guards
from turnfold.adapters.stores.plain import is_plain
from turnfold.adapters.threads import call_user, report
from turnfold.adapters.tools import RunContext
from turnfold.core import serving
from turnfold.core.context.request import build_request
from turnfold.core.machine import outcomes
from turnfold.core.machine.decider import agenda
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.problem import Problem, kind_and_words, words_of
from turnfold.core.views import progress

from ..bridge import from_user, in_user_loop
from .runtime import Answer, Effect, Runtime


async def call(effect: Effect, command: c.CallModel) -> list[e.Event]:
    action, agent, runtime = effect.action, effect.agent, effect.runtime
    state, observer = action.state, runtime.observer
    if command.delay_ms:
        await asyncio.sleep(command.delay_ms / 1000)
        due = (
            it for it in agenda(runtime.state) if it.path == action.path and it.command == command
        )
        if (still_due := next(due, None)) is None:  # paused meanwhile, say
            return []
        state = still_due.state
    is_dynamic = agent.instructions or agent.switches
    if (is_dynamic or outcomes.has_been_prepared(state)) and (
        changes := await _prepare(effect, state)
    ):
        return changes
    stream = state.setup.config.models[command.model].stream
    if stream is None:
        stream = observer.wants_deltas and not action.path
    request = build_request(state, command.model, stream=stream)
    if observer.wants_progress:
        thinking = progress.thinking(runtime.log.clock.now_ms())
        observer.on_live(progress.from_child(runtime.state, action.path, thinking), runtime.state)
        await observer.flush()
    work = _ask(effect, state, command.model, request)
    _, event = await (runtime.tracer.model(action, request, work) if runtime.tracer else work)
    return [event]


async def _prepare(effect: Effect, state: State) -> list[e.Event]:
    """Ask the agent's functions. If they change nothing, nothing is logged."""
    if state.turn and state.turn.step.is_prepared:
        return []
    agent, user = effect.agent, effect.runtime.for_user()
    try:
        text = agent.instructions and await from_user(call_user(agent.instructions, user))
        if not isinstance(text, str | None):
            raise TypeError(f"it gave {type(text).__name__}, and not text")
    except Exception as error:
        return [failure(effect, "instructions", error)]
    disabled = [name for name in agent.switches if not await is_on_offer(effect, name)]
    return outcomes.of_preparing(state, text or "", tuple(disabled))


async def is_on_offer(effect: Effect, tool: str, user: RunContext | None = None) -> bool:
    if (is_enabled := effect.agent.switches.get(tool)) is None:
        return True
    try:
        return bool(await from_user(call_user(is_enabled, user or effect.runtime.for_user())))
    except Exception as error:  # which has not shown the tool to be allowed
        report(f"`enabled` of the tool {tool}", error, effect.agent.hides_errors)
        return False


def failure(effect: Effect, function: str, error: Exception) -> e.TurnEnded:
    """A function of the agent's has raised, and the turn cannot go on without it."""
    report(function, error, effect.agent.hides_errors)
    detail = "" if effect.agent.hides_errors else f": {words_of(error)}"
    problem = Problem("handler_error", f"{function} raised {type(error).__name__}{detail}")
    return e.TurnEnded(effect.action.state.turns_begun, problem)


async def _ask(effect: Effect, state: State, index: int, request: Request) -> Answer:
    agent, runtime, clock = effect.agent, effect.runtime, effect.runtime.log.clock
    is_held_back = "output" in state.setup.config.guards
    stream = _Stream(effect) if request.stream and not effect.action.path else None
    began, model = clock.now_ms(), agent.models[index]
    try:
        show = stream.show if stream and not is_held_back else _ignore
        agent.prices.expect(request.model)
        responding = model.respond(request, show)
        is_users = getattr(model, "needs_user_loop", True)  # the hop there costs 8% of a step
        result = await (from_user(responding) if is_users else responding)
        given = result.failure() if isinstance(result, Failure) else result.unwrap()
        answer = outcomes.recognised(given)
    except Exception as error:
        answer = Fault(Problem("model_error", kind_and_words(error)))
    may_wait = outcomes.may_be_waited_out(answer, effect.action.path)
    event = outcomes.of_model(
        state,
        answer,
        index,
        streamed=request.stream,
        took_ms=clock.now_ms() - began,
        jitter=0.0 if isinstance(answer, Response) else clock.jitter(),
        retry_for_ms=await _retry_for_ms(runtime, state) if may_wait else 0,
        cost=agent.prices.cost(request.model, answer),
    )
    if is_held_back or stream:
        effect.if_cancelled = outcomes.bills(effect.action, [event])
    if is_held_back and isinstance(answer, Response):
        work = guards.on_message(agent.guards, "output", answer.message, runtime.for_user())
        message, guarded = await in_user_loop(work)
        answer = evolve(answer, message=message)
        event = copy_with(event, message=outcomes.to_store(answer), guarded=guarded)
        if stream and message.text:
            stream.show(Delta("text", message.text))
    if stream:
        await stream.end(is_discarded=not isinstance(answer, Response))
    return answer, event


async def _retry_for_ms(runtime: Runtime, failing: State) -> int:
    """A worker waits out an outage. A caller does so only where it has taken a worker's place."""
    if (given := runtime.registry.overrides.retry_for_ms) is not None:
        return given
    if failing.turn and (outage := failing.turn.step.outage):
        return outage.retry_for_ms
    log, root = runtime.log, runtime.state
    if is_plain(log.store) or not serving.answers_others(root, runtime.own_inputs):
        return 0
    servers = await log.patiently(log.store.servers, log.clock.now_ms())
    return serving.retry_for_others_ms(root, servers)


def _ignore(delta: Delta) -> None:
    pass


class _Stream:
    """Passes a model's deltas to the observer, from whichever thread they come."""

    def __init__(self, effect: Effect) -> None:
        self._observer, self._basis = effect.runtime.observer, effect.runtime.state
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._task = asyncio.current_task()
        self._shown, self._is_over = effect.shown, False

    def show(self, delta: Delta) -> None:
        self._shown.add(delta.type)
        if threading.get_ident() == self._thread:
            self._pass_on(delta)
        elif not self._is_over:
            self._loop.call_soon_threadsafe(self._pass_on, delta)

    async def end(self, *, is_discarded: bool) -> None:
        await asyncio.sleep(0)  # for those that another thread has sent
        if is_discarded and self._shown:
            self._pass_on(Delta("reset"))
        self._is_over = True

    def _pass_on(self, delta: Delta) -> None:
        if not self._is_over and not (self._task and self._task.cancelling()):
            self._observer.on_live(delta, self._basis)
