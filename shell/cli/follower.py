"""A conversation as a chat shows it: from its log, so whichever process does the work."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Protocol

from returns.result import Failure

from turnfold.core import State, reduce, replay
from turnfold.core.machine import tree
from turnfold.core.values import events as e
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Message
from turnfold.core.views.progress import Progress, shown

from ..errors import LoopError, loop_error


class Display(Protocol):
    def on_input(self, message: Message) -> None: ...

    def on_delta(self, delta: Delta) -> None: ...

    def next_reply(self) -> None:
        """The model has finished speaking, for now."""

    def on_progress(self, progress: Progress) -> None: ...

    def on_answer(self, text: str) -> None:
        """A turn has ended with this text, which has come as deltas."""

    def on_error(self, error: LoopError) -> None: ...


class Follower:
    def __init__(self, display: Display, events: Sequence[e.Event]) -> None:
        self.state: State = replay(events).unwrap()  # as far as it has been shown
        self.has_failed = False  # whether any turn has since, other than by a cancel
        self._display = display
        self._changed = asyncio.Event()
        self._early: dict[str, list[Progress]] = {}  # output of calls that are yet to be shown

    async def follow(self, items: AsyncGenerator[e.Event | Delta, None]) -> None:
        reset = None
        async with contextlib.aclosing(items):
            async for item in items:
                # What a turn had said when it was cut short stays, as nothing will replace it.
                if reset and not isinstance(item, e.TurnEnded):
                    self._display.on_delta(reset)
                reset = None
                if isinstance(item, Delta) and item.type == "reset":
                    reset = item
                elif isinstance(item, Delta):
                    self._display.on_delta(item)
                else:
                    self._apply(item)

    async def until(self, condition: Callable[[State], object]) -> None:
        while not condition(self.state):
            self._changed.clear()
            await self._changed.wait()

    def on_output(self, progress: Progress) -> None:
        """A tool's output is not logged, so it may overtake the event that starts its call."""
        _, call = tree.find_call(self.state, id := progress.metadata["call_id"]) or ((), None)
        if call is not None and call.status == "running":
            self._display.on_progress(progress)
        else:
            self._early.setdefault(id, []).append(progress)

    def _apply(self, event: e.Event) -> None:
        if isinstance(after := reduce(self.state, event), Failure):
            raise LoopError("corrupt_log", f"event {event.seq} ({event.type}) cannot be applied")
        before, self.state = self.state, after.unwrap()
        self._show_event(before, event)
        self._changed.set()

    def _show_event(self, before: State, event: e.Event) -> None:
        display = self._display
        match event:
            case e.InputQueued(message, call_id=None):  # a background call's end is its result
                display.on_input(message)
            case e.MessageAdded(message) if message.role == "user":
                display.on_input(message)
            case e.MessageAdded(message):  # a person has answered in the model's place
                display.on_delta(Delta("text", message.text))
                display.next_reply()
            case e.ModelReplied() | e.Answered():
                display.next_reply()
            case e.TurnEnded(problem=None) if before.turn:
                display.on_answer(before.turn.answer_text)
            case e.TurnEnded(_, problem) if problem:
                self.has_failed |= problem.kind != "cancelled"
                display.on_error(loop_error(problem))
        if isinstance(progress := shown(before, event, self.state), Progress):
            display.on_progress(progress)
            if progress.type == "tool_execution":
                for output in self._early.pop(progress.metadata["call_id"], ()):
                    display.on_progress(output)
