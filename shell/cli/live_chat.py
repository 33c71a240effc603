"""A chat's course: `listen` answers what is typed, while we see to approvals and to leaving.

What is shown comes from the log, so it does not matter which process does the work.
"""

import asyncio
import contextlib
import hashlib
from collections.abc import AsyncGenerator, Callable, Collection, Coroutine, Sequence
from pathlib import Path
from typing import Any, Protocol

from attrs import evolve
from returns.result import Failure

from turnfold import Agent, AsyncConversation, Delta, LoopError, Message, Progress, ToolCall
from turnfold.adapters.stores.opening import resolve
from turnfold.core import State, reduce, replay
from turnfold.core.machine import tree
from turnfold.core.values import events as e
from turnfold.core.values.problem import ENDED
from turnfold.core.views import said
from turnfold.core.views.progress import shown
from turnfold.core.views.replies import waiting_reply
from turnfold.core.views.status import status_of

from ..errors import loop_error, unwrap
from ..session import session_of
from . import approval
from .activity import Driving, is_output
from .approval import Verdict
from .common import data_file, note
from .options import SETUP, STRANDED, Options, explaining_mistakes, last_setup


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
    """Shows a conversation's events as they are stored."""

    def __init__(self, display: Display, events: Sequence[e.Event]) -> None:
        self.state: State = replay(events).unwrap()  # as far as it has been shown
        self.has_failed = False  # whether any turn has since, other than by a cancel
        self._display = display
        self._shown_inputs = {each.seq for each in said.queued(self.state)}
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

    def _show_inputs(self, inputs: list[said.Said]) -> None:
        """Each once, though it is met in the queue and again as a turn takes it."""
        for each in inputs:
            is_input = each.speaker == "user" or each.message.source == "app"
            if is_input and each.seq not in self._shown_inputs:
                self._shown_inputs.add(each.seq)
                self._display.on_input(each.message)

    def _show_event(self, before: State, event: e.Event) -> None:
        display = self._display
        if isinstance(event, e.InputQueued) and event.call_id:  # it is shown as that call's result
            self._shown_inputs.add(event.seq)
        if not said.restarts(event):  # an import brings a history, and no news
            self._show_inputs([*said.said_in(before, event, self.state), *said.queued(self.state)])
        match event:
            case e.MessageAdded(message) if message.role != "user":  # in the model's place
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


Work = Coroutine[Any, Any, object]


