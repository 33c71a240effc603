"""The agents that may speak in one conversation, and what the log should say of each."""

from attrs import evolve

from turnfold.core.context.prompts import DISTILL_EVERY
from turnfold.core.machine.state import State
from turnfold.core.values.config import CompactionSpec, Config
from turnfold.core.values.problem import Problem

from ..api.agent import Agent, Compaction


class Roster:
    def __init__(
        self,
        first: Agent,
        *,
        max_turns: int | None = None,
        compaction: Compaction | None = None,
        distill: bool = False,
    ) -> None:
        self.first, self.compaction = first, compaction
        self.agents: dict[str, Agent] = {}
        self._max_turns, self._distill = max_turns, distill
        self.enrol(first)

    def enrol(self, agent: Agent) -> None:
        """Add an agent, and all that it can transfer to."""
        if not isinstance(agent, Agent):
            raise TypeError(f"expected an Agent, not {type(agent).__name__}")
        found: dict[str, Agent] = {}
        named: list[str] = []
        waiting: list[Agent | str] = [agent]
        while waiting:
            each = waiting.pop()
            if isinstance(each, str):
                named.append(each)
            elif each.name not in found:
                found[each.name] = each
                waiting.extend(each.transfers)
            elif found[each.name] is not each:
                raise ValueError(f"two agents are named {each.name!r}")
        agents = self.agents | found
        if unknown := [name for name in named if name not in agents]:
            raise ValueError(f"transfers names {unknown[0]!r}, and no agent has that name")
        self.agents = agents

    def acting(self, state: State) -> Agent | Problem:
        name = state.acting_agent or self.first.name
        return self.agents.get(name) or Problem(
            "unknown_agent",
            f"the log's active agent is {name!r}, which is not among those given "
            f"({', '.join(self.agents)}): open it with that agent, or transfer to one of these",
        )

    def config(self, agent: Agent) -> Config:
        policy = self.compaction
        return evolve(
            agent._config,
            max_turns=self._max_turns,
            compaction=CompactionSpec(policy.max_tokens, policy.keep_recent) if policy else None,
            distill_every=DISTILL_EVERY if self._distill else None,
        )

    async def clean_up(self) -> None:
        for agent in self.agents.values():
            await agent._toolbox.aclose()
