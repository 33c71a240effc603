"""The blocking face of the methods that local and remote conversations share."""

import copy
from collections.abc import Generator, Mapping
from typing import Any, Generic, Self

from returns.result import Failure, Result, Success

from turnfold.core.machine.intents import When
from turnfold.core.values.events import Event
from turnfold.core.values.exchange import Delta
from turnfold.core.values.messages import Content
from turnfold.core.views.replies import Reply

from ..api.client import Client, Output
from ..api.getters import Getters
from ..api.opening import BlockingFace
from ..bridge.calls import block, blocking, iterate
from ..errors import LoopError


class BlockingClient(Getters, BlockingFace, Generic[Output]):
    _async: Client[Output]

    # Those that give a reply are written out, so that a type checker knows its `output`.

    def send_message(
        self, content: Content, *, when: When = "after_turn", key: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Send, and give the reply of the turn that takes the message."""
        return block(self._async.send_message(content, when=when, key=key))

    def approve(
        self, call_id: str, *, by: str | None = None, arguments: Mapping[str, Any] | None = None
    ) -> Result[Reply[Output], LoopError]:
        """Let a pending call run, with the `arguments` given here if there are any."""
        return block(self._async.approve(call_id, by=by, arguments=arguments))

    def deny(
        self, call_id: str, reason: str = "", *, by: str | None = None
    ) -> Result[Reply[Output], LoopError]:
        return block(self._async.deny(call_id, reason, by=by))

    def resolve(
        self, call_id: str, result: object, *, is_error: bool = False
    ) -> Result[Reply[Output], LoopError]:
        """Give a deferred call its result: whatever its tool might have returned."""
        return block(self._async.resolve(call_id, result, is_error=is_error))

    def resume(self) -> Result[Reply[Output], LoopError]:
        """Go on after a pause, a failure or a crash. With nothing to do, give the last reply."""
        return block(self._async.resume())

    def watch(self, after: int = 0) -> Generator[Event | Delta, None, None]:
        """Each event past the `seq` `after`, once and in order, with replies' text in between.

        It goes on until it is closed, which cancels nothing. A failure raises `LoopError`.
        """
        return iterate(self._async.watch(after))

    def fork(self, at: int | None = None, *, id: str | None = None) -> Result[Self, LoopError]:
        """A new conversation in the same store, as this one was at `seq` `at` (now, by default)."""
        if isinstance(forked := block(self._async.fork(at, id=id)), Failure):
            return Failure(forked.failure())
        face = copy.copy(self)
        face._async, face._handle = forked.unwrap(), forked.unwrap()._handle
        return Success(face)

    load_history = blocking(Client.load_history)
    compact = blocking(Client.compact)
    submit = blocking(Client.submit)
    unschedule = blocking(Client.unschedule)
    add_message = blocking(Client.add_message)
    cancel = blocking(Client.cancel)
    pause = blocking(Client.pause)
    update_state = blocking(Client.update_state)
    update_metadata = blocking(Client.update_metadata)
    set_history_mode = blocking(Client.set_history_mode)
    import_conversation = blocking(Client.import_conversation)
    end_conversation = blocking(Client.end_conversation)
    reset_conversation = blocking(Client.reset_conversation)
