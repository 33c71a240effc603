"""What Claude needs of a request, whichever format and provider it is reached through."""

import re
from typing import Any

from turnfold.core.values.config import ModelSpec
from turnfold.core.values.jsontext import parse

from .portable import is_blank
from .shapes import Json

_VERSION = re.compile(r"claude-(?:opus|sonnet|haiku|fable|mythos)-(\d)(?:[-.](\d))?(?!\d)")


def is_claude(model: ModelSpec) -> bool:
    return model.provider == "anthropic" or "claude" in model.name.lower()


def output_tokens(model: ModelSpec, stream: bool) -> int | None:
    """The limit that Anthropic advises, for a model that is known to allow it.

    A reply that is not streamed gets less, as it must be whole before the connection times out.
    """
    found = _VERSION.search(model.name)
    version = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    if not (4, 0) <= version < (6, 0):
        return None
    # Before 4.5, a request is refused unless its input and this limit fit the window together.
    return 64_000 if stream and version >= (4, 5) else 16_000


def cache_mark(model: ModelSpec) -> Any:
    """The `cache_control` of a breakpoint. A setting may change its lifetime, or remove it."""
    return parse(model.settings).get("cache_control", {"type": "ephemeral"})


def system_blocks(system: str, volatile: str, mark: Json) -> list[Json]:
    """The system prompt with a breakpoint before the state, for all conversations to share."""
    stable, state, rest = system.rpartition(volatile) if volatile else (system, "", "")
    stable = stable.removesuffix("\n\n") if state else stable
    blocks: list[Json] = [
        {"type": "text", "text": stable, "cache_control": mark},
        {"type": "text", "text": state + rest},
    ]
    return [block for block in blocks if not is_blank(block["text"])]
