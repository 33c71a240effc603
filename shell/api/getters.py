"""The getters that all conversation classes share. They read the state, and never drive."""

from typing import Any

from turnfold.core.context.request import instructions
from turnfold.core.formats import exports
from turnfold.core.machine.state import State
from turnfold.core.values.analytics import Analytics
from turnfold.core.values.config import HistoryMode
from turnfold.core.values.copying import copy_with
from turnfold.core.values.events import Event
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, ToolCall, said

from .handle import Handle


class Getters:
    """These show the log as this object last saw it; `refresh` catches up with other writers."""

    _handle: Handle

    def get_messages(self) -> list[Message]:
        """The system prompt, if there is one, and the whole history."""
        state, _ = self._handle.whole()
        system = self._system(state)
        return [*([said("system", system)] if system else []), *state.messages]

    def get_state(self) -> dict[str, Any]:
        values: dict[str, Any] = parse(self._handle.state.setup.values.text)
        return values

    def get_metadata(self) -> dict[str, Any]:
        metadata: dict[str, Any] = parse(self._handle.state.setup.metadata.text)
        return metadata

    def get_analytics(self) -> Analytics:
        return self._handle.state.analytics

    def get_history_mode(self) -> HistoryMode:
        return self._handle.history_mode(self._handle.state)

    def pending_approvals(self) -> tuple[ToolCall, ...]:
        return self._handle.state.pending_approvals

    def events(self) -> list[Event]:
        state, events = self._handle.whole()
        return events[: state.seq]

    def export_conversation(self) -> dict[str, Any]:
        """Plain JSON data that `import_conversation` restores."""
        state, _ = self._handle.whole()
        return exports.export(state, self._system(state), self._handle.log.clock.now_ms())

    def _system(self, state: State) -> str:
        return instructions(copy_with(state.setup, config=self._handle.config(state)))
