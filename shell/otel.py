"""OpenTelemetry spans for turns, model calls and tools, under the GenAI conventions."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

try:
    from opentelemetry import trace
except ImportError as error:
    raise ImportError("tracing needs `pip install 'turnfold[otel]'`") from error

from turnfold.core.machine import tree
from turnfold.core.machine.decider import Action
from turnfold.core.machine.ledger import TURNS
from turnfold.core.machine.state import State, Turn
from turnfold.core.values import events as e
from turnfold.core.values.commands import RunTools
from turnfold.core.values.exchange import Request, Response
from turnfold.core.values.messages import ToolCall
from turnfold.core.views import genai
from turnfold.core.views.replies import standstill

from .engine import context
from .engine.context import Answer

__all__ = ["instrument", "uninstrument"]


def instrument(
    tracer_provider: trace.TracerProvider | None = None, *, capture_content: bool = False
) -> None:
    """Trace the conversations that are opened from now on. A second call replaces the first.

    Messages, arguments, results and the text of errors are left out unless `capture_content`.
    """
    global _active
    _active = _Recorder(trace.get_tracer("turnfold", None, tracer_provider), capture_content)
    context.new_tracer = _Tracer


def uninstrument() -> None:
    """Trace no more turns, in any conversation."""
    global _active
    _active = None
    context.new_tracer = None


class _Recorder:
    def __init__(self, tracer: trace.Tracer, captures_content: bool) -> None:
        self.tracer, self._captures_content = tracer, captures_content

    def content(self, span: trace.Span, describe: Callable[[], genai.Attributes]) -> None:
        if self._captures_content and span.is_recording():
            span.set_attributes(describe())

    def fail(self, span: trace.Span, kind: str, text: str = "") -> None:
        """An error's text can quote anything, so it counts as content."""
        span.set_attribute("error.type", kind)
        span.set_status(trace.StatusCode.ERROR, text if self._captures_content else None)


_active: _Recorder | None = None
_CLIENT = trace.SpanKind.CLIENT


def _current(span: trace.Span, *, ends: bool) -> contextlib.AbstractContextManager[trace.Span]:
    return trace.use_span(span, ends, record_exception=False, set_status_on_exception=False)


class _TurnSpan:
    """As much of a turn as one driver does at a stretch. A subagent's is inside its call's."""

    def __init__(
        self, recorder: _Recorder, id: str, state: State, turn: Turn, parent: trace.Span | None
    ) -> None:
        self.recorder, self.turn, self.latest = recorder, turn, state
        self.call_span: trace.Span | None = None  # of the call that it serves
        self._shared = {"gen_ai.conversation.id": id}
        self.span = self.start(*genai.turn_span(state, turn), parent)

    def start(
        self,
        name: str,
        attributes: genai.Attributes,
        parent: trace.Span | None,
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> trace.Span:
        context = None if parent is None else trace.set_span_in_context(parent)
        return self.recorder.tracer.start_span(name, context, kind, attributes | self._shared)

    def start_tool(self, call: ToolCall) -> trace.Span:
        span = self.start(*genai.tool_span(call), self.span)
        self.recorder.content(span, lambda: {"gen_ai.tool.call.arguments": call.arguments_json})
        return span

    def is_of(self, state: State | None) -> bool:
        is_same = state is not None and state.setup.restarted_seq == self.latest.setup.restarted_seq
        return bool(state and is_same and state.turn and state.turn.number == self.turn.number)

    def end(self, state: State | None, root: State) -> None:
        """`state` is None if its child has left the log."""
        number = self.turn.number
        turn = _turn_in(state or self.latest, number) or self.latest.turn or self.turn
        self.span.set_attributes(genai.bill(turn.bill, since=self.turn.bill))
        waiting = None if turn.ending else standstill(root)
        if turn.problem is not None:
            self.recorder.fail(self.span, turn.problem.kind, turn.problem.message)
        elif turn.ending or waiting:
            self.span.set_attribute("turnfold.turn.status", waiting.status if waiting else "done")
        else:  # the store failed, or another driver took over
            self.recorder.fail(self.span, "interrupted")
        self.span.end()
        if self.call_span is not None:
            if turn.problem is not None:
                self.recorder.fail(self.call_span, "tool_error", turn.problem.message)
            self.call_span.end()


def _turn_in(state: State, number: int) -> Turn | None:
    turns = (state.turn, state.last_turn, TURNS.peek(state, number))
    return next((turn for turn in turns if turn and turn.number == number), None)


class _Tracer:
    def __init__(self, conversation_id: str) -> None:
        self._id = conversation_id
        self._open: dict[tree.Path, _TurnSpan] = {}
        self._raised: dict[str, str] = {}  # the type of the exception, by call id

    def follow(self, root: State) -> None:
        for path, span in reversed(list(self._open.items())):
            state = tree.at_path(root, path)
            if not span.is_of(state):
                self._open.pop(path).end(state, root)
            elif state is not None:
                span.latest = state
        for path, state in tree.walk(root) if _active is not None else ():
            if state.turn is not None and path not in self._open and _active is not None:
                self._open[path] = self._begin(_active, root, path, state, state.turn)

    def _begin(
        self, recorder: _Recorder, root: State, path: tree.Path, state: State, turn: Turn
    ) -> _TurnSpan:
        above = self._open.get(path[:-1]) if path else None
        call = above and above.latest.call(e.served_call(path[-1]) or "")
        call_span = above.start_tool(call.request) if above and call else None
        span = _TurnSpan(
            recorder, self._id, state, turn, call_span or (above.span if above else None)
        )
        span.call_span = call_span
        return span

    def stop(self, root: State) -> None:
        while self._open:
            path, span = self._open.popitem()
            span.end(tree.at_path(root, path), root)

    def raised(self, call: ToolCall, error: BaseException) -> None:
        self._raised[call.id] = type(error).__name__

    async def effect(self, action: Action, work: Awaitable[list[e.Event]]) -> list[e.Event]:
        if (turn := self._open.get(action.path)) is None:
            return await work
        if not isinstance(action.command, RunTools):
            with _current(turn.span, ends=False):
                return await work
        with _within(turn.start_tool(action.command.calls[0]), turn.recorder) as span:
            events = await work
            if isinstance(finished := events[-1], e.ToolFinished):
                text = finished.result.content
                kind = self._raised.pop(finished.result.call_id, "tool_error")
                if finished.result.is_error:
                    turn.recorder.fail(span, kind, text)
                else:
                    turn.recorder.content(span, lambda: {"gen_ai.tool.call.result": text})
            return events

    async def model(self, action: Action, request: Request, work: Awaitable[Answer]) -> Answer:
        if (turn := self._open.get(action.path)) is None:
            return await work
        recorder, span = turn.recorder, turn.start(*genai.model_span(request), turn.span, _CLIENT)
        with _within(span, recorder):
            recorder.content(span, lambda: genai.request_content(request))
            answer, event = await work
            span.set_attributes(genai.cost(event.cost))
            if isinstance(event, e.ModelFailed):
                recorder.fail(span, event.fault.problem.kind, event.fault.problem.message)
            elif isinstance(answer, Response):
                span.set_attributes(genai.response(answer))
                recorder.content(span, lambda: genai.response_content(answer))
            return answer, event


@contextlib.contextmanager
def _within(span: trace.Span, recorder: _Recorder) -> Iterator[trace.Span]:
    with _current(span, ends=True):
        try:
            yield span
        except asyncio.CancelledError:
            recorder.fail(span, "cancelled")
            raise