class Tasks:
    """A chat's tasks. The first to fail ends the chat, with its own exception."""

    def __init__(self) -> None:
        self.over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running: set[asyncio.Task[object]] = set()
        self._actions: set[asyncio.Task[object]] = set()

    def start(self, work: Work) -> asyncio.Task[object]:
        self._running.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_done)
        return task

    def start_action(self, work: Work) -> None:
        """Start what the user has asked for, which is finished before leaving."""
        self._actions.add(self.start(work))

    async def finish_actions(self) -> None:
        while self._actions:
            await asyncio.wait(self._actions)

    def end(self, error: BaseException | None = None) -> None:
        if not self.over.done():
            self.over.set_exception(error) if error else self.over.set_result(None)

    async def cancel(self, tasks: Collection[asyncio.Task[object]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def stop(self) -> None:
        while running := [task for task in self._running if not task.done()]:
            await self.cancel(running)

    def _on_done(self, task: asyncio.Task[object]) -> None:
        self._running.discard(task)
        self._actions.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.end(error)


class Frontend(Display, Protocol):
    """What a chat is typed into and shown on: a terminal, or plain streams."""

    async def serve(self, session: "LiveChat") -> None:
        """Pass input to the session, until cancelled."""

    async def ask(self, call: ToolCall, request: str) -> None:
        """Put the question, until cancelled. An answer goes to the session's `judge`."""


def latest_chat_file(store: str, folder: Path) -> Path:
    """It holds the id of the folder's latest chat in that store."""
    place = resolve(store)
    key = ascii((str(place.resolve() if isinstance(place, Path) else place), str(folder.resolve())))
    with contextlib.suppress(OSError):
        data_file("latest").mkdir(exist_ok=True)
    return data_file("latest") / hashlib.sha256(key.encode()).hexdigest()


class LiveChat:
    follower: Follower
    _chat_tasks: list[asyncio.Task[object]]  # the tasks that belong to `chat`

    def __init__(self, agent: Agent, frontend: Frontend, options: Options, store: str) -> None:
        self.options, self.tasks = options, Tasks()
        self.is_leaving = False
        self._agent, self._frontend, self._store = agent, frontend, store
        self._typed: asyncio.Queue[str] = asyncio.Queue()
        self._trust = approval.Trust(options)
        self._in_order = asyncio.Lock()
        self._driving, self._turn_failure = Driving(), ""
        self._open_chats = contextlib.AsyncExitStack()
        self.chat = self._conversation(agent, options, options.id)

    @property
    def state(self) -> State:
        return self.follower.state

    async def __aenter__(self) -> "LiveChat":
        await self._open_chats.enter_async_context(self.chat)
        if self.options.strands_calls(session_of(self.chat).state):
            unwrap(await self.chat.cancel())
            note(STRANDED)
        if self.chat.events():
            await self._remember_setup()
        self.follower = Follower(self._frontend, self.chat.events())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._open_chats.aclose()

    async def run(self) -> None:
        """Until input has ended and been answered. Cancelling this cancels the turn it drives."""
        try:
            self.tasks.start(self._frontend.serve(self))
            self.tasks.start(self._settle_approvals())
            self._follow_and_listen()
            await self.tasks.over
        finally:
            await self.tasks.stop()
            if self._driving.is_ours:
                await self.chat.cancel()

    # What a frontend calls.

    async def queue(self, text: str) -> None:
        """Send a message that waits for the running turn to end."""
        async with self._in_order:
            await self._remember_setup()
            self._typed.put_nowait(text)

    async def steer(self, text: str) -> None:
        """Send a message that the running turn, if there is one, takes at its next step."""
        if self.state.turn is None:
            await self.queue(text)
            await self._typed.join()
        elif isinstance(result := await self.chat.submit(text, when="next_step"), Failure):
            self._frontend.on_error(result.failure())

    def judge(self, call: ToolCall, verdict: Verdict) -> None:
        self._trust.learn(call, self.state, verdict)
        self.tasks.start_action(self._judge(call, verdict))

    async def cancel(self) -> None:
        unwrap(await self.chat.cancel())

    async def catch_up(self) -> None:
        """Wait until all that has happened has been shown."""
        latest = len(self.chat.events())
        await self.follower.until(lambda state: state.seq >= latest)

    async def change_model(self, name: str) -> None:
        """Between turns. The conversation is opened again, as its window goes with its model."""
        options = evolve(self.options, model=name)
        with explaining_mistakes():
            agent = evolve(self._agent, model=name)
        await self.tasks.cancel(self._chat_tasks)
        try:
            chat = self._conversation(agent, options, self.chat.id)
            self.chat = await self._open_chats.enter_async_context(chat)
            self.options = options
            if self.chat.events():
                await self._remember_setup()
        finally:
            self._follow_and_listen()

    def leave(self) -> None:
        if not self.is_leaving:
            self.is_leaving = True
            self.tasks.start(self._finish_what_is_queued())

    async def _remember_setup(self) -> None:
        """For `--id` and `--continue`. A failure is left for the next send to report."""
        if last_setup(session_of(self.chat).state) != self.options.setup:
            await self.chat.update_metadata(SETUP, self.options.setup)
        for folder in {Path.cwd(), self.options.folder}:
            with contextlib.suppress(OSError):
                latest_chat_file(self._store, folder).write_text(self.chat.id, encoding="utf-8")

    # The tasks.

    def _follow_and_listen(self) -> None:
        following = self.follower.follow(self.chat.watch(after=self.state.seq))
        self._chat_tasks = [self.tasks.start(following), self.tasks.start(self._listen())]

    async def _listen(self) -> None:
        unwrap(await self.chat.listen(self._typed))
        raise loop_error(ENDED)

    async def _settle_approvals(self) -> None:
        while True:
            await self.follower.until(self._next_to_settle)
            if call := self._next_to_settle(self.state):
                await self._settle(call)

    def _next_to_settle(self, state: State) -> ToolCall | None:
        """A question waits until the turn can do no more, so that nothing scrolls it away."""
        if not (pending := state.pending_approvals):
            return None
        is_quiet = waiting_reply(state) or not (state.turn or state.inbox)
        return next(filter(self._is_trusted, pending), pending[0] if is_quiet else None)

    async def _settle(self, call: ToolCall) -> None:
        asking = []
        if self._is_trusted(call):
            self.judge(call, Verdict(True))
        else:
            request = approval.request(call, self.state, self.options.folder)
            asking.append(self.tasks.start(self._frontend.ask(call, request)))
        # Another process may be the one to settle it.
        await self.follower.until(lambda state: call not in state.pending_approvals)
        await self.tasks.cancel(asking)

    def _is_trusted(self, call: ToolCall) -> bool:
        return self._trust.covers(call, self.state)

    async def _judge(self, call: ToolCall, verdict: Verdict) -> None:
        chat = self.chat
        judging = chat.approve(call.id) if verdict.approves else chat.deny(call.id, verdict.reason)
        # Unless the verdict was not stored, or lost a race, the turn reports its own failure.
        if isinstance(result := await judging, Failure):
            if call in chat.pending_approvals():
                raise result.failure()
            if result.failure().kind == "conflict":
                self._frontend.on_error(result.failure())

    async def _finish_what_is_queued(self) -> None:
        def is_idle(state: State) -> bool:
            return not (
                status_of(state).has_work or any(map(self._is_trusted, state.pending_approvals))
            )

        shown_upto = -1
        while shown_upto < len(self.chat.events()):
            await self.tasks.finish_actions()
            await self._typed.join()
            await self.catch_up()
            await self.follower.until(is_idle)
            shown_upto = self.state.seq
        self.tasks.end()

    # Callbacks, for what is not in the log.

    def _conversation(self, agent: Agent, options: Options, id: str | None) -> AsyncConversation:
        return AsyncConversation(
            agent,
            id=id,
            store=self._store,
            compaction=options.compaction(),
            on_delta=lambda _: None,  # so that replies are streamed; the follower shows them
            on_progress=self._on_progress,
            on_message=self._driving.on_message,
            on_error=self._on_error,
        )

    def _on_progress(self, progress: Progress) -> None:
        self._driving.on_progress(progress)
        if is_output(progress):
            self.follower.on_output(progress)
        elif progress.type == "error":
            self._turn_failure = progress.message

    def _on_error(self, error: LoopError) -> None:
        if error.kind == "handler_error" and isinstance(error.__cause__, OSError):
            self.tasks.end(error.__cause__)  # nothing more can be shown
        elif error.kind == "store_error" and self.is_leaving:
            self.tasks.end(error)  # `listen` would try again for ever
        elif error.message != self._turn_failure:  # which the follower shows
            self.follower.has_failed = True
            self._frontend.on_error(error)
