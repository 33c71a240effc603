"""The effects other than running tools. Each gives the events that say what happened."""

import asyncio
from collections.abc import Sequence
from typing import assert_never

from returns.result import Failure

from turnfold.core.context.request import admit, build_request, window_start
from turnfold.core.machine.decider import decide
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.messages import ToolCall
from turnfold.core.values.problem import Problem
from turnfold.core.views.progress import thinking

from ..sync.calls import in_user_loop
from .setting import Setting


async def perform(setting: Setting, command: c.Effect, state: State) -> Sequence[e.Event]:
    match command:
        case c.CallModel():
            if command.delay_ms:
                await asyncio.sleep(command.delay_ms / 1000)
                state = setting.journal.state
                if decide(state) != command:  # paused meanwhile, say
                    return ()
            return [await _call_model(setting, command.model, state)]
        case c.ScreenCall(call):
            return [await _screen(setting, call, state)]
        case c.CheckAnswer(text):
            output = setting.agent(state)._output
            parsed = output.parse(text) if output else None
            return [e.AnswerChecked(parsed.failure() if isinstance(parsed, Failure) else None)]
        case c.Summarize() | c.Distill():
            from . import sidejobs  # which runs drivers of its own

            with setting.spans.inside_turn():
                return [await sidejobs.perform(setting, command, state)]
        case _:
            assert_never(command)


async def _call_model(setting: Setting, index: int, state: State) -> e.Event:
    world, audience = setting.journal.world, setting.audience
    stream = state.config.models[index].stream
    request = build_request(
        state, index, stream=audience.wants_deltas if stream is None else stream
    )
    began = world.now_ms()
    audience.on_live(thinking(began), state)
    await audience.flush()
    answer = await _ask(setting, index, request, state)
    took_ms = world.now_ms() - began
    if isinstance(answer, Fault):
        return e.ModelFailed(
            answer,
            world.jitter(),
            model=index,
            basis=state.seq,
            streamed=request.stream,
            took_ms=took_ms,
        )
    return e.ModelReplied(
        admit(state, answer),
        answer.stop,
        answer.usage,
        answer.context_tokens,
        window_start(state),
        model=index,
        basis=state.seq,
        streamed=request.stream,
        took_ms=took_ms,
    )


async def _ask(setting: Setting, index: int, request: Request, state: State) -> Response | Fault:
    loop, audience = asyncio.get_running_loop(), setting.audience
    has_shown = False

    def show(delta: Delta) -> None:
        nonlocal has_shown
        has_shown = True
        if asyncio.get_running_loop() is loop:
            audience.on_live(delta, state)
        else:
            loop.call_soon_threadsafe(audience.on_live, delta, state)

    try:
        result = await in_user_loop(setting.model(state, index).respond(request, show))
        answer = result.failure() if isinstance(result, Failure) else result.unwrap()
    except Exception as error:
        answer = Fault(Problem("model_error", f"{type(error).__name__}: {error}"))
    if has_shown and isinstance(answer, Fault):
        show(Delta("reset"))
    return answer


async def _screen(setting: Setting, call: ToolCall, state: State) -> e.Event:
    tool = setting.tool(state, call.name)
    try:
        verdict = await in_user_loop(tool.screen(call))
    except Exception as error:
        setting.audience.on_error(error, tool)
        verdict = True  # when in doubt, ask
    if isinstance(verdict, bool):
        return e.CallScreened(call.id, verdict)
    return e.ToolFinished(results.capped(verdict, call, state.config.max_result_chars), "not_run")
