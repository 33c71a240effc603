"""OpenTelemetry spans and metrics for turns, model calls, tools and workers."""

import asyncio
import contextlib
import time
import weakref
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

try:
    from opentelemetry import metrics, trace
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
from turnfold.core.views.replies import waiting_reply

from .engine import runtime
from .engine.runtime import Answer
from .worker import workers

__all__ = ["instrument", "uninstrument"]


def instrument(
    tracer_provider: trace.TracerProvider | None = None,
    *,
    capture_content: bool = False,
    meter_provider: metrics.MeterProvider | None = None,
) -> None:
    """Trace and measure the conversations that are opened from now on. It may be called again.

    Messages, arguments, results and the text of errors are left out unless `capture_content`.
    """
    global _active
    tracer = trace.get_tracer("turnfold", None, tracer_provider)
    provider = meter_provider or metrics.get_meter_provider()
    if provider not in _meters:  # an instrument cannot be taken back, so each is made once
        _meters[provider] = _Meters(provider.get_meter("turnfold"))
    _active = _Recorder(tracer, _meters[provider], capture_content)
    runtime.new_tracer = _Tracer


def uninstrument() -> None:
    """Trace and measure no more turns, in any conversation."""
    global _active
    _active = None
    runtime.new_tracer = None


_WORKER_GAUGES = {  # by the field of `WorkerStats`: the name, the unit, and how workers' add up
    "running": ("turnfold.worker.running", "{conversation}", sum),
    "queued": ("turnfold.worker.queued", "{conversation}", max),
    "oldest_queued_s": ("turnfold.worker.oldest_queued", "s", max),
    "failed": ("turnfold.worker.failed", "{conversation}", max),
}


class _Meters:
    def __init__(self, meter: metrics.Meter) -> None:
        self.tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            explicit_bucket_boundaries_advisory=[4**power for power in range(14)],
        )
        self.duration = meter.create_histogram(
            "gen_ai.client.operation.duration",
            "s",
            explicit_bucket_boundaries_advisory=[0.01 * 2**power for power in range(14)],
        )
        for field, (name, unit, _) in _WORKER_GAUGES.items():
            meter.create_observable_gauge(name, [partial(self._observe, field)], unit)

    def record(self, attributes: genai.Attributes, began: float, error: str | None) -> None:
        failure = {"error.type": error} if error else {}
        self.duration.record(time.monotonic() - began, genai.for_metrics(attributes) | failure)

    def _observe(self, field: str, _: object) -> list[metrics.Observation]:
        figures: dict[str, list[float]] = {}
        for worker in list(workers) if _active and _active.meters is self else ():
            if worker.is_alive:
                names = ",".join(worker.names)
                figures.setdefault(names, []).append(getattr(worker.stats(), field))
        combine: Callable[[list[float]], float] = _WORKER_GAUGES[field][2]  # type: ignore[assignment]
        return [
            metrics.Observation(combine(values), {"gen_ai.agent.name": names})
            for names, values in figures.items()
        ]


_meters: "weakref.WeakKeyDictionary[metrics.MeterProvider, _Meters]" = weakref.WeakKeyDictionary()


class _Recorder:
    def __init__(self, tracer: trace.Tracer, meters: _Meters, captures_content: bool) -> None:
        self.tracer, self.meters, self._captures_content = tracer, meters, captures_content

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
        name, self._attributes = genai.turn_span(state, turn)
        self.span, self._began = self.start(name, self._attributes, parent), time.monotonic()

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
        problem, error = turn.problem or turn.halted, None
        if problem is not None:
            self.recorder.fail(self.span, error := problem.kind, problem.message)
        elif status := "done" if turn.ending else _waiting_status(state or self.latest, root):
            self.span.set_attribute("turnfold.turn.status", status)
        else:  # the store failed, or another driver took over
            self.recorder.fail(self.span, error := "interrupted")
        self.recorder.meters.record(self._attributes, self._began, error)
        self.span.end()
        if self.call_span is not None:
            if problem is not None:
                self.recorder.fail(self.call_span, "tool_error", problem.message)
            self.call_span.end()


def _waiting_status(state: State, root: State) -> str | None:
    """No sender is told of a wait for a provider, or of one that a background subagent makes."""
    if reply := waiting_reply(root) or waiting_reply(state):
        return reply.status
    return "waiting" if tree.is_waiting(state) else None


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
        call, began = action.command.calls[0], time.monotonic()
        with _within(turn.start_tool(call), turn.recorder) as span:
            events = await work
            if isinstance(finished := events[-1], e.ToolFinished):
                text = finished.result.content
                kind = self._raised.pop(finished.result.call_id, "tool_error")
                if finished.result.is_error:
                    turn.recorder.fail(span, kind, text)
                else:
                    turn.recorder.content(span, lambda: {"gen_ai.tool.call.result": text})
                error = kind if finished.result.is_error else None
                turn.recorder.meters.record(genai.tool_span(call)[1], began, error)
            return events

    async def model(self, action: Action, request: Request, work: Awaitable[Answer]) -> Answer:
        if (turn := self._open.get(action.path)) is None:
            return await work
        (name, attributes), began, error = genai.model_span(request), time.monotonic(), None
        recorder, span = turn.recorder, turn.start(name, attributes, turn.span, _CLIENT)
        with _within(span, recorder):
            recorder.content(span, lambda: genai.request_content(request))
            answer, event = await work
            span.set_attributes(genai.cost(event.cost))
            if isinstance(event, e.ModelFailed):
                recorder.fail(span, error := event.fault.problem.kind, event.fault.problem.message)
            elif isinstance(answer, Response):
                span.set_attributes(genai.response(answer))
                recorder.content(span, lambda: genai.response_content(answer))
                attributes |= genai.response(answer)
                for count, about in genai.token_counts(answer.usage, attributes):
                    recorder.meters.tokens.record(count, about)
            recorder.meters.record(attributes, began, error)
            return answer, event


@contextlib.contextmanager
def _within(span: trace.Span, recorder: _Recorder) -> Iterator[trace.Span]:
    with _current(span, ends=True):
        try:
            yield span
        except asyncio.CancelledError:
            recorder.fail(span, "cancelled")
            raise
