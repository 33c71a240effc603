"""A conversation's handlers, and which of them each event calls."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict, get_type_hints

from attrs import frozen

from turnfold.adapters.stores import IndexedStore, StoreError
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Analytics, Delta
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, ToolResult
from turnfold.core.values.problem import Problem, kind_and_words
from turnfold.core.views.progress import Progress, added_messages, ends_attempt, open_call, shown
from turnfold.core.views.replies import Reply, reply_of_turn

from .engine.log import Change
from .engine.observer import Observer
from .errors import LoopError, loop_error


@frozen
class HandlerContext:
    user_id: str | None
    session_id: str


class LoopHandlers(TypedDict, total=False):
    on_conversation_started: Callable[[HandlerContext], Any]
    on_message_sent: Callable[[str, HandlerContext], object]
    on_response_received: Callable[[Reply, HandlerContext], object]
    on_conversation_ended: Callable[[Analytics, HandlerContext], object]


class ManagerHandlers(TypedDict, total=False):
    on_user_message_added: Callable[[str], object]
    on_agent_response_processed: Callable[[Reply], object]
    on_tool_execution: Callable[[str, Mapping[str, Any], ToolResult], object]
    on_reset: Callable[[], object]


class HistoryHandlers(TypedDict, total=False):
    on_message_added: Callable[[Message], object]
    on_tool_response_added: Callable[[str, str, ToolResult], object]
    on_cleared: Callable[[], object]


class ContextHandlers(TypedDict, total=False):
    on_state_changed: Callable[[str, Any], object]
    on_metadata_changed: Callable[[str, Any], object]
    on_reset: Callable[[], object]


class Handlers(TypedDict, total=False):
    loop: LoopHandlers
    manager: ManagerHandlers
    history: HistoryHandlers
    context: ContextHandlers


Callbacks = dict[str, Callable[..., Any]]  # by "group.name", or by the option's name
Tap = Callable[[Progress | Delta, State], None]


def gather_callbacks(handlers: Handlers | None, **options: Callable[..., Any] | None) -> Callbacks:
    """Raises on a name that we would never call, as a typo would otherwise pass in silence."""
    callbacks: dict[str, Any] = dict(options)
    for group, members in (handlers or {}).items():
        groups = get_type_hints(Handlers)
        if group not in groups or not isinstance(members, Mapping):
            raise ValueError(f"handlers has the dicts {', '.join(groups)}; not {group!r}")
        for name, callback in members.items():
            if name not in (known := groups[group].__annotations__):
                raise ValueError(f"the {group} handlers are {', '.join(known)}; not {name!r}")
            callbacks[f"{group}.{name}"] = callback
    for name, callback in callbacks.items():
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be callable")
    return {name: callback for name, callback in callbacks.items() if callback is not None}


class Dispatcher(Observer):
    def __init__(
        self,
        store: IndexedStore,
        id: str,
        callbacks: Callbacks,
        typed: Callable[[Reply], Reply | Problem],
    ) -> None:
        super().__init__()
        self.callbacks = callbacks
        self.taps: list[Tap] = []  # the readers of `stream_message`
        self.watchers = 0  # others who want replies streamed, and get them through the store
        self._store, self._id, self._typed = store, id, typed
        self._published: int | None = None  # the basis of the attempt whose text is in the store

    @property
    def wants_deltas(self) -> bool:
        return bool(self.taps or self.watchers) or "on_delta" in self.callbacks

    @property
    def wants_progress(self) -> bool:
        return bool(self.taps) or "on_progress" in self.callbacks

    def context(self, state: State) -> HandlerContext:
        return HandlerContext(state.setup.user_id, self._id)

    def on_commit(self, changes: list[Change[State]]) -> None:
        if self._published is not None and any(ends_attempt(event) for _, event, _ in changes):
            self._unpublish()
        for before, event, after in changes if self.callbacks or self.taps else ():
            self._show(shown(before, event, after), before)
            self._about_history(before, event, after)
            self._about_event(before, event, after)

    def on_live(self, item: Progress | Delta | None, state: State) -> None:
        if isinstance(item, Delta) and state.turn:
            self._published = state.seq
            self._store.publish(self._id, state.seq, item)
        self._show(item, state)

    def on_driver_stopped(self) -> None:
        self._unpublish()

    def _unpublish(self) -> None:
        if self._published is not None:
            self._store.publish(self._id, self._published, None)
        self._published = None

    def _show(self, item: Progress | Delta | None, state: State) -> None:
        if item is None:
            return
        for tap in self.taps:
            tap(item, state)
        if isinstance(item, Progress):
            self._fire("on_progress", item)
        else:
            self._fire("on_delta", item)
            self.flush_soon()

    def on_waiting(self, reply: Reply) -> None:
        self._fire("on_message", reply)

    def on_error(self, error: Exception, source: object) -> None:
        report = self.callbacks.get("on_error")
        if report is None or source is report:
            return super().on_error(error, source)
        if isinstance(error, StoreError):
            error = loop_error(error)
        if not isinstance(error, LoopError):
            cause, name = error, getattr(source, "__name__", type(source).__name__)
            message = f"{name} raised {kind_and_words(cause)}"
            error = LoopError("handler_error", message)
            error.__cause__ = cause
        return self.tell(report, error)

    def _about_history(self, before: State, event: e.Event, after: State) -> None:
        if isinstance(event, e.Reset) or (isinstance(event, e.Imported) and before.history.length):
            self._fire("history.on_cleared")
        for message in added_messages(before, after):
            self._fire("history.on_message_added", message)
            is_input = isinstance(event, e.TurnStarted | e.Steered) and message.role == "user"
            if is_input and message.source is None:
                self._fire("manager.on_user_message_added", message.text)

    def _about_event(self, before: State, event: e.Event, after: State) -> None:
        match event:
            case e.InputQueued(message) if message.source is None:
                self._fire("loop.on_message_sent", message.text, self.context(after))
            case e.ToolFinished(result):
                call = open_call(before, result.call_id)
                if event.outcome != "not_run":
                    self._fire("manager.on_tool_execution", call.name, call.arguments, result)
                self._fire("history.on_tool_response_added", call.id, call.name, result)
            case e.TurnEnded(turn):
                self._about_reply(reply_of_turn(after, turn), after)
            case e.ProgramFailed(problem):
                self._about_reply(problem, after)
            case e.ValueSet(scope, key, json):
                self._fire(f"context.on_{scope}_changed", key, parse(json))
            case e.Reset():
                self._fire("context.on_reset")
                self._fire("manager.on_reset")
            case e.Ended():
                self._fire("loop.on_conversation_ended", after.analytics, self.context(after))
                self._fire("on_complete", after.analytics)

    def _about_reply(self, outcome: Reply | Problem | None, state: State) -> None:
        reply = self._typed(outcome) if isinstance(outcome, Reply) else outcome
        if isinstance(reply, Problem):
            self._fire("on_error", loop_error(reply, intents.closed(state).messages))
        elif reply is not None:
            self._fire("manager.on_agent_response_processed", reply)
            self._fire("loop.on_response_received", reply, self.context(state))
            self._fire("on_message", reply)

    def _fire(self, name: str, *args: Any) -> None:
        self.tell(self.callbacks.get(name), *args)
