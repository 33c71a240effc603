"""What both group classes share: the fields, and the methods that never wait."""

import sys
from collections.abc import Mapping
from types import MappingProxyType

from turnfold.core.machine.groups import GroupState
from turnfold.core.machine.groups.state import Entry
from turnfold.core.values.events import Event

from ..engine.registry import Registry
from ..terminal_text import safe
from .agent import Agent, built
from .group_handle import GroupHandle


class GroupFields:
    """These show the log as this object last saw it; `refresh` catches up with other writers."""

    _handle: GroupHandle
    _prompts: dict[str, str]

    @property
    def topic(self) -> str:
        return self._handle.topic

    @property
    def prompts(self) -> Mapping[str, str]:
        return MappingProxyType(self._prompts)

    @property
    def agents(self) -> Mapping[str, Agent]:
        return MappingProxyType(self._handle.agents)

    @property
    def conversation_history(self) -> list[Entry]:
        """The lines since the last reset, with a summary in place of those that it covers."""
        return list(self._state.history)

    @property
    def conversation_history_full(self) -> list[Entry]:
        """Every line ever said."""
        return list(self._state.full_history)

    @property
    def shared_memory(self) -> list[Entry]:
        """What every speaker is given. It is the history itself, so no line is seen twice."""
        return self.conversation_history

    @property
    def last_response(self) -> str | None:
        return self._state.last_response

    @property
    def total_tokens_sent(self) -> int:
        return self._state.usage.input_tokens

    @property
    def total_tokens_received(self) -> int:
        return self._state.usage.output_tokens

    def agent_memory(self, name: str) -> list[Entry]:
        """All that an agent keeps of its own between speeches: its latest line."""
        line = self._state.memories.get(name)
        return [] if line is None else [line]

    def events(self) -> list[Event]:
        seq = self._state.seq
        return (self._handle.log.events or [])[:seq]

    def add_agent(self, agent: Agent) -> None:
        """Agents are not stored, so add them again after a restart."""
        Registry(built(agent))  # raises now if it is no agent, or its transfers lead nowhere
        if self._handle.agents.setdefault(agent.name, agent) is not agent:
            raise ValueError(f"the group has another agent named {agent.name!r}")

    def print_history(self) -> None:
        for entry in self._state.history:
            show(str(entry))

    @property
    def _state(self) -> GroupState:
        return self._handle.state


def show(text: str) -> None:
    """Print text as text, whatever it holds and whatever the terminal can encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(safe(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)
