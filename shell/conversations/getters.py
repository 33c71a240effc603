"""The getters that both conversation classes share. They read the state, and never drive."""

from abc import ABC, abstractmethod
from typing import Any

from turnfold.core.formats import exports
from turnfold.core.values.config import HistoryMode
from turnfold.core.values.events import Event
from turnfold.core.values.jsontext import parse
from turnfold.core.values.messages import Message, ToolCall, said
from turnfold.core.values.problem import Problem
from turnfold.core.views.analytics import Analytics

from .handle import Handle


class Getters(ABC):
    """These show the log as this object last saw it; `refresh` catches up with other writers."""

    _handle: Handle

    @abstractmethod
    def _loaded(self) -> Handle:
        """The handle, with the log read at least once."""

    @property
    def id(self) -> str:
        return self._handle.journal.id

    def get_messages(self) -> list[Message]:
        """The system prompt, if there is one, and the whole history."""
        system = self._system()
        return [*([said("system", system)] if system else []), *self._loaded().state.messages]

    def get_state(self) -> dict[str, Any]:
        values: dict[str, Any] = parse(self._loaded().state.values)
        return values

    def get_analytics(self) -> Analytics:
        return self._loaded().state.analytics

    def get_history_mode(self) -> HistoryMode:
        handle = self._loaded()
        return handle.history_mode(handle.state)

    def pending_approvals(self) -> tuple[ToolCall, ...]:
        return self._loaded().state.pending_approvals

    def events(self) -> list[Event]:
        return self._loaded().journal.events.copy()

    def export_conversation(self) -> dict[str, Any]:
        """Plain JSON data that `import_conversation` restores."""
        handle = self._loaded()
        return exports.export(handle.state, self._system(), handle.journal.world.now_ms())

    def _system(self) -> str:
        handle = self._loaded()
        agent = handle.roster.acting(handle.state)
        config = handle.state.config if isinstance(agent, Problem) else agent._config
        return config.instructions or handle.state.imported_system
