"""What can be done to a conversation, whoever drives it. Each method appends an input."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import Any, Generic, Literal

from returns.result import Result
from typing_extensions import TypeVar

from turnfold.adapters.tools.results import as_result
from turnfold.core.formats import imports
from turnfold.core.machine import intents
from turnfold.core.machine.state import State
from turnfold.core.toolkit import check_sending
from turnfold.core.values import events as e
from turnfold.core.values.config import HistoryMode, HistoryModeName
from turnfold.core.values.jsontext import dump
from turnfold.core.values.messages import Content, Message, ToolResult, user_message
from turnfold.core.values.problem import Problem
from turnfold.core.views import replies
from turnfold.core.views.replies import Reply

from ..errors import LoopError
from .checks import check_names, due_at
from .handle import Intending
from .inputs import ask_guards, store_message, store_result, store_verdict
from .reading import ReadsLog

Output = TypeVar("Output", default=Any)


class Client(ReadsLog, Generic[Output]):
    # Methods that wait for a turn.

    async def send_message(
        self, content: Content, *, when: intents.When = "after_turn", key: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        check_sending(when, key)
        return await self._handle.attempt(self._send(user_message(content), when, key))

    async def approve(
        self, call_id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Let a pending call run, with the `arguments` given here if there are any."""
        check_names(by=by)
        if not isinstance(arguments, Mapping | None):
            raise TypeError(f"arguments must be a mapping, not {type(arguments).__name__}")
        edit = None if arguments is None else dump(arguments)
        return await self._handle.attempt(
            self._judge(e.CallApproved(call_id, by=by, arguments=edit))
        )

    async def deny(
        self, call_id: str, reason: str = "", *, by: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        check_names(by=by)
        return await self._handle.attempt(self._judge(e.CallDenied(call_id, reason or "", by=by)))

    async def resolve(
        self, call_id: str, result: object, *, is_error: bool = False
    ) -> Result[Reply[Output], LoopError]:
        """Give a deferred call its result: whatever its tool might have returned."""
        given = as_result(call_id, result, is_error=is_error)
        return await self._handle.attempt(self._resolve(given))

    async def resume(self) -> Result[Reply[Output], LoopError]:
        """Go on after a pause, a failure or a crash. With nothing to do, give the last reply."""

        async def work() -> Reply | Problem:
            self._refuse_deadlock()
            before, resumed = await self._handle.append(intents.resume)
            is_reopened = resumed.turn is not None and before.turn is None
            own = resumed.turn.inputs if resumed.turn and is_reopened else self._handle.sent
            return await self._reply(partial(replies.reply_to_resume, resumed), own)

        return await self._handle.attempt(work())

    async def compact(self) -> Result[bool, LoopError]:
        """Summarise old turns now. False if there are none."""

        async def work() -> bool | Problem:
            self._refuse_deadlock()
            _, asked = await self._handle.append(intents.compact)
            if not asked.upkeep.compact_upto:
                return False
            return await self._handle.wait_for(replies.compaction_outcome)

        return await self._handle.attempt(work())

    # Methods that only append, and so may be called from a handler or a tool.

    async def submit(
        self,
        content: Content,
        *,
        when: intents.When = "after_turn",
        key: str | None = None,
        at: datetime | None = None,
        notice: bool = False,
    ) -> Result[None, LoopError]:
        """Queue a message, now or `at` a time, and return. Whoever drives next answers it.

        A `notice` is the application's word and not the user's, and the model is told so.
        """
        check_sending(when, key)
        message, due = user_message(content, "app" if notice else None), due_at(at, when)

        async def work() -> Problem | None:
            seq, *_ = await store_message(self._handle, message, when, key, due)
            self._handle.note_sent(seq)
            return await self._handle.log.ask(partial(replies.refusal_of_input, seq=seq))

        return await self._handle.attempt(work())

    async def unschedule(self, key: str) -> Result[bool, LoopError]:
        """Drop the timer that has this key. False if there is none, as once it has fired."""
        if not isinstance(key, str):  # None would name every timer that has no key
            raise TypeError(f"key must be text, not {key!r}")
        return await self._changes(partial(intents.unschedule, key=key))

    async def add_message(
        self, role: Literal["user", "assistant"], content: Content, *, author: str | None = None
    ) -> Result[None, LoopError]:
        """Add to the history at the next safe place, and start no turn."""
        if role not in ("user", "assistant"):
            raise ValueError(f"role must be 'user' or 'assistant', not {role!r}")
        check_names(author=author)
        given = Message(role, user_message(content).parts)

        async def work() -> Problem | None:
            message, guarded = await ask_guards(self._handle, given)
            await self._handle.append(
                partial(intents.add_message, added=e.MessageAdded(message, author, guarded=guarded))
            )
            return intents.refusal(guarded)

        return await self._handle.attempt(work())

    async def cancel(self, *, turn: int | None = None) -> Result[bool, LoopError]:
        """Cancel the running turn, or only the one with this number. False if there is none."""

        async def work() -> bool:
            running = (await self._handle.refresh()).turn
            if running is None:
                return False
            intent = partial(intents.cancel, number=running.number if turn is None else turn)
            before, after = await self._handle.append(intent)
            return before is not after

        return await self._handle.attempt(work())

    async def pause(self) -> Result[None, LoopError]:
        """Let running work finish, and start no more until `resume`."""
        return await self._append(intents.pause)

    async def update_state(self, key: str, value: Any) -> Result[None, LoopError]:
        """Set a JSON value that the model sees. Dots in `key` nest."""
        return await self._append(lambda _: intents.set_value("state", key, value))

    async def update_metadata(self, key: str, value: Any) -> Result[None, LoopError]:
        """Set a JSON value that is never sent to the model."""
        return await self._append(lambda _: intents.set_value("metadata", key, value))

    async def set_history_mode(
        self, mode: HistoryModeName, limit: int | None = None
    ) -> Result[None, LoopError]:
        HistoryMode().changed(mode, limit)  # raises now if it is invalid
        return await self._append(
            lambda it: [e.HistoryModeSet(it.setup.history_mode.changed(mode, limit))]
        )

    async def import_conversation(self, data: object) -> Result[None, LoopError]:
        """Replace the history, state, metadata and counters with those of an export."""

        async def work() -> Problem | None:
            imported = await self._handle.guarded_import(imports.read_export(data))
            if isinstance(imported, Problem):
                return imported
            await self._handle.append(partial(intents.restore, imported=imported))
            return None

        return await self._handle.attempt(work())

    async def end_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.end)

    async def reset_conversation(self) -> Result[None, LoopError]:
        return await self._append(intents.reset)

    # What those have in common.

    async def _send(
        self,
        message: Message,
        when: intents.When,
        key: str | None,
        on_queued: Callable[[int, State], None] | None = None,
    ) -> Reply | Problem:
        self._refuse_deadlock()
        seq, is_new, queued = await store_message(self._handle, message, when, key, answerable=True)
        if on_queued is not None:
            on_queued(seq, queued)
        try:
            goal = partial(replies.reply_to_input, seq=seq)
            return await self._reply(goal, [seq] if is_new else [])
        finally:  # until now, no other caller of this object may take the turn for its own
            self._handle.note_sent(seq)

    async def _judge(self, verdict: e.CallApproved | e.CallDenied) -> Reply | Problem:
        self._refuse_deadlock()
        await store_verdict(handle := self._handle, verdict)
        return await self._reply(partial(replies.reply_to_call, id=verdict.call_id), handle.sent)

    async def _resolve(self, result: ToolResult) -> Reply | Problem:
        await store_result(handle := self._handle, result)
        if handle.is_holding_up:  # the tool itself has it already, and is yet to return
            return Reply(status="waiting")
        return await self._reply(partial(replies.reply_to_call, id=result.call_id), handle.sent)

    async def _reply(
        self, goal: Callable[[State], replies.Outcome], own: Sequence[int]
    ) -> Reply | Problem:
        outcome = await self._handle.wait_for(goal, own)
        return outcome if isinstance(outcome, Problem) else self._handle.typed(outcome)

    async def _append(self, intent: Intending) -> Result[None, LoopError]:
        return (await self._changes(intent)).map(lambda _: None)

    async def _changes(self, intent: Intending) -> Result[bool, LoopError]:
        states = await self._handle.attempt(self._handle.append(intent))
        return states.map(lambda each: each[0] is not each[1])

    def _refuse_deadlock(self) -> None:
        if self._handle.is_holding_up:
            raise RuntimeError(
                "this call waits for a turn, and that turn is waiting for this handler or tool; "
                "use submit() to queue a message"
            )
