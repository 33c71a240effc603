"""Skills: folders of instructions and scripts that a model reads only when it needs them."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import field, frozen
from returns.result import Result

from turnfold.core.values.problem import Problem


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


_PREAMBLE = (
    "You have skills: folders of instructions and scripts for particular tasks. When a task fits "
    "a skill's description, first read the file at its location with the view tool, then follow "
    "it. Paths in a skill are relative to its folder, which is read-only and is not your working "
    "directory, so run its scripts by their full path with bash_tool."
)


def skills_prompt(skills: Iterable[Skill]) -> str:
    """The part of a system prompt that lists skills; empty if there are none."""
    entries = [
        f"<skill>\n<name>{_escape(skill.name)}</name>\n"
        f"<description>{_escape(skill.description)}</description>\n"
        f"<location>{_escape(str(skill.location))}</location>\n</skill>\n"
        for skill in skills
    ]
    listing = f"<available_skills>\n{''.join(entries)}</available_skills>"
    return f"{_PREAMBLE}\n\n{listing}" if entries else ""


def _escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def load_skills(path: str | os.PathLike[str]) -> Result[list[Skill], Problem]:
    """Load a folder with a SKILL.md, a folder of such folders, or a `.skill` zip."""
    from .loader import load  # which brings YAML and zip support

    return load(path)
