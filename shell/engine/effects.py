"""The table of effects, and those in flight. Each gives the events that say what happened."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, assert_never, cast

from returns.result import Failure

from turnfold.adapters import guards
from turnfold.adapters.stores import StoreError, memory_of
from turnfold.adapters.threads import call_user
from turnfold.adapters.tools.shapes import json_form
from turnfold.core.context import prompts
from turnfold.core.machine import outcomes
from turnfold.core.machine.decider import Action, background_call, stage_of
from turnfold.core.machine.policy.repeats import not_run
from turnfold.core.machine.state import State
from turnfold.core.values import commands as c
from turnfold.core.values import events as e
from turnfold.core.values import results
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.values.frozen import copy_with
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import (
    Document,
    Image,
    Message,
    Text,
    ToolCall,
    ToolResult,
    from_tool,
    reworded,
)
from turnfold.core.values.problem import Problem

from ..bridge import from_user, in_user_loop
from ..errors import or_raise
from . import model_calls, program_steps, tool_calls
from .log import Change
from .registry import BuiltAgent
from .runtime import Effect, Runtime

Performed = c.Question | c.RunTools | c.Remember


def perform(effect: Effect) -> Awaitable[list[e.Event]]:
    match command := cast(Performed, effect.action.command):
        case c.CallModel():
            return model_calls.call(effect, command)
        case c.RunTools():
            return tool_calls.run(effect, command.calls[0])
        case c.StepProgram():
            return program_steps.step(effect)
        case c.ScreenCall(call):
            return tool_calls.screen(effect, call)
        case c.Delegate(call):
            return _delegate(effect, call)
        case c.CheckAnswer(text):
            return _check_answer(effect, text)
        case c.GuardInput(queued):
            return _guard_input(effect, queued)
        case c.GuardAdded(seq, messages):
            return _guard_added(effect, seq, messages)
        case c.GuardResult():
            return _guard_result(effect, command)
        case c.Remember(text, done):
            return _remember(effect, text, done)
        case _:
            assert_never(command)


async def _delegate(effect: Effect, call: ToolCall) -> list[e.Event]:
    delegation, user, guarded = effect.agent.subagents[call.name], effect.runtime.for_user(), None
    if isinstance(prompt := delegation.task_in(call), ToolResult):
        return [await tool_calls.fit_to_store(effect, call, not_run(prompt))]
    registry = effect.agent.below[call.name]
    agent = or_raise(registry.named(registry.first))
    attachments: tuple[Image | Document, ...] = ()
    if not (agent.program or effect.agent.program):  # or else the task is all that it is given
        facts: list[str] = []
        if memory := memory_of(effect.runtime.log.store):
            try:
                found = await memory.recall(
                    prompt, conversation_id=user.conversation_id, user_id=user.user_id
                )
            except StoreError as error:
                return [not_run(results.raised(call, error))]
            facts = [fact.text for fact in found]
        history = effect.action.state.history
        prompt = prompts.subagent_prompt(history, prompt, facts, delegation.history, call.id)
        attachments = prompts.subagent_attachments(history, delegation.history, call.id)
    if own := delegation.agent.guards:  # its parent's have seen the task, as a call
        asking = guards.on_message(
            own, "input", Message("user", (Text(prompt), *attachments)), user
        )
        message, guarded = await in_user_loop(asking)
        if guarded and guarded.action == "blocked":
            refusal = results.blocked(call, guarded.reason)
            return [e.ToolFinished(refusal, "not_run", guarded=guarded)]
        prompt, attachments = message.text, message.attachments
    started = e.ChildStarted(
        e.child_of(call.id), agent.config, prompt, guarded=guarded, attachments=attachments
    )
    return [e.ToolStarted(call.id), started]


async def _check_answer(effect: Effect, text: str) -> list[e.Event]:
    output, validate = effect.agent.output, effect.agent.validate_output
    parsed = output.parse(text) if output else None
    if isinstance(parsed, Failure):
        return [e.AnswerChecked(parsed.failure())]
    passed = e.AnswerChecked(
        value=_as_json(parsed.unwrap()) if parsed and effect.action.path else None
    )
    if validate is None:
        return [passed]
    try:
        value = text if parsed is None else parsed.unwrap()
        complaint = await from_user(call_user(validate, value, effect.runtime.for_user()))
        if not (complaint is None or (isinstance(complaint, str) and complaint.strip())):
            raise TypeError(f"it gave {complaint!r}, and not None or a complaint as text")
    except Exception as error:
        return [model_calls.failure(effect, "validate_output", error)]
    return [passed if complaint is None else e.AnswerChecked(complaint)]


def _as_json(value: object) -> str | None:
    """What a subagent's parent is given, in place of any prose or fence round it."""
    try:
        return dump(json_form(value))
    except (TypeError, ValueError):  # it has no JSON form, so the text must do
        return None


async def _guard_input(effect: Effect, queued: e.InputQueued) -> list[e.Event]:
    work = guards.on_message(
        effect.agent.guards, "input", queued.message, effect.runtime.for_user()
    )
    message, guarded = await in_user_loop(work)
    replaced = message if message is not queued.message else None
    return [e.InputGuarded(guarded or e.Guarded(), queued.seq, replaced)]


