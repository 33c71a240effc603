"""What is known of a skill once it is loaded."""

from collections.abc import Mapping
from pathlib import Path

from attrs import field, frozen


@frozen(kw_only=True)
class Skill:
    """The front matter of a SKILL.md. Put it in a `tools` list."""

    name: str
    description: str
    location: Path  # of the SKILL.md
    license: str | None = None
    compatibility: str | None = None
    metadata: Mapping[str, object] = field(factory=dict, hash=False)
    allowed_tools: tuple[str, ...] = ()  # as the author wrote them; they grant nothing
