"""OpenTelemetry spans for turns, model calls and tools, under the GenAI conventions."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from returns.result import Failure, Result

try:
    from opentelemetry import trace
except ImportError as error:
    raise ImportError("tracing needs `pip install 'turnfold[otel]'`") from error

from turnfold.adapters.models import Model
from turnfold.adapters.tools import Tool, ToolContext
from turnfold.core.machine.state import State, Turn
from turnfold.core.values.exchange import Delta, Fault, Request, Response
from turnfold.core.values.messages import ToolCall, ToolResult
from turnfold.core.values.problem import Problem
from turnfold.core.views import genai
from turnfold.core.views.replies import reply_of_turn

from .engine import tracing

__all__ = ["instrument", "uninstrument"]


def instrument(
    tracer_provider: trace.TracerProvider | None = None, *, capture_content: bool = False
) -> None:
    """Trace the conversations that are opened from now on. A second call replaces the first.

    Messages, arguments, results and the text of errors are left out unless `capture_content`.
    """
    global _active
    _active = _Recorder(trace.get_tracer("turnfold", None, tracer_provider), capture_content)
    tracing.new_spans = _TurnSpans


def uninstrument() -> None:
    """Trace no more turns, in any conversation."""
    global _active
    _active = None
    tracing.new_spans = tracing.Spans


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


def _current(span: trace.Span, *, ends: bool) -> contextlib.AbstractContextManager[trace.Span]:
    return trace.use_span(span, ends, record_exception=False, set_status_on_exception=False)


class _TurnSpan:
    """As much of a turn as one driver does at a stretch."""

    def __init__(self, recorder: _Recorder, conversation_id: str, state: State, turn: Turn) -> None:
        self.recorder, self.turn = recorder, turn
        self._shared = {"gen_ai.conversation.id": conversation_id}
        name, attributes = genai.turn_span(state, turn)
        self.span = recorder.tracer.start_span(name, attributes=attributes | self._shared)

    @contextlib.contextmanager
    def child(
        self, name: str, attributes: genai.Attributes, kind: trace.SpanKind
    ) -> Iterator[trace.Span]:
        parent = trace.set_span_in_context(self.span)
        span = self.recorder.tracer.start_span(name, parent, kind, attributes | self._shared)
        with _current(span, ends=True):
            try:
                yield span
            except asyncio.CancelledError:
                self.recorder.fail(span, "cancelled")
                raise
            except BaseException as error:
                self.recorder.fail(span, type(error).__name__, str(error))
                raise

    def end(self, state: State) -> None:
        number = self.turn.number
        turn = state.turn if state.turn and state.turn.number == number else state.turns[number - 1]
        self.span.set_attributes(genai.usage(turn.usage, since=self.turn.usage))
        match reply_of_turn(state, number):
            case None:  # the store failed, or another driver took over
                self.recorder.fail(self.span, "interrupted")
            case Problem(kind, message):
                self.recorder.fail(self.span, kind, message)
            case reply:
                self.span.set_attribute("turnfold.turn.status", reply.status)
        self.span.end()


class _TurnSpans(tracing.Spans):
    _open: _TurnSpan | None = None

    def follow(self, state: State) -> None:
        turn = state.turn
        if self._open and (turn is None or turn.number != self._open.turn.number):
            self.stop(state)
        if turn is not None and self._open is None and _active is not None:
            self._open = _TurnSpan(_active, self.conversation_id, state, turn)

    def stop(self, state: State) -> None:
        ending, self._open = self._open, None
        if ending is not None:
            ending.end(state)

    def inside_turn(self) -> contextlib.AbstractContextManager[object]:
        return _current(self._open.span, ends=False) if self._open else super().inside_turn()

    def model(self, model: Model, state: State) -> Model:
        return _TracedModel(model, self._open) if self._open else model

    def tool(self, tool: Tool, state: State) -> Tool:
        return _TracedTool(tool, self._open) if self._open else tool


class _TracedModel:
    def __init__(self, model: Model, turn: _TurnSpan) -> None:
        self.spec = model.spec
        self._model, self._turn = model, turn

    async def respond(
        self, request: Request, on_delta: Callable[[Delta], None]
    ) -> Result[Response, Fault]:
        recorder = self._turn.recorder
        with self._turn.child(*genai.model_span(request), trace.SpanKind.CLIENT) as span:
            recorder.content(span, lambda: genai.request_content(request))
            result = await self._model.respond(request, on_delta)
            if isinstance(result, Failure):
                problem = result.failure().problem
                recorder.fail(span, problem.kind, problem.message)
            else:
                span.set_attributes(genai.response(result.unwrap()))
                recorder.content(span, lambda: genai.response_content(result.unwrap()))
            return result


class _TracedTool:
    def __init__(self, tool: Tool, turn: _TurnSpan) -> None:
        self.spec, self.timeout = tool.spec, tool.timeout
        self._tool, self._turn = tool, turn

    async def screen(self, call: ToolCall) -> bool | ToolResult:
        with _current(self._turn.span, ends=False):
            return await self._tool.screen(call)

    async def run(self, call: ToolCall, context: ToolContext) -> ToolResult:
        recorder = self._turn.recorder
        with self._turn.child(*genai.tool_span(call), trace.SpanKind.INTERNAL) as span:
            recorder.content(span, lambda: {"gen_ai.tool.call.arguments": call.arguments_json})
            result = await self._tool.run(call, context)
            if result.is_error:
                recorder.fail(span, "tool_error", result.content)
            else:
                recorder.content(span, lambda: {"gen_ai.tool.call.result": result.content})
            return result