async def _guard_added(effect: Effect, seq: int, messages: Sequence[Message]) -> list[e.Event]:
    given, user = effect.agent.guards, effect.runtime.for_user()

    async def ask(message: Message) -> tuple[Message, e.Guarded | None]:
        if (result := message.tool_result) is not None:
            result, verdict = await guards.on_result(given, result, user)
            return from_tool(result), verdict
        if (stage := stage_of(message)) != "input" and stage != "output":
            return message, None
        left, guarded = await guards.on_message(given, stage, message, user)
        is_blocked = guarded is not None and guarded.action == "blocked"
        return reworded(message, "") if is_blocked and message.tool_calls else left, guarded

    return outcomes.of_guarding(seq, [await in_user_loop(ask(each)) for each in messages])


async def _guard_result(effect: Effect, command: c.GuardResult) -> list[e.Event]:
    return [*command.sets, await tool_calls.fit_to_store(effect, command.call, command.finished)]


async def _remember(effect: Effect, text: str, done: e.Distilled) -> list[e.Event]:
    user = effect.runtime.for_user()
    try:
        if (memory := memory_of(effect.runtime.log.store)) is None:
            raise StoreError("the store has no memory")
        facts = prompts.read_facts(text)
        await memory.remember(facts, conversation_id=user.conversation_id, user_id=user.user_id)
    except StoreError as error:
        return [copy_with(done, problem=Problem(error.kind, str(error)))]
    return [done]


Outcome = Sequence[Event] | BaseException  # an exception is for the driver to raise


class InFlight:
    """The effects that a driver has started.

    Each is a task. One that is no longer wanted is cancelled and never waited for, so a tool or a
    model that ignores cancellation holds up nothing.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._loop = runtime, asyncio.get_running_loop()
        self.tasks: dict[Action, tuple[Effect, asyncio.Task[None]]] = {}
        self.finished: list[tuple[Action, Outcome]] = []  # until the driver has stored them
        self._news: asyncio.Future[None] | None = None

    def start(self, action: Action, agent: BuiltAgent, root: State | None = None) -> None:
        effect = Effect(action, agent, self._runtime, self._give_up, root=root)
        caller = self._runtime.observer.waiters_context()
        if caller is not None and background_call(action, self._runtime.state):
            caller = None
        self.tasks[action] = effect, self._loop.create_task(self._perform(effect), context=caller)

    def cancel(self, is_unwanted: Callable[[Action], bool]) -> None:
        for action, (effect, _) in list(self.tasks.items()):
            if is_unwanted(action):
                self._give_up(action, effect.if_cancelled)

    def drop_unheard_reply(self) -> None:
        """The rest of a burst has come, so the model is to be asked again, unless it has spoken."""
        for action, (effect, _) in list(self.tasks.items()):
            is_reply = isinstance(action.command, c.CallModel) and not action.path
            if is_reply and "text" not in effect.shown:
                self._give_up(action, effect.if_cancelled)
                if effect.shown:
                    self._runtime.observer.on_live(Delta("reset"), self._runtime.state)

    async def step_programs(
        self, steps: Sequence[tuple[Action, BuiltAgent]], root: State, seconds: float
    ) -> None:
        """Start these from a draft's state. Wait until they have finished, or for `seconds`."""
        for action, agent in steps:
            self.start(action, agent, root)
        await asyncio.wait([self.tasks[action][1] for action, _ in steps], timeout=seconds)

    def forget(self, count: int) -> None:
        """The first `count` outcomes have been stored."""
        for action, _ in self.finished[:count] if self._runtime.outputs else ():
            if (call := action.call) is not None:
                self._runtime.outputs.pop(call.request.id, None)
        del self.finished[:count]

    async def next_news(self, deadline: int | None) -> None:
        """Wait until an effect has finished, the log has grown, or the deadline has come."""
        self._news = news = self._loop.create_future()
        await asyncio.sleep(0)  # an effect that waits for nothing is done by then
        timer = None
        if deadline is not None:
            seconds = (deadline - self._runtime.log.clock.now_ms()) / 1000
            timer = self._loop.call_later(seconds, self.wake)
        try:
            await news
        finally:
            if timer is not None:
                timer.cancel()

    def wake(self) -> None:
        if self._news is not None and not self._news.done():
            self._news.set_result(None)

    @contextlib.contextmanager
    def watching_log(self) -> Iterator[None]:
        """On the way out, whatever still runs is cancelled."""
        runtime, tracer = self._runtime, self._runtime.tracer
        if tracer is not None:
            runtime.log.on_commit.append(self._trace)
        try:
            with runtime.log.listening(self.wake):
                yield
        finally:
            self.cancel(lambda action: True)
            runtime.executions.close_all()
            if tracer is not None:
                runtime.log.on_commit.remove(self._trace)
                tracer.stop(runtime.state)

    def _trace(self, changes: list[Change[Any]]) -> None:
        """Event by event, as a subagent may end, and leave the state, within one append."""
        assert self._runtime.tracer is not None
        for _, _, after in changes:
            self._runtime.tracer.follow(self._runtime.conversation_in(after))

    async def _perform(self, effect: Effect) -> None:
        action, tracer = effect.action, self._runtime.tracer
        outcome: Outcome
        try:
            outcome = await (tracer.effect(action, perform(effect)) if tracer else perform(effect))
        except GeneratorExit:  # its loop has gone
            raise
        except BaseException as error:
            outcome = error
        self._finish(action, outcome)

    def _give_up(self, action: Action, outcome: Sequence[Event]) -> None:
        if (started := self.tasks.get(action)) is not None:
            self._finish(action, outcome)
            started[1].cancel()

    def _finish(self, action: Action, outcome: Outcome) -> None:
        if self.tasks.pop(action, None) is not None:
            self.finished.append((action, outcome))
            self.wake()
