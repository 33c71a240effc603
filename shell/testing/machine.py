"""A Hypothesis state machine that takes an agent through sends, approvals, cancels and crashes."""

import asyncio
import random
from collections import Counter
from collections.abc import Collection, Coroutine
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from returns.result import Failure, Success

from turnfold.adapters.stores.in_memory import MemoryStore
from turnfold.adapters.tools import Deferred, OutcomeUnknown
from turnfold.adapters.tools.results import as_result
from turnfold.core import replay
from turnfold.core.machine.tree import unnest
from turnfold.core.values.events import ToolStarted
from turnfold.core.values.exchange import Response
from turnfold.core.values.jsontext import dump, parse
from turnfold.core.values.messages import Text, ToolCall, ToolResult, from_model
from turnfold.core.values.programs import WAIT_FOR

from ..agent import Agent
from ..conversation import AsyncConversation
from ..session import session_of
from ..substitutes import argument_schema
from . import samples
from .processes import Process, VirtualClock, VirtualLoop
from .promises import assert_promises, unpaired
from .stand_ins import ModelCall, StandIns, ToolRun
from .strategies import TEXT, DrawnDice, valid_under

_SETTLE = 10  # virtual seconds after each rule: longer than any back-off
_ENDINGS = ["returns", "returns", "raises", "is lost", "defers"]
_WORDS = TEXT.filter(str.strip)


