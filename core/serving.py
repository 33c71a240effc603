"""Which agents serve a store, and what follows for a worker that starts and a log that is new."""

from collections.abc import Iterable, Sequence, Set
from typing import Protocol

from .machine.state import State
from .values.owners import DEFAULT_NAME, is_unnamed, name_of, owns, presumed_identity
from .values.problem import Problem

# A worker that has a function, and was not told its agents' names, learns them as it is given them.
# It notes each with this description, and until it has been given any, notes `UNKNOWN`.
FROM_A_FUNCTION = "given by a function"
UNKNOWN = "#unknown"

RETRY_FOR = 3600  # seconds for which a worker's turn waits out a provider's outage, by default


class Served(Protocol):
    """A store's record of an agent for which a worker has started."""

    @property
    def identity(self) -> str: ...
    @property
    def description(self) -> str: ...
    @property
    def has_answered(self) -> bool: ...


def clash(identities: Sequence[str], servers: Iterable[Served]) -> Problem | None:
    """An agent with no name may be another one after a deploy, or a stranger. Nobody can tell."""
    for other in servers if any(map(is_unnamed, identities)) else ():
        is_namesake = name_of(other.identity) == DEFAULT_NAME and other.identity not in identities
        if is_namesake and other.has_answered:
            return Problem(
                "unknown_agent",
                f"this agent has no name, and a worker has answered in this store for another: "
                f'{_portrait(other)}. If it is the same app, give the agent name="{DEFAULT_NAME}", '
                "which carries those conversations on; do that for one app only. Any other name "
                "keeps the two apart",
            )
    return None


def needs_names(others: Sequence[Served]) -> Problem:
    return Problem(
        "unknown_agent",
        f"this store is also served by {', '.join(map(_portrait, others))}, so a function in place "
        "of the agent needs names=, the agents that it gives",
    )


def owner_of_new_log(name: str | None, servers: Sequence[Served]) -> str | Problem | None:
    """For a client that has at most the agent's name. None leaves the log to the first worker."""
    if name not in (None, DEFAULT_NAME):
        return name
    agents = [it for it in servers if not any(_succeeds(other, it) for other in servers)]
    if name is not None:
        agents = [it for it in agents if name_of(it.identity) == name]
    elif all(it.description == FROM_A_FUNCTION for it in agents):  # only it knows which, by the id
        return None
    if len(agents) > 1:
        return Problem(
            "unknown_agent",
            f"several agents serve this store: {', '.join(map(_portrait, agents))}. Give each a "
            "name, and say with agent= which is to answer",
        )
    return agents[0].identity if agents else name and presumed_identity(name)


def wrong_agent(state: State, name: str | None) -> Problem | None:
    """A client that names its agent must not be answered by another app's, as ids may collide."""
    if name is None or state.owner is None or name in (name_of(state.owner), *state.setup.team):
        return None
    return Problem("unknown_agent", f"the conversation does not belong to the agent {name!r}")


def answers_others(state: State, own_inputs: Set[int]) -> bool:
    """Whether the running turn, or else the next, has a message that is not the caller's own."""
    inputs = state.turn.inputs if state.turn else [each.seq for each in state.inbox]
    return not own_inputs >= set(inputs)


def retry_for_others_ms(state: State, servers: Iterable[Served]) -> int:
    """A caller must not fail a message in an outage, if a worker would answer it afterwards."""
    has_worker = any(state.owner is None or owns(it.identity, state.owner) for it in servers)
    return RETRY_FOR * 1000 if has_worker else 0


def _succeeds(later: Served, earlier: Served) -> bool:
    return later.identity != earlier.identity and owns(later.identity, earlier.identity)


def _portrait(server: Served) -> str:
    if server.identity == UNKNOWN:
        return f"one that is {FROM_A_FUNCTION}"
    if is_unnamed(server.identity):
        return f"one with no name ({server.description})"
    return repr(server.identity)
