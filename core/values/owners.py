"""Whose a log is. An *identity* is what an agent is known by, and a log's *owner* is one of them.

A named agent's identity is its name. One that was given no name is called "assistant" like all such
agents, so its identity adds a digest of what it is: `assistant#5d41402abc4b2a76`.
"""

from collections.abc import Iterable

from .messages import digest

DEFAULT_NAME = "assistant"
# Every unnamed agent's identity starts with this. By itself, it owns the logs of an "assistant" of
# which nobody wrote down whether it was named, as releases before 0.3.0 did not.
UNNAMED = f"{DEFAULT_NAME}#"
NO_WORKER = "#no-worker"  # owns the logs that no worker or app takes up, such as an eval's


def unnamed_identity(instructions: str, function_names: Iterable[str]) -> str:
    return UNNAMED + digest([instructions, sorted(function_names)])


def is_unnamed(identity: str) -> bool:
    return identity.startswith(UNNAMED)


def name_of(identity: str) -> str:
    return DEFAULT_NAME if is_unnamed(identity) else identity


def presumed_identity(name: str) -> str:
    """Of an agent that a log knows only by its name."""
    return UNNAMED if name == DEFAULT_NAME else name


def owns(identity: str, owner: str) -> bool:
    """Naming an agent "assistant" carries on the conversations of the unnamed one that it was."""
    if identity == DEFAULT_NAME:
        return name_of(owner) == DEFAULT_NAME
    return owner == identity or (owner == UNNAMED and is_unnamed(identity))