class AgentMachine(RuleBasedStateMachine):
    """Subclass it, set `agent`, and give its `TestCase` to your test runner.

    The agent's models are never called: Hypothesis writes the replies. Its tools do not run
    unless they are named in `real_tools`. Its approval rules, guards and other functions do run,
    and so does a workflow, whose tools give values of their return types.

    Your own invariants can read `chat`, `tool_runs` and `approved`.
    """

    agent: Agent
    real_tools: Collection[str] = ()
    deps: Any = None

    def __init__(self) -> None:
        super().__init__()
        if not isinstance(getattr(self, "agent", None), Agent):
            raise TypeError(f"set {type(self).__name__}.agent to the Agent that it should test")
        self.approved: list[ToolCall] = []
        self._stand_ins = StandIns(self.agent, self.real_tools)
        self._loop, self._disk = VirtualLoop(), MemoryStore()
        self._clock = VirtualClock(self._loop, random.Random(0))
        self._locks: dict[str, Process] = {}
        self._start_process()

    @property
    def tool_runs(self) -> list[ToolCall]:
        """Each call that has reached a tool, once for every attempt."""
        return [run.call for run in self._stand_ins.runs]

    def arguments(self, tool: str, schema: dict[str, Any]) -> st.SearchStrategy[Any]:
        """What the model passes to a tool. Override it to aim at the values that matter."""
        return valid_under(dump(schema))

    def signals(self, name: str) -> st.SearchStrategy[Any]:
        """The values of the signals that a workflow waits for. Override it to give its own kind."""
        return st.just("done")

    @rule(data=st.data(), when=st.sampled_from(["after_turn", "next_step", "now"]))
    def send(self, data: st.DataObject, when: Any) -> None:
        schema = argument_schema(self.agent)
        texts = valid_under(dump(schema)).map(dump) if schema else _WORDS
        text = data.draw(texts, label="message")
        self._call(self.chat.send_message(text, when=when))

    @precondition(lambda self: self._waiting_calls())
    @rule(data=st.data(), count=st.integers(1, 3))
    def model_calls_tools(self, data: st.DataObject, count: int) -> None:
        calls = []
        tools = self._waiting_calls()[0].request.tools
        for _ in range(count if tools else 0):
            tool = tools[data.draw(st.integers(0, len(tools) - 1), label="tool")]
            arguments = self.arguments(tool.name, parse(tool.schema))
            calls.append(ToolCall("", tool.name, dump(data.draw(arguments, label=tool.name))))
        self._reply(Success(Response(from_model(tuple(calls)))))

    @precondition(lambda self: self._waiting_calls())
    @rule(data=st.data(), how=st.sampled_from(["answers", "answers", "repeats", "fails"]))
    def model_replies(self, data: st.DataObject, how: str) -> None:
        if how == "fails":
            self._reply(Failure(samples.fault(DrawnDice(data.draw))))
        elif how == "repeats" and self.tool_runs:
            self._reply(Success(Response(from_model((self.tool_runs[-1],)))))
        else:
            schema = self._waiting_calls()[0].output_schema
            answers = TEXT if schema is None else valid_under(schema).map(dump) | TEXT
            self._reply(Success(Response(from_model((Text(data.draw(answers, label="answer")),)))))

    @precondition(lambda self: self._running_tools())
    @rule(data=st.data(), which=st.integers(0, 2), how=st.sampled_from(_ENDINGS))
    def tool_finishes(self, data: st.DataObject, which: int, how: str) -> None:
        runs = self._running_tools()
        call, outcome, answer = runs[which % len(runs)]
        if how == "is lost" or isinstance(outcome, TimeoutError):
            outcome = OutcomeUnknown("it timed out")
        elif outcome is None and how == "defers":
            outcome = Deferred(timeout=_SETTLE * 3)
        elif outcome is None:
            outcome = RuntimeError("it broke") if how == "raises" else self._result(data, call)
        if isinstance(outcome, Exception):
            answer.set_exception(outcome)
        else:
            answer.set_result(outcome)
        self._settle()

    @precondition(lambda self: self.chat.pending_approvals())
    @rule(which=st.integers(0, 2), approvals=st.integers(0, 2))
    def judge(self, which: int, approvals: int) -> None:
        """Deny a call, approve it, or approve it twice at once, as a double click does."""
        pending = self.chat.pending_approvals()
        call = pending[which % len(pending)]
        if approvals:
            self.approved.append(call)
            self._call(*(self.chat.approve(call.id) for _ in range(approvals)))
        else:
            self._call(self.chat.deny(call.id, "not today"))

    @precondition(lambda self: session_of(self.chat).state.deferred_calls)
    @rule(data=st.data(), which=st.integers(0, 2), times=st.integers(1, 2))
    def resolve(self, data: st.DataObject, which: int, times: int) -> None:
        """Give a deferred call its result or signal, perhaps twice at once, as a webhook may."""
        deferred = session_of(self.chat).state.deferred_calls
        call = deferred[which % len(deferred)]
        if call.name == WAIT_FOR:
            name = call.arguments["name"]
            value = data.draw(self.signals(name), label=name)
            self._call(*(self.chat.signal(name, value, key=call.id) for _ in range(times)))
            self._call(self.chat.resume())
        else:
            result = self._result(data, call)
            self._call(*(self.chat.resolve(call.id, result) for _ in range(times)))

    @precondition(lambda self: self._can_rewind())
    @rule()
    def rewind(self) -> None:
        self._call(self.chat.rewind())

    @precondition(lambda self: session_of(self.chat).state.turn or self._running_tools())
    @rule(how=st.sampled_from(["cancel", "crash", "crash and resume"]))
    def interrupt(self, how: str) -> None:
        if how == "cancel":
            return self._call(self.chat.cancel())
        self._process.crash()
        self._start_process()
        return self._call(*([self.chat.resume()] if how == "crash and resume" else []))

    def teardown(self) -> None:
        """Check the promises. A log keeps all of its past, so once at the end is enough."""
        try:
            self._check_promises()
        finally:
            self._process.crash()
            self._loop.run(_SETTLE)
            if self._stand_ins.real_tools:  # which ends any commands that they have left running
                self._stand_ins.for_real(AsyncConversation(self.agent, id=self.chat.id).close())

    def _check_promises(self) -> None:
        events = self.chat.events()
        assert_promises(events)
        assert replay(events) == Success(session_of(self.chat).state), (
            "replay differs from the state"
        )
        for model_call in self._stand_ins.model_calls:
            assert not list(unpaired(model_call.request.messages)), "a request was not valid"
        inner = (event for _, event in map(unnest, events))
        started = Counter(event.call_id for event in inner if isinstance(event, ToolStarted))
        assert Counter(call.id for call in self.tool_runs) <= started, "a tool ran unlogged"

    def _start_process(self) -> None:
        self._process = process = Process(self._loop, self._clock, self._disk, self._locks)
        self.chat = process.context.run(
            AsyncConversation, self._stand_ins.agent, id="machine", store=process, deps=self.deps
        )
        self._call(self.chat.refresh())

    def _result(self, data: st.DataObject, call: ToolCall) -> ToolResult:
        """A model takes any text, but a program relies on the tool's return type."""
        if (schema := self._stand_ins.result_schemas.get(call.name)) is None:
            return ToolResult(call.id, "done")
        return as_result(call.id, data.draw(valid_under(schema), label=f"result of {call.name}"))

    def _can_rewind(self) -> bool:
        state = session_of(self.chat).state
        return bool(state.last_turn and not state.has_open_work and not state.config.program)

    def _waiting_calls(self) -> list[ModelCall]:
        return [each for each in self._stand_ins.model_calls if not each.answer.done()]

    def _running_tools(self) -> list[ToolRun]:
        return [run for run in self._stand_ins.runs if not run.answer.done()]

    def _reply(self, result: Any) -> None:
        self._waiting_calls()[0].answer.set_result(result)
        self._settle()

    def _call(self, *calls: Coroutine[Any, Any, Any]) -> None:
        for work in calls:
            self._process.spawn(work)
        self._settle()

    def _settle(self) -> None:
        self._loop.run(_SETTLE, until=lambda: self._waiting_calls() or self._running_tools())
        tasks: list[asyncio.Task[Any]] = self._process.tasks
        raised = [error for task in tasks if task.done() and (error := task.exception())]
        for error in (*raised, *self._loop.errors):
            raise error
